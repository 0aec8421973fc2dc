"""Differences between two configurations that took turns, with intervals."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from cachelab.checks.result import Report
from cachelab.gate.figure import Bounds, Figure, gated_figures, measured
from cachelab.gate.result import Difference
from cachelab.gate.statistics import student_quantile

CONFIDENCE = 0.95
_CONTEXT = tuple(Figure(metric=metric) for metric in ("hit_rate", "error_rate", "read_p99_ms"))


def differences(pairs: Sequence[tuple[Report, Report]]) -> list[Difference]:
    """Paired t intervals, widened so that all of them hold together with `CONFIDENCE`."""
    paired: dict[Figure, list[tuple[Bounds, Bounds]]] = {}
    for first, second in pairs:
        before, after = measured(first), measured(second)
        for figure in (*gated_figures(first), *_CONTEXT):
            if figure in before and figure in after:
                paired.setdefault(figure, []).append((before[figure], after[figure]))
    tail = (1 - CONFIDENCE) / 2 / max(len(paired), 1)
    return [
        _difference(figure, paired[figure], tail)
        for figure in sorted(paired, key=lambda figure: figure.label)
        if len(paired[figure]) > 1
    ]


def _difference(figure: Figure, pairs: list[tuple[Bounds, Bounds]], tail: float) -> Difference:
    before, after = zip(*pairs, strict=True)
    rises = [second.lower - first.lower for first, second in pairs]
    margin = student_quantile(tail, len(rises) - 1) * stdev(rises) / math.sqrt(len(rises))
    return Difference(
        figure=figure,
        before=fmean(run.lower for run in before),
        after=fmean(run.lower for run in after),
        low=None if any(run.upper is None for run in before) else fmean(rises) - margin,
        high=None if any(run.upper is None for run in after) else fmean(rises) + margin,
    )
