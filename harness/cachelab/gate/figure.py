"""The figures that a gate watches, and how to take them from a run's report."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from cachelab.checks.result import Report
from cachelab.history.manifest import Record
from cachelab.spec.invariant import Invariant, Metric, Phase

GATED_METRICS: tuple[Metric, ...] = (
    "window_p50_ms",
    "window_p99_ms",
    "db_read_share",
    "db_reads_peak_per_s",
)

Direction = Literal["higher", "lower"]


class Figure(Record):
    """One metric over one region (None: all) and one phase (None: the whole run)."""

    metric: Metric
    region: str | None = None
    phase: Phase | None = None

    @property
    def label(self) -> str:
        """Such as `window_p50_ms in frankfurt during the fault`."""
        region = f" in {self.region}" if self.region else ""
        phase = f" {self.phase} the fault" if self.phase else ""
        return f"{self.metric}{region}{phase}"


class Bounds(NamedTuple):
    """What one run proves of a figure. `upper` is None if a window was still open."""

    lower: float
    upper: float | None


def measured(report: Report) -> dict[Figure, Bounds]:
    """Every figure that a run has a value for."""
    return {
        Figure(metric=reading.metric, region=reading.region, phase=reading.phase): Bounds(
            reading.value, reading.upper
        )
        for reading in report.readings
        if reading.value is not None
    }


def is_gated(figure: Figure) -> bool:
    """Whether every gate watches it. A total over regions would only repeat its parts."""
    return figure.metric in GATED_METRICS and figure.region is not None


def known_breaches(invariants: Iterable[Invariant]) -> list[tuple[Figure, Direction]]:
    """The figures of invariants marked `known`, each with the way in which it gets worse."""
    breaches: list[tuple[Figure, Direction]] = []
    for invariant in invariants:
        if invariant.known is None:
            continue
        figure = Figure(metric=invariant.metric, region=invariant.region, phase=invariant.phase)
        if invariant.max is not None:
            breaches.append((figure, "higher"))
        if invariant.min is not None:
            breaches.append((figure, "lower"))
    return breaches
