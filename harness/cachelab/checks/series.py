"""The run's figures over time, for drawing."""

import math

import numpy as np
import polars as pl

from cachelab.checks.database import database_tier
from cachelab.checks.evidence import IS_TIMED_READ, Evidence
from cachelab.checks.servers import Server, second_starts
from cachelab.checks.staleness import STALENESS_MS
from cachelab.checks.timeline import MILLISECOND_NS, SECOND_NS, Span
from cachelab.checks.traffic import LATENCY_NS, cache_lookups
from cachelab.history.manifest import Record

_NARROWEST_NS = 100 * MILLISECOND_NS  # any narrower, and a bucket's rates are mostly noise

Line = list[float | None]
"""A figure per bucket; None where there is no data."""


class Series(Record):
    """Lines that share one time axis."""

    times_s: list[float]
    """When each bucket begins, from the start of the load."""
    staleness_ms: dict[str, Line]
    """By region: the stalest read that began in the bucket."""
    db_reads_per_s: dict[str, Line]
    """By node: the busiest sliding second that ended in the bucket."""
    hit_rate: dict[str, Line]
    error_rate: dict[str, Line]
    read_p99_ms: dict[str, Line]


def time_series(evidence: Evidence, points: int = 600) -> Series:
    """Cut the load into at most `points` buckets, of 100 ms or more."""
    load, requests = evidence.timeline.load, evidence.requests
    width_ns = max(math.ceil((load.end_ns - load.start_ns) / points), _NARROWEST_NS)
    buckets = range(math.ceil((load.end_ns - load.start_ns) / width_ns))

    def by_region(rows: pl.DataFrame, time: str, figure: pl.Expr) -> dict[str, Line]:
        cells = (
            rows.lazy()
            .filter(load.contains(pl.col(time)))
            .group_by("region", bucket=(pl.col(time) - load.start_ns) // width_ns)
            .agg(figure=figure.fill_nan(None))
            .collect()
        )
        found = {(region, bucket): value for region, bucket, value in cells.iter_rows()}
        return {
            region: [found.get((region, bucket)) for bucket in buckets]
            for region in evidence.timeline.regions
        }

    if requests["keys_tiered"].sum():
        hit_rate = by_region(requests, "due_ns", pl.sum("keys_hit") / pl.sum("keys_tiered"))
    else:
        share = pl.sum("hits") / (pl.sum("hits") + pl.sum("misses"))
        hit_rate = by_region(cache_lookups(evidence), "time_ns", share)
    p99_ms = LATENCY_NS.quantile(0.99, "equiprobable") / MILLISECOND_NS
    return Series(
        times_s=[bucket * width_ns / SECOND_NS for bucket in buckets],
        staleness_ms=by_region(evidence.reads, "start_ns", STALENESS_MS.max()),
        db_reads_per_s={
            server.name: _sliding_reads(server, load, width_ns, len(buckets))
            for server in database_tier(evidence).servers
        },
        hit_rate=hit_rate,
        error_rate=by_region(requests, "due_ns", pl.mean("failed")),
        read_p99_ms=by_region(requests.filter(IS_TIMED_READ), "due_ns", p99_ms),
    )


def _sliding_reads(server: Server, load: Span, width_ns: int, count: int) -> Line:
    bucket_ends_ns = load.start_ns + np.arange(1, count + 1) * width_ns
    ends_ns = np.append(bucket_ends_ns, second_starts(server, load) + SECOND_NS)
    ends_ns = ends_ns[ends_ns > load.start_ns].clip(max=load.end_ns) if count else bucket_ends_ns
    reads = server.reads.between((ends_ns - SECOND_NS).clip(min=load.start_ns), ends_ns).lower
    peaks = np.zeros(count)
    np.maximum.at(peaks, np.searchsorted(bucket_ends_ns, ends_ns), reads)
    for share, gap in server.reads.even_shares(load):
        last = np.searchsorted(bucket_ends_ns, gap.end_ns)
        peaks[last] = max(peaks[last], share)
    sampled = server.reads.sampled_between(bucket_ends_ns - width_ns, bucket_ends_ns)
    return [float(round(peak)) if seen else None for peak, seen in zip(peaks, sampled, strict=True)]
