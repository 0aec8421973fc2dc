"""When the load ran, its phases, and the regions and phases that readings are taken over."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from cachelab.checks.result import Reading
from cachelab.history.manifest import FaultRecord
from cachelab.spec.invariant import Metric, Phase

MILLISECOND_NS = 1_000_000
SECOND_NS = 1_000_000_000
NEVER_NS = 2**62
"""Later than any time in a history, with room to subtract one from it."""


class Span(NamedTuple):
    """From `start_ns` up to, but not including, `end_ns`."""

    start_ns: int
    end_ns: int

    def contains(self, time_ns: pl.Expr) -> pl.Expr:
        """Whether each time falls inside."""
        return time_ns.is_between(self.start_ns, self.end_ns, closed="left")

    def overlaps(self, other: "Span") -> bool:
        """Whether the two share a moment."""
        return self.start_ns < other.end_ns and other.start_ns < self.end_ns


class Scope(NamedTuple):
    """A region (None: all) in a phase (None: the whole run)."""

    region: str | None = None
    phase: Phase | None = None

    def exact(
        self, metric: Metric, value: float | None, samples: int, worst: str | None = None
    ) -> Reading:
        """A reading with no uncertainty."""
        return self.bounded(metric, value, value, samples, worst)

    def bounded(
        self,
        metric: Metric,
        value: float | None,
        upper: float | None,
        samples: int,
        worst: str | None = None,
    ) -> Reading:
        """A reading that lies between `value` and `upper`."""
        return Reading(
            metric=metric,
            region=self.region,
            phase=self.phase,
            value=value,
            upper=upper,
            samples=samples,
            worst=worst,
        )


@dataclass(frozen=True)
class Timeline:
    """The load's time, cut into phases by the faults."""

    load: Span
    regions: Sequence[str]
    faults: Sequence[FaultRecord] | None
    """None for an imported history, which has no phases."""

    @cached_property
    def outages(self) -> list[Span]:
        """When any fault was active, in order, with overlapping faults merged."""
        merged: list[Span] = []
        for fault in sorted(self.faults or (), key=lambda fault: fault.start_ns):
            start_ns = max(fault.start_ns, self.load.start_ns)
            end_ns = min(NEVER_NS if fault.end_ns is None else fault.end_ns, self.load.end_ns)
            if merged and start_ns <= merged[-1].end_ns:
                merged[-1] = Span(merged[-1].start_ns, max(end_ns, merged[-1].end_ns))
            elif start_ns <= end_ns:
                merged.append(Span(start_ns, end_ns))
        return merged

    @cached_property
    def phases(self) -> dict[Phase, list[Span]]:
        """The phases that this run has."""
        if self.faults is None:
            return {}
        edges = [self.load.start_ns, *(edge for span in self.outages for edge in span)]
        calm = [
            Span(*pair) for pair in zip(edges[::2], [*edges[1::2], self.load.end_ns], strict=True)
        ]
        every: dict[Phase, list[Span]] = {
            "before": calm[:1],
            "during": self.outages,
            "after": calm[1:],
        }
        return {
            phase: lasting
            for phase, spans in every.items()
            if (lasting := [span for span in spans if span.start_ns < span.end_ns])
        }

    def spans(self, phase: Phase | None) -> list[Span]:
        """A phase's stretches of load time."""
        return [self.load] if phase is None else self.phases[phase]

    def seconds(self, phase: Phase | None) -> float:
        """How long a phase lasted."""
        return sum(span.end_ns - span.start_ns for span in self.spans(phase)) / SECOND_NS

    def scopes(self, *, by_phase: bool = True) -> list[Scope]:
        """Every region in every phase, totals first."""
        phases = [None, *self.phases] if by_phase else [None]
        return [Scope(region, phase) for region in (None, *self.regions) for phase in phases]

    def within(self, phase: Phase | None, time_ns: pl.Expr) -> pl.Expr:
        """Whether each time falls in a phase, or in the load."""
        return pl.any_horizontal(span.contains(time_ns) for span in self.spans(phase))

    def select(self, rows: pl.DataFrame, scope: Scope, time: str = "start_ns") -> pl.DataFrame:
        """The rows of a scope. The whole run includes what came before and after the load."""
        if rows.is_empty():
            return rows
        conditions = []
        if scope.region is not None:
            conditions.append(pl.col("region") == scope.region)
        if scope.phase is not None:
            conditions.append(self.within(scope.phase, pl.col(time)))
        return rows.filter(conditions) if conditions else rows

    def tally(
        self, rows: pl.DataFrame, time: str = "start_ns", **conditions: pl.Expr
    ) -> dict[Scope, dict[str, int]]:
        """For each scope: how many `rows` it has, and the total of each condition or count."""
        # Masks are bitmaps, and combining them costs far less than grouping the rows.
        masks = {f"in {phase}": self.within(phase, pl.col(time)) for phase in self.phases}
        columns = (
            rows.lazy()
            .select("region", rows=pl.col(time).is_not_null(), **masks, **conditions)
            .collect()
            .to_dict()
        )
        regions = {name: columns["region"] == name for name in self.regions}

        def total(column: pl.Series, mask: pl.Series) -> int:
            is_flag = column.dtype == pl.Boolean
            return int((column & mask if is_flag else column.filter(mask)).sum())

        counts = {}
        for scope in self.scopes():
            mask = columns["rows" if scope.phase is None else f"in {scope.phase}"]
            if scope.region is not None:
                mask &= regions[scope.region]
            counts[scope] = {name: total(columns[name], mask) for name in ("rows", *conditions)}
        return counts

    def moment(self, time_ns: float) -> str:
        """A time as reports give it: seconds since the load began."""
        return f"{(time_ns - self.load.start_ns) / SECOND_NS:.2f} s"

    def place(self, row: dict[str, object], time: str = "start_ns") -> str:
        """An operation's key, region and time, in a few words."""
        time_ns = row[time]
        assert isinstance(time_ns, int)
        region = f" in {row['region']}" if row["region"] else ""
        return f"key {row['key']!r}{region} at {self.moment(time_ns)}"
