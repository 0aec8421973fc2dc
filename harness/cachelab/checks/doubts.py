"""Reasons that a run cannot vouch for a pass, and notes on how to read its figures."""

from collections.abc import Iterator

import polars as pl

from cachelab.checks.evidence import Evidence
from cachelab.checks.operations import IS_PROBE, IS_READ, IS_WRITE
from cachelab.checks.timeline import MILLISECOND_NS, SECOND_NS
from cachelab.checks.traffic import cache_lookups

_LATE_NS = 100 * MILLISECOND_NS
_STALLED_NS = 2 * SECOND_NS


def find_doubts(evidence: Evidence) -> Iterator[str]:
    """Each of these turns a pass into inconclusive."""
    manifest, timeline = evidence.manifest, evidence.timeline
    if evidence.reads.is_empty():
        yield "The history has no successful reads, so there is nothing to judge."
    elif manifest and not (evidence.reads["source"] == "load").any():
        yield "None of the load's reads succeeded, so there is nothing to judge."
    if manifest is None:
        return
    yield from manifest.doubts
    if not manifest.finished:
        yield f"The run did not finish: checked up to {timeline.moment(timeline.load.end_ns)}."
    for fault in manifest.faults:
        if fault.confirmed_ns is None:
            yield f"A fault did not bite: {fault.description}."
    if manifest.sweep is None:
        yield "The final sweep did not run, so stuck keys may have gone unseen."
    elif manifest.sweep.missed_keys:
        yield f"The sweep missed {manifest.sweep.missed_keys:,} of {manifest.sweep.keys:,} keys."
    yield from _generator_fell_behind(evidence)


def _generator_fell_behind(evidence: Evidence) -> Iterator[str]:
    """One short stall is the scheduler's doing. Late for long, or very late, is starvation."""
    lag_ns = pl.col("start_ns") - pl.col("due_ns")
    # A write made directly in SQL may wait for its connection, which is no fault of the generator.
    sent = evidence.requests.lazy().filter(pl.col("sent") & ~pl.col("direct"))
    late = sent.filter(lag_ns > _LATE_NS).select("start_ns", "due_ns").collect()
    if late.is_empty():
        return

    def seconds_covered(time: str) -> float:
        return (late[time] // _LATE_NS).n_unique() * _LATE_NS / SECOND_NS

    total, span_ns = (
        sent.select(pl.len(), pl.col("start_ns").max() - pl.col("due_ns").min()).collect().row(0)
    )
    share, worst_ns = late.height / total, late.select(lag_ns.max()).item()
    if share > 0.5 or (share > 0.1 and seconds_covered("due_ns") > 1) or worst_ns > _STALLED_NS:
        managed_per_s = min(late.height / seconds_covered("start_ns"), total * SECOND_NS / span_ns)
        safe_per_s = max(float(f"{0.8 * managed_per_s:.2g}"), 1)
        yield (
            f"The load generator fell behind: {share:.0%} of requests went out over"
            f" {_LATE_NS // MILLISECOND_NS} ms late, the worst by {worst_ns / SECOND_NS:.1f} s."
            f" This machine can hold about {safe_per_s:,.0f} requests/s:"
            f" try --rate {safe_per_s:.0f}."
        )


def find_notes(evidence: Evidence) -> Iterator[str]:
    """What a reader should know, though it changes no verdict."""
    manifest, timeline = evidence.manifest, evidence.timeline
    if evidence.preloaded:
        yield "Each key's first value that no write accounts for is taken as already in place."
    if manifest is None:
        return
    yield from manifest.notes
    seconds = timeline.seconds(None)
    if manifest.cache_ttl_ns is not None and manifest.cache_ttl_ns < seconds * SECOND_NS:
        yield (
            f"The cache's TTL ({manifest.cache_ttl_ns / SECOND_NS:g} s) is shorter than the run,"
            " so expiry may hide missed invalidations."
        )
    if evidence.unaudited_ns:
        yield "Lost writes were never identified, so any write before a failover may be one."
    writes, reads = (
        evidence.operations.lazy()
        .filter(IS_PROBE, timeline.within(None, pl.col("start_ns")))
        .select(writes=IS_WRITE.sum(), reads=IS_READ.sum())
        .collect()
        .row(0)
    )
    if writes:
        yield (
            f"Database load includes the misses of {writes / seconds:,.0f} probes/s"
            f" ({reads / seconds:,.0f} reads/s)."
        )
    lookups = cache_lookups(evidence)
    counted = lookups["hits"].sum() or lookups["misses"].sum()
    tiered, hits, read = (
        evidence.requests.select("keys_tiered", "keys_hit", "keys_read").sum().row(0)
    )
    if read and not hits and not counted and (tiered or lookups.height):
        yield "The service never used the cache, so its freshness says nothing about caching."
