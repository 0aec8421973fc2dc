"""What the load's clients experienced: hits, errors, latency and rate."""

from collections.abc import Iterator

import polars as pl

from cachelab.checks.counters import counter_steps
from cachelab.checks.evidence import IS_TIMED_READ, Evidence
from cachelab.checks.result import Reading
from cachelab.checks.timeline import MILLISECOND_NS, Scope
from cachelab.checks.windows import rank
from cachelab.history.schema import CACHE_SAMPLES
from cachelab.spec.invariant import Metric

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
    yield from p99_readings(
        evidence, "read_p99_ms", pl.when(IS_TIMED_READ).then(LATENCY_NS), "timed", "endless"
    )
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

        seconds = timeline.seconds(scope.phase)
        rate = sent[scope]["sent"] / seconds if total and seconds > 0.001 else None
        yield scope.exact("achieved_rate_per_s", rate, total)


def p99_readings(
    evidence: Evidence, metric: Metric, latency_ns: pl.Expr, counted: str, untimed: str = ""
) -> Iterator[Reading]:
    """The nearest-rank 99th percentile of the requests that have a latency, which are `counted`.

    The `untimed` among them were imported with no end, so they may have been the slowest.
    """
    timeline = evidence.timeline
    every = evidence.requests.select("region", "due_ns", latency_ns=latency_ns)
    typical_ns = every["latency_ns"].gather_every(101).quantile(0.95) or 0
    # The percentile is nearly always among these.
    slowest = every.filter(pl.col("latency_ns") >= typical_ns)
    for scope, counts in evidence.request_counts.items():
        if not (count := counts[counted]):
            yield scope.exact(metric, None, 0)
            continue
        place = count - rank(count, 99)
        found_ns = timeline.select(slowest, scope, "due_ns")["latency_ns"]
        if len(found_ns) < place:
            found_ns = timeline.select(every, scope, "due_ns")["latency_ns"].drop_nulls()
        top_ns, shift = found_ns.top_k(place).sort(), counts.get(untimed, 0)
        upper_ms = top_ns[shift] / MILLISECOND_NS if shift < place else None
        yield scope.bounded(metric, top_ns[0] / MILLISECOND_NS, upper_ms, count)


def _sampled_hit_rate(scope: Scope, steps: pl.DataFrame, client_reads: int) -> Reading:
    """For a service that does not say what served a read. One that never looks has no hits."""
    if steps.is_empty() or not client_reads:
        return scope.exact("hit_rate", None, 0)
    hits, misses = int(steps["hits"].sum()), int(steps["misses"].sum())
    return scope.exact("hit_rate", hits / max(hits + misses, 1), client_reads)
