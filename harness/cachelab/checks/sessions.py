"""Session guarantees: a client sees its own writes, and never goes back in time."""

from collections.abc import Iterator

import polars as pl

from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Reading
from cachelab.checks.sources import nearest
from cachelab.checks.staleness import count_offenders
from cachelab.spec.invariant import Metric

_IN_SESSION = pl.col("session").is_not_null()


def session_violations(evidence: Evidence) -> dict[Metric, pl.DataFrame]:
    """The reads that break each guarantee."""
    reads = evidence.reads
    if not reads["session"].count():
        return {
            "read_your_writes_violations": reads.clear(),
            "monotonic_read_violations": reads.clear(),
        }
    sources = evidence.writes.select(
        "key",
        all_settled_ns=pl.col("settled_ns").cum_max().over("version"),
        first_start_ns=pl.col("start_ns").first().over("version"),
    )
    starts = evidence.writes.select("key", next_start_ns="start_ns")
    sources = nearest(
        sources.with_row_index(),
        starts,
        by="key",
        time="all_settled_ns",
        other_time="next_start_ns",
        side=">",
    ).sort("index")

    def of_sources(column: str) -> pl.Expr:
        return pl.lit(sources[column]).gather(pl.col("last_source"))

    # Both guarantees need a newer write to have begun before the read did, which is rare.
    suspects = reads.filter(_IN_SESSION, of_sources("next_start_ns") < pl.col("start_ns"))
    suspects = suspects.with_columns(all_settled_ns=of_sources("all_settled_ns"))

    def behind(known: pl.DataFrame, written_ns: pl.Expr) -> pl.DataFrame:
        """The suspects whose session had already finished an operation on a newer write."""
        newest = (
            known.join(suspects, on="session", how="semi")
            .select("session", known_ns="end_ns", newest_ns=written_ns)
            .drop_nulls()
            .sort("known_ns")
            .with_columns(pl.col("newest_ns").cum_max().over("session"))
        )
        return nearest(
            suspects, newest, by="session", time="start_ns", other_time="known_ns", side="<"
        ).filter(pl.col("all_settled_ns") < pl.col("newest_ns"))

    return {
        "read_your_writes_violations": behind(evidence.acknowledged, pl.col("start_ns")),
        "monotonic_read_violations": behind(
            reads.select("session", "end_ns", "last_source"), of_sources("first_start_ns")
        ),
    }


def session_readings(evidence: Evidence) -> Iterator[Reading]:
    """`read_your_writes_violations` and `monotonic_read_violations`."""
    timeline = evidence.timeline
    counts = timeline.tally(evidence.reads, in_session=_IN_SESSION)
    for metric, offenders in session_violations(evidence).items():
        for scope, count in counts.items():
            yield count_offenders(metric, timeline, scope, offenders, count["in_session"])
