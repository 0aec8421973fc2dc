"""The figures that a gate watches, and how to take them from a run's report."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

from cachelab.checks.invariants import FEWEST_SAMPLES
from cachelab.checks.result import Reading, Report
from cachelab.history.manifest import Record
from cachelab.spec.invariant import Invariant, Metric, Phase, describe_scope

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

    @classmethod
    def of(cls, subject: Reading | Invariant) -> Self:
        """The figure that a reading or an invariant is about."""
        return cls(metric=subject.metric, region=subject.region, phase=subject.phase)

    @property
    def label(self) -> str:
        """Such as `window_p50_ms in frankfurt during faults`."""
        return self.metric + describe_scope(self.region, self.phase)


class Bounds(NamedTuple):
    """What one run proves of a figure. `upper` is None if a window was still open."""

    lower: float
    upper: float | None


def measured(report: Report) -> dict[Figure, Bounds]:
    """Every figure that a run has a value for."""
    return {
        Figure.of(reading): Bounds(reading.value, reading.upper)
        for reading in report.readings
        if reading.value is not None
    }


def is_gated(figure: Figure) -> bool:
    """Whether every gate watches it. A total over regions would only repeat its parts."""
    return figure.metric in GATED_METRICS and figure.region is not None


def gated_figures(report: Report) -> set[Figure]:
    """Those that a run measured. With no fault, its one phase would only repeat the whole."""
    return {
        figure
        for figure in measured(report)
        if is_gated(figure) and (report.faults or figure.phase is None)
    }


def thinly_sampled(report: Report, share: float = 1) -> set[Figure]:
    """The figures with less than `share` of the samples that an invariant needs to hold."""
    return {
        Figure.of(reading)
        for reading in report.readings
        if reading.samples < share * FEWEST_SAMPLES.get(reading.metric, 0)
    }


def known_breaches(invariants: Iterable[Invariant]) -> list[tuple[Figure, Direction]]:
    """The figures of invariants marked `known`, each with the way in which it gets worse."""
    breaches: list[tuple[Figure, Direction]] = []
    for invariant in invariants:
        if invariant.known is None:
            continue
        figure = Figure.of(invariant)
        if invariant.max is not None:
            breaches.append((figure, "higher"))
        if invariant.min is not None:
            breaches.append((figure, "lower"))
    return breaches
