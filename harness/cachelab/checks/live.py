"""A few figures over the last moments of a run that is still going."""

import polars as pl

from cachelab.checks.counters import counter_steps
from cachelab.checks.evidence import Evidence
from cachelab.checks.operations import IS_PROBE, IS_WRITE
from cachelab.checks.staleness import STALENESS_MS
from cachelab.checks.timeline import SECOND_NS
from cachelab.history.manifest import Record

RECENT_NS = 2 * SECOND_NS
_PROBE_MEMORY_NS = 600 * SECOND_NS


class RecentFigures(Record):
    """None, or a missing entry, means that there is no data."""

    rate_per_s: float | None
    """Load requests that were sent and have ended."""
    hit_rate: float | None
    error_rate: float | None
    db_reads_per_s: dict[str, float]
    """By node."""
    staleness_ms: dict[str, float]
    """By region: the stalest probe read."""


def keep_recent(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop the history rows or database samples that `recent_figures` no longer needs."""
    if "time_ns" in rows:
        return rows.filter(_is_recent("time_ns"))
    # However old, a probe's write is what shows its polls to be stale.
    remembered = IS_PROBE & IS_WRITE & _is_recent("end_ns", _PROBE_MEMORY_NS)
    return rows.filter(_is_recent("end_ns") | remembered)


def recent_figures(history: pl.DataFrame, database_samples: pl.DataFrame) -> RecentFigures:
    """The figures of the two seconds up to the newest row of each table."""
    history = keep_recent(history)
    requests = Evidence(history.filter(_is_recent("end_ns")).lazy()).requests
    span_s = (pl.max("end_ns") - pl.min("end_ns")) / SECOND_NS
    rate_per_s, hit_rate, error_rate = requests.select(
        rate_per_s=pl.when(span_s > 0.1).then(pl.sum("sent") / span_s),
        hit_rate=(pl.sum("keys_hit") / pl.sum("keys_tiered")).fill_nan(None),
        error_rate=pl.mean("failed"),
    ).row(0)

    steps = counter_steps(keep_recent(database_samples).sort("time_ns"), "reads")
    seconds = (pl.col("time_ns") - pl.col("from_ns")).sum() / SECOND_NS
    db_reads = steps.drop_nulls("from_ns").group_by("node").agg(pl.sum("reads") / seconds)

    # Only probes: a load read may have seen a write that is still in flight, and so unrecorded.
    polls = Evidence(history.filter(IS_PROBE).lazy(), preloaded=True).reads
    staleness = polls.drop_nulls("region").group_by("region").agg(STALENESS_MS.max())
    return RecentFigures(
        rate_per_s=rate_per_s,
        hit_rate=hit_rate,
        error_rate=error_rate,
        db_reads_per_s=dict(sorted(db_reads.iter_rows())),
        staleness_ms=dict(sorted(staleness.iter_rows())),
    )


def _is_recent(time: str, within_ns: int = RECENT_NS) -> pl.Expr:
    return pl.col(time) > pl.max(time) - within_ns
