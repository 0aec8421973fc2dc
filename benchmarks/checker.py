"""Time the checker, with every metric, on synthetic runs: `python benchmarks/checker.py [ROWS...]`.

Each run is judged in a fresh process, so that the peak memory is the checker's own.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from cachelab.checks.timeline import MILLISECOND_NS, SECOND_NS
from cachelab.checks.verdict import judge
from cachelab.history.folder import RunFolder, polars_schema
from cachelab.history.manifest import FaultRecord, Machine, Manifest, SweepRecord
from cachelab.history.schema import DATABASE_SAMPLES, HISTORY

REGIONS = ["virginia", "frankfurt"]
INTERVAL_NS = 50_000  # 20,000 operations a second
LAG_NS = 40 * MILLISECOND_NS
KEYS = 100_000


def load_rows(count: int, write_share: float) -> pl.DataFrame:
    """Zipf keys, 64 clients, a region that lags, a few deletes, timeouts and lost writes."""
    random = np.random.default_rng(1)
    weights = np.arange(1, KEYS + 1) ** -1.0
    rows = pl.DataFrame(
        {
            "number": random.choice(KEYS, count, p=weights / weights.sum()),
            "write": random.random(count) < write_share,
            "luck": random.random(count),
            "client": random.integers(0, 64, count),
            "start_ns": np.arange(count) * INTERVAL_NS,
        }
    )
    start_ns, write, luck = pl.col("start_ns"), pl.col("write"), pl.col("luck")
    remote = pl.col("client") % 2 == 1
    stored = rows.filter("write").select(
        "number",
        stored_ns="start_ns",
        value=pl.when(luck > 0.05).then(pl.format("token-{}", start_ns)),
    )
    rows = rows.with_columns(seen_ns=start_ns - (remote & ~write) * LAG_NS).sort("seen_ns")
    rows = rows.join_asof(
        stored, left_on="seen_ns", right_on="stored_ns", by="number", check_sortedness=False
    )
    failover_ns = count * INTERVAL_NS // 2
    doomed = write & start_ns.is_between(failover_ns - LAG_NS, failover_ns - MILLISECOND_NS)
    region = pl.when(remote).then(pl.lit(REGIONS[1])).otherwise(pl.lit(REGIONS[0]))
    return rows.sort("start_ns").select(
        "value",
        "start_ns",
        op=pl.when(write).then(pl.lit("write")).otherwise(pl.lit("read")),
        key=pl.format("key-{}", "number"),
        end_ns=start_ns + (luck * 900_000).cast(pl.Int64) + 100_000,
        due_ns=start_ns,
        outcome=pl.when(luck > 0.999).then(pl.lit("unknown")).otherwise(pl.lit("ok")),
        error=pl.when(luck > 0.999).then(pl.lit("timeout")),
        lost_ns=pl.when(doomed).then(failover_ns),
        region=region,
        instance=region + "-app-1",
        client=pl.format("client-{}", "client"),
        source=pl.lit("load"),
        tier=pl.when(~write).then(pl.lit("cache")),
    )


def probe_rows(end_ns: int) -> pl.DataFrame:
    """Twenty probes a second, each polled ten times in each region."""
    writes = pl.select(start_ns=pl.int_range(0, end_ns, 50 * MILLISECOND_NS)).with_columns(
        op=pl.lit("write"), key=pl.format("probe-{}", "start_ns"), value=pl.lit("new")
    )
    delays = pl.select(delay_ns=pl.int_range(1, 11) * 6 * MILLISECOND_NS)
    polls = writes.join(delays, how="cross").join(pl.DataFrame({"region": REGIONS}), how="cross")
    polls = polls.select(
        "key",
        "region",
        op=pl.lit("read"),
        start_ns=pl.col("start_ns") + pl.col("delay_ns"),
        value=pl.when(pl.col("delay_ns") > LAG_NS).then("value"),
    )
    return pl.concat([writes, polls], how="diagonal").with_columns(source=pl.lit("probe"))


def write_run(path: Path, count: int, write_share: float) -> None:
    """A finished run of `count` load operations, plus its probes, sweep and samples."""
    end_ns = count * INTERVAL_NS
    load = load_rows(count, write_share)
    last = load.filter(op="write").unique("key", keep="last").select("key", "value")
    last = last.with_columns(start_ns=pl.lit(end_ns + SECOND_NS, pl.Int64), source=pl.lit("sweep"))
    sweep = last.join(pl.DataFrame({"region": REGIONS, "op": "read"}), how="cross")
    finals = last.with_columns(op=pl.lit("final"))
    parts = [pl.DataFrame(schema=polars_schema(HISTORY)), load, probe_rows(end_ns), sweep, finals]
    history = pl.concat(parts, how="diagonal_relaxed").with_columns(
        pl.col("end_ns").fill_null(pl.col("start_ns") + MILLISECOND_NS),
        pl.col("outcome").fill_null("ok"),
    )
    run = RunFolder(path)
    run.write(HISTORY, history)
    samples = pl.select(time_ns=pl.int_range(0, end_ns + SECOND_NS, 50 * MILLISECOND_NS))
    samples = samples.join(pl.DataFrame({"region": REGIONS}), how="cross").with_columns(
        node=pl.col("region") + "-db-1",
        incarnation=1,
        reads=pl.col("time_ns") // MILLISECOND_NS,
        connections=2,
    )
    run.write(DATABASE_SAMPLES, samples)
    fault = FaultRecord(
        kind="failover",
        description="failover",
        start_ns=end_ns // 3,
        confirmed_ns=end_ns // 3,
        end_ns=2 * end_ns // 3,
    )
    run.write_manifest(
        Manifest(
            name="benchmark",
            started_at="",
            command=[],
            seed=1,
            runtime="process",
            machine=Machine(system="", architecture="", cores=1),
            versions={},
            topology={},
            workload={},
            scenario={},
            invariants=[],
            regions=REGIONS,
            nodes=[],
            load_start_ns=0,
            load_end_ns=end_ns,
            faults=[fault],
            sweep=SweepRecord(keys=last.height, missed_keys=0),
            finished=True,
        )
    )


def measure(path: Path) -> tuple[float, float]:
    """Seconds to judge the run, from its files, and this process's peak memory in GB."""
    started = time.perf_counter()
    report = judge(RunFolder(path))
    seconds = time.perf_counter() - started
    if unmeasured := [name for name, value in report.metrics.items() if value is None]:
        raise SystemExit(f"the benchmark must measure every metric, and missed {unmeasured}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> None:
    """Print the median of three tries for each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[1_000_000, 10_000_000])
    parser.add_argument("--write-share", type=float, default=0.05)
    options = parser.parse_args()
    fresh = multiprocessing.get_context("spawn")
    for count in options.rows:
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool,
        ):
            pool.submit(write_run, Path(folder), count, options.write_share).result()
            seconds, peak_gb = np.median(list(pool.map(measure, [Path(folder)] * 3)), axis=0)
        print(f"checker, {count:,} operations, all metrics: {seconds:.2f} s, {peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
