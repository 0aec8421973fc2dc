"""Judge one figure against its baseline.

The baseline draws a line, and each run is one vote: over it, under it, or neither. A verdict needs
a lead in votes. That is Wald's sequential test, so looking after every run does not add to its
errors, and a hiccup costs one vote however large it is. docs/gate.md has the reasoning.
"""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from cachelab.checks.result import Verdict
from cachelab.gate.baseline import FigureBaseline
from cachelab.gate.figure import Bounds, Direction
from cachelab.gate.result import Comparison
from cachelab.gate.statistics import Noise, noise_of, pooled, student_quantile
from cachelab.gate.tolerance import Tolerances, compressed, noise_floor
from cachelab.spec.invariant import Metric

LEAD_TO_PASS = 2
LEAD_TO_FAIL = 3
MOST_RUNS = 10

_STRAY_RUN_RATE = 0.1
"""How often an unchanged run may have some figure over its line."""
_FALSE_FAILURE_RATE = 0.01
"""For a whole gate: shared out among all its figures and looks."""
_DEVIATIONS_PAST_THE_LINE = 2
"""A figure whose true value is this far over its line is very unlikely to pass."""


class Observation(NamedTuple):
    """One run's evidence on one figure."""

    bounds: Bounds | None
    """None if the run did not measure it."""
    may_pass: bool = True


class _Span(NamedTuple):
    """Bounds, turned so that higher is worse."""

    best: float
    worst: float


def compare(
    baseline: FigureBaseline,
    observations: Sequence[Observation],
    *,
    worse: Direction,
    tolerances: Tolerances,
    figures_in_gate: int,
) -> Comparison:
    """Only a run's best case can count against it, and only its worst case for it."""
    metric = baseline.metric
    sign = 1 if worse == "higher" else -1
    before = [_span(bounds, sign) for bounds in baseline.closed_bounds]
    after = [_span(seen.bounds, sign) for seen in observations if seen.bounds]
    best, worst = (median(ends) for ends in zip(*before, strict=True))
    best_noise, worst_noise = baseline.noise[::sign]
    noise = max(best_noise, noise_floor(metric, best))
    tolerance = tolerances.at(metric, best)
    reach = student_quantile(_STRAY_RUN_RATE / figures_in_gate, baseline.noise_freedom)
    reach *= math.sqrt(1 + 1 / len(before))
    # The tolerance compares like with like, or the probes' resolution would silently add to it.
    # But over the line, a run is also proven worse than the baseline can have been.
    line = max(best + tolerance, worst + reach * noise)
    ceiling = worst + max(tolerance, reach * max(noise, worst_noise))

    over = sum(span.best > line for span in after)
    vouched = [_span(seen.bounds, sign) for seen in observations if seen.bounds and seen.may_pass]
    under = sum(span.best <= line and span.worst <= ceiling for span in vouched)
    best_cases = [span.best for span in after]
    verdict: Verdict = "inconclusive"
    if under - (len(observations) - under) >= LEAD_TO_PASS:
        verdict = "pass"
    elif over - (len(observations) - over) >= LEAD_TO_FAIL and _beyond_chance(
        metric,
        [span.best for span in before],
        Noise(best_noise, baseline.noise_freedom),
        best_cases,
        figures_in_gate,
    ):
        verdict = "fail"

    noise_now = max(noise, noise_of(list(filter(math.isfinite, best_cases))).deviation)
    unseen = ceiling - best + _DEVIATIONS_PAST_THE_LINE * noise_now
    values = [seen.bounds.lower for seen in observations if seen.bounds]
    return Comparison(
        figure=baseline.figure,
        worse=worse,
        verdict=verdict,
        before=baseline.typical,
        after=median(values) if values else None,
        noise=noise,
        tolerance=tolerance,
        line=sign * line,
        detectable=unseen,
        runs=len(observations),
        runs_over=over,
        runs_under=under,
        runs_open=sum(seen.bounds.upper is None for seen in observations if seen.bounds),
    )


def _span(bounds: Bounds, sign: int) -> _Span:
    upper = math.inf if bounds.upper is None else bounds.upper
    return _Span(*sorted((sign * bounds.lower, sign * upper)))


def _beyond_chance(
    metric: Metric,
    before: list[float],
    noise_before: Noise,
    after: list[float],
    figures_in_gate: int,
) -> bool:
    """A t-test that also counts the new runs' scatter, which exposes a baseline quiet by luck."""
    level = median(before)
    squeezed = [compressed(metric, value) for value in after if math.isfinite(value)]

    def squeeze(deviation: float) -> float:
        return compressed(metric, abs(level) + deviation) - compressed(metric, abs(level))

    noise = pooled(Noise(squeeze(noise_before.deviation), noise_before.freedom), noise_of(squeezed))
    deviation = max(noise.deviation, squeeze(noise_floor(metric, level)))
    error = deviation * math.sqrt(1 / len(before) + 1 / len(squeezed))
    looks = MOST_RUNS - LEAD_TO_FAIL + 1
    needed = student_quantile(_FALSE_FAILURE_RATE / figures_in_gate / looks, noise.freedom)
    return median(squeezed) - compressed(metric, level) > needed * error
