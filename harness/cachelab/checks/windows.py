"""Staleness windows: how long after a probe's write each region still served the old value."""

import math
from collections.abc import Iterator, Sequence

import polars as pl

from cachelab.checks.evidence import Evidence
from cachelab.checks.operations import IS_OK, IS_PROBE, IS_READ, IS_WRITE
from cachelab.checks.result import Reading
from cachelab.checks.sources import IS_STALE, nearest, possibly_lost_ns
from cachelab.checks.timeline import MILLISECOND_NS, NEVER_NS, Scope
from cachelab.spec.invariant import Metric

WINDOW_PERCENTILES: dict[Metric, int] = {
    "window_p50_ms": 50,
    "window_p99_ms": 99,
    "window_max_ms": 100,
}


def rank(count: int, percent: int) -> int:
    """Where the nearest-rank percentile stands among `count` sorted samples."""
    return max(math.ceil(count * percent / 100) - 1, 0)


def find_windows(evidence: Evidence) -> pl.DataFrame:
    """A row per probe write and region, with `lower_ns` and `upper_ns` (NEVER_NS if open)."""
    probes = evidence.operations.filter(IS_PROBE)
    polls = probes.filter(IS_READ).select(
        "key", "version", "region", "instance", "start_ns", "end_ns", ok=IS_OK
    )
    instances = polls.group_by("region").agg(instances=pl.col("instance").n_unique())
    identity = ["key", "version", "start_ns", "end_ns"]
    stale = evidence.reads.filter(IS_PROBE & IS_STALE).select(*identity, stale=True).unique()
    polls = nearest(
        polls.join(stale, on=identity, how="left"),
        _probe_writes(evidence, probes),
        by="key",
        time="start_ns",
        other_time="written_ns",
        side="<=",
    ).filter(pl.col("end_ns") < pl.min_horizontal("rewritten_ns", "lost_ns", NEVER_NS))

    window = ["key", "written_ns", "region"]
    last_stale_ns = pl.when(pl.col("stale") & pl.col("ok")).then("start_ns").max()
    fresh = pl.col("ok") & (pl.col("version") == pl.col("written_version"))
    after_stale = (pl.col("start_ns") > pl.col("last_stale_ns")).fill_null(True)
    every_instance_fresh = pl.col("fresh_instances") == pl.col("instances")
    # Once a failover has discarded the write, the old value is the right one again.
    closed_ns = pl.when(every_instance_fresh).then("fresh_ns").otherwise("lost_ns")
    return (
        polls.drop_nulls("written_ns")
        .with_columns(last_stale_ns=last_stale_ns.over(*window, "instance"))
        .group_by(*window, "instance")
        .agg(
            pl.col("last_stale_ns", "lost_ns").first(),
            fresh_ns=pl.when(fresh & after_stale).then("end_ns").min(),
        )
        .group_by(window)
        .agg(
            pl.col("last_stale_ns", "lost_ns", "fresh_ns").max(),
            fresh_instances=pl.col("fresh_ns").count(),
        )
        .join(instances, on="region", nulls_equal=True)
        .select(
            *window,
            closed_ns=closed_ns.fill_null(NEVER_NS),
            lower_ns=(pl.col("last_stale_ns") - pl.col("written_ns")).fill_null(0),
            upper_ns=(closed_ns - pl.col("written_ns")).fill_null(NEVER_NS),
        )
        .sort("lower_ns", "written_ns", "region", "key")
    )


def _probe_writes(evidence: Evidence, probes: pl.DataFrame) -> pl.DataFrame:
    """The `ok` probe writes, each with the time at which its key was written again."""
    written = probes.filter(IS_WRITE & IS_OK).select(
        "key",
        "start_ns",
        written_version="version",
        written_ns="end_ns",
        lost_ns=possibly_lost_ns(evidence.unaudited_ns),
    )
    rewrites = evidence.writes.join(written, on="key", how="semi")
    return nearest(
        written,
        rewrites.select("key", rewritten_ns="start_ns"),
        by="key",
        time="start_ns",
        other_time="rewritten_ns",
        side=">",
    ).drop("start_ns")


def select_windows(evidence: Evidence, windows: pl.DataFrame, scope: Scope) -> pl.DataFrame:
    """A scope's windows. Each belongs to every phase that it overlaps."""
    windows = evidence.timeline.select(windows, Scope(scope.region))
    if scope.phase is None:
        return windows
    return windows.filter(
        pl.any_horizontal(
            (pl.col("written_ns") < span.end_ns) & (pl.col("closed_ns") >= span.start_ns)
            for span in evidence.timeline.spans(scope.phase)
        )
    )


def window_readings(evidence: Evidence) -> Iterator[Reading]:
    """`window_p50_ms`, `window_p99_ms` and `window_max_ms`; overall, the worst region."""
    windows = find_windows(evidence)
    expected = _regions_with_apps(evidence)
    for scope in evidence.timeline.scopes():
        found = select_windows(evidence, windows, scope).partition_by("region", as_dict=True)
        unseen = [] if scope.region else [name for name in expected if (name,) not in found]
        samples = 0 if unseen else min((part.height for part in found.values()), default=0)
        for metric, percent in WINDOW_PERCENTILES.items():
            if not found:
                yield scope.exact(metric, None, 0)
                continue
            parts = [(part, rank(part.height, percent)) for part in found.values()]
            worst = max(
                (part.row(at, named=True) for part, at in parts), key=lambda row: row["lower_ns"]
            )
            upper_ns = max(part["upper_ns"].sort()[at] for part, at in parts)
            upper_ms = None if unseen or upper_ns == NEVER_NS else upper_ns / MILLISECOND_NS
            where = evidence.timeline.place(worst, "written_ns") if worst["lower_ns"] else None
            yield scope.bounded(
                metric, worst["lower_ns"] / MILLISECOND_NS, upper_ms, samples, where
            )


def _regions_with_apps(evidence: Evidence) -> Sequence[str]:
    regions = [node.region for node in evidence.nodes if node.role == "app"]
    return regions or evidence.timeline.regions


def quantiles_of(evidence: Evidence) -> dict[str, list[float]]:
    """Per region that has windows, their lower bounds in ms at 0, 5, ..., 100%."""
    windows = find_windows(evidence)
    return {
        region: [lower[rank(len(lower), percent)] / MILLISECOND_NS for percent in range(0, 101, 5)]
        for region in evidence.timeline.regions
        if len(lower := select_windows(evidence, windows, Scope(region))["lower_ns"])
    }
