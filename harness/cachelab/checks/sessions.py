"""Session guarantees: a client sees its own writes, and never goes back in time."""

from collections.abc import Iterator

import polars as pl

from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Reading
from cachelab.checks.sources import nearest, of_source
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
    writes = evidence.writes
    # Both guarantees need a newer write to have begun before the read did, which is rare.
    suspects = (
        reads.lazy()
        .with_row_index("row")
        .filter(_IN_SESSION, of_source(writes, "next_start_ns") < pl.col("start_ns"))
        .select("session", "start_ns", "row", all_settled_ns=of_source(writes, "all_settled_ns"))
        .collect()
        .sort("start_ns")
    )

    def behind(known: pl.DataFrame, written_ns: pl.Expr) -> pl.DataFrame:
        """The suspects whose session had already finished an operation on a newer write."""
        newest = (
            known.lazy()
            .join(suspects.lazy(), on="session", how="semi")
            .select("session", known_ns="end_ns", newest_ns=written_ns)
            .drop_nulls()
            .collect()
            .sort("known_ns")
            .with_columns(pl.col("newest_ns").cum_max().over("session"))
        )
        found = nearest(
            suspects, newest, by="session", time="start_ns", other_time="known_ns", side="<"
        )
        return reads[found.filter(pl.col("all_settled_ns") < pl.col("newest_ns"))["row"]]

    return {
        "read_your_writes_violations": behind(evidence.acknowledged, pl.col("start_ns")),
        "monotonic_read_violations": behind(reads, of_source(writes, "first_start_ns")),
    }


def session_readings(evidence: Evidence) -> Iterator[Reading]:
    """`read_your_writes_violations` and `monotonic_read_violations`."""
    timeline = evidence.timeline
    for metric, offenders in session_violations(evidence).items():
        for scope, count in evidence.read_counts.items():
            yield count_offenders(metric, timeline, scope, offenders, count["in_session"])
