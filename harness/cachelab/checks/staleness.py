"""Stale and phantom reads."""

from collections.abc import Iterator

import polars as pl

from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Reading
from cachelab.checks.sources import IS_PHANTOM, IS_STALE
from cachelab.checks.timeline import MILLISECOND_NS, Scope, Timeline
from cachelab.spec.invariant import Metric

STALENESS_MS = pl.col("staleness_ns") / MILLISECOND_NS


def count_offenders(
    metric: Metric, timeline: Timeline, scope: Scope, offenders: pl.DataFrame, samples: int
) -> Reading:
    """How many `offenders` a scope has, naming the first; not measured without `samples`."""
    found = timeline.select(offenders, scope)
    first = None
    if (row := found["start_ns"].arg_min()) is not None:
        first = f"first: {timeline.place(found.row(row, named=True))}"
    return scope.exact(metric, found.height if samples else None, samples, first)


def staleness_readings(evidence: Evidence) -> Iterator[Reading]:
    """`reads`, `stale_reads`, `staleness_max_ms` and `phantom_reads`."""
    timeline, reads = evidence.timeline, evidence.reads
    shown = reads.select("key", "region", "start_ns", "staleness_ns", "last_source")
    stale, phantoms = shown.filter(IS_STALE), shown.filter(IS_PHANTOM)
    for scope, counts in evidence.read_counts.items():
        total = counts["rows"]
        yield scope.exact("reads", total if total or scope == Scope() else None, total)
        found = timeline.select(stale, scope)
        worst, worst_ms = None, 0.0
        if (row := found["staleness_ns"].arg_max()) is not None:
            worst = timeline.place(found.row(row, named=True))
            worst_ms = found["staleness_ns"][row] / MILLISECOND_NS
        yield scope.exact("stale_reads", found.height if total else None, total, worst)
        yield scope.exact("staleness_max_ms", worst_ms if total else None, total, worst)
        yield count_offenders("phantom_reads", timeline, scope, phantoms, total)
