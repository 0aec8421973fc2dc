"""The cache tier: how fast it answers, its busiest server, the gutter, and memcached's slabs."""

from collections.abc import Iterator

import polars as pl

from cachelab.checks.counters import GAP_NS, counter_steps
from cachelab.checks.evidence import IS_CACHE_READ, Evidence
from cachelab.checks.result import Reading, Slab
from cachelab.checks.servers import Tier
from cachelab.checks.timeline import Scope
from cachelab.checks.traffic import p99_readings
from cachelab.history.schema import CACHE_SAMPLES, SLAB_SAMPLES

SERVED_NS = pl.col("end_ns") - pl.col("start_ns")


def cache_tier(evidence: Evidence) -> Tier:
    """The cache and gutter nodes, with their lookups."""
    samples = evidence.table(CACHE_SAMPLES).with_columns(reads=pl.col("hits") + pl.col("misses"))
    return Tier(evidence, ("cache", "gutter"), counter_steps(samples, "reads"), samples.clear())


def cache_readings(evidence: Evidence) -> Iterator[Reading]:
    """`cache_read_p99_ms`, `cache_node_peak_per_s` and `gutter_hit_rate`."""
    served_ns = pl.when(IS_CACHE_READ).then(SERVED_NS)
    yield from p99_readings(evidence, "cache_read_p99_ms", served_ns, "cache_reads")
    tier = cache_tier(evidence)
    reports_misses = (evidence.operations["tier"] == "gutter-miss").any()
    for scope, counts in evidence.request_counts.items():
        yield tier.peak_reading("cache_node_peak_per_s", scope)
        yield _gutter_hit_rate(scope, counts, reports_misses)


def _gutter_hit_rate(scope: Scope, counts: dict[str, int], reports_misses: bool) -> Reading:
    hits = counts["gutter_hits"]
    if not (tried := hits + counts["gutter_misses"]):
        return scope.exact("gutter_hit_rate", None, 0)
    # A gutter starts empty, so a service that never says `gutter-miss` calls those `database`.
    may_have = counts["lost_reads"] + (0 if reports_misses else counts["database_reads"])
    worst = f"the gutter answered {hits:,} of {tried:,} reads"
    if may_have:
        worst += f", and {may_have:,} more may have tried it"
    return scope.bounded("gutter_hit_rate", hits / (tried + may_have), hits / tried, tried, worst)


def find_slabs(evidence: Evidence) -> list[Slab]:
    """Each memcached server's slab classes as the load ended, with their evictions during it."""
    load, time_ns = evidence.timeline.load, pl.col("time_ns")
    samples = evidence.table(SLAB_SAMPLES).filter(time_ns <= load.end_ns + GAP_NS)
    steps = counter_steps(samples, "evictions", of=("node", "slab_class"))
    # A restart empties every class, and one that is not used again has no later sample.
    is_current = pl.col("incarnation") == pl.col("incarnation").last().over("node")
    slabs = (
        steps.with_columns(pl.col("pages", "used_chunks") * is_current)
        .group_by("node", "slab_class")
        .agg(
            pl.last("chunk_bytes", "pages", "used_chunks"),
            pl.col("evictions").filter(time_ns > load.start_ns).sum(),
        )
        .sort("node", "slab_class")
    )
    return [Slab(**slab) for slab in slabs.iter_rows(named=True)]
