"""What the load's clients experienced: hits, errors, latency and rate."""

from collections.abc import Iterator

import polars as pl

from cachelab.checks.counters import counter_steps
from cachelab.checks.evidence import IS_TIMED_READ, Evidence
from cachelab.checks.result import Reading
from cachelab.checks.timeline import MILLISECOND_NS, Scope, Timeline
from cachelab.checks.windows import rank
from cachelab.history.schema import CACHE_SAMPLES

LATENCY_NS = pl.col("end_ns") - pl.col("due_ns")


def cache_lookups(evidence: Evidence) -> pl.DataFrame:
    """The cache servers' `hits` and `misses` since their previous samples, during the load."""
    load = evidence.timeline.load
    return counter_steps(evidence.table(CACHE_SAMPLES), "hits", "misses").filter(
        pl.col("from_ns") >= load.start_ns, pl.col("time_ns") <= load.end_ns
    )


def traffic_readings(evidence: Evidence) -> Iterator[Reading]:
    """`hit_rate`, `error_rate`, `read_p99_ms` and `achieved_rate_per_s`."""
    timeline, requests = evidence.timeline, evidence.requests
    due = evidence.request_counts
    sent = timeline.tally(requests, sent=pl.col("sent") & timeline.within(None, pl.col("start_ns")))
    failures = requests.select("region", "due_ns", "failed").filter("failed")
    latencies = requests.select(
        "region", "due_ns", latency_ns=pl.when(IS_TIMED_READ).then(LATENCY_NS)
    )
    typical_ns = latencies["latency_ns"].gather_every(101).quantile(0.95) or 0
    slowest = latencies.filter(pl.col("latency_ns") >= typical_ns)
    lookups = cache_lookups(evidence)
    for scope, counts in due.items():
        total, worst = counts["rows"], None
        if due[Scope()]["keys_tiered"]:
            hits, looked_up = counts["keys_hit"], counts["keys_tiered"]
            yield scope.exact("hit_rate", hits / looked_up if looked_up else None, looked_up)
        else:
            steps = timeline.select(lookups, scope, "time_ns")
            yield _sampled_hit_rate(scope, steps, counts["keys_read"])

        if counts["failed"]:
            times = timeline.select(failures, scope, "due_ns")["due_ns"].sort()
            when = f"{timeline.moment(times[0])} to {timeline.moment(times[-1])}"
            worst = f"{counts['failed']:,} of {total:,} requests failed, from {when}"
        yield scope.exact("error_rate", counts["failed"] / total if total else None, total, worst)

        yield _read_p99(timeline, scope, counts["timed"], slowest, latencies)

        seconds = timeline.seconds(scope.phase)
        rate = sent[scope]["sent"] / seconds if total and seconds > 0.001 else None
        yield scope.exact("achieved_rate_per_s", rate, total)


def _read_p99(
    timeline: Timeline, scope: Scope, count: int, slowest: pl.DataFrame, every: pl.DataFrame
) -> Reading:
    """The nearest-rank 99th percentile, which is nearly always among the run's `slowest`."""
    if not count:
        return scope.exact("read_p99_ms", None, 0)
    place = count - rank(count, 99)
    latency_ns = timeline.select(slowest, scope, "due_ns")["latency_ns"]
    if len(latency_ns) < place:
        latency_ns = timeline.select(every, scope, "due_ns")["latency_ns"]
    return scope.exact("read_p99_ms", latency_ns.top_k(place).sort()[0] / MILLISECOND_NS, count)


def _sampled_hit_rate(scope: Scope, steps: pl.DataFrame, client_reads: int) -> Reading:
    """For a service that does not say what served a read. One that never looks has no hits."""
    if steps.is_empty() or not client_reads:
        return scope.exact("hit_rate", None, 0)
    hits, misses = int(steps["hits"].sum()), int(steps["misses"].sum())
    return scope.exact("hit_rate", hits / max(hits + misses, 1), client_reads)
