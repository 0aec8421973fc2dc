"""What is still wrong once all is quiet: stuck keys, wrong finals and lost writes."""

from collections.abc import Iterator

import polars as pl

from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Reading
from cachelab.checks.sources import IS_PHANTOM, IS_STALE
from cachelab.checks.staleness import count_offenders
from cachelab.checks.timeline import Scope

_IS_SWEEP = pl.col("source") == "sweep"


def stuck_reads(evidence: Evidence) -> pl.DataFrame:
    """Sweep reads that differ from their key's latest final or, without one, are stale."""
    truth = (
        evidence.finals.sort("end_ns", "start_ns")
        .unique("key", keep="last")
        .select("key", true_version="version")
    )
    differs = pl.col("version") != pl.col("true_version")
    swept = evidence.reads.filter(_IS_SWEEP).join(truth, on="key", how="left")
    return swept.filter(differs.fill_null(IS_STALE)).sort("start_ns", "key")


def wrong_finals(evidence: Evidence) -> pl.DataFrame:
    """For each key whose final is stale or a phantom, the first such row."""
    wrong = evidence.finals.filter(IS_STALE | IS_PHANTOM).sort("start_ns", "key")
    return wrong.unique("key", keep="first", maintain_order=True)


def lost_writes(evidence: Evidence) -> pl.DataFrame:
    """Acknowledged writes that a failover discarded."""
    return evidence.acknowledged.filter(pl.col("lost_ns").is_not_null())


def durability_readings(evidence: Evidence) -> Iterator[Reading]:
    """`stuck_keys`, `wrong_finals` and `lost_writes`."""
    timeline = evidence.timeline
    stuck = stuck_reads(evidence)
    swept = evidence.reads.select("key", "region", "source").filter(_IS_SWEEP)
    for scope in timeline.scopes(by_phase=False):
        keys = timeline.select(stuck, scope).unique("key", keep="first", maintain_order=True)
        samples = timeline.select(swept, scope)["key"].n_unique()
        yield count_offenders("stuck_keys", timeline, scope, keys, samples)

    samples = evidence.finals["key"].n_unique()
    yield count_offenders("wrong_finals", timeline, Scope(), wrong_finals(evidence), samples)

    lost = lost_writes(evidence)
    for scope, counts in timeline.tally(evidence.acknowledged).items():
        samples = 0 if evidence.unaudited_ns else counts["rows"]
        # With no acknowledged write at all, none can have been lost.
        if scope == Scope() and not counts["rows"]:
            yield scope.exact("lost_writes", 0, 0)
        else:
            yield count_offenders("lost_writes", timeline, scope, lost, samples)
