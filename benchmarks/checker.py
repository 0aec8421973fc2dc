"""Time the checker, with every metric, beside Porcupine: `python -m benchmarks.checker [ROWS...]`.

Both judge the same stale-free history, in turns, each time in a fresh process so that the peak
memory is its own. cachelab's time includes reading the run's files, and Porcupine's does not.
cachelab also judges a history with stale reads and lost writes, which is more work.
"""

import argparse
import json
import multiprocessing
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.measuring import RSS_UNIT_GB, print_ratio, print_target
from cachelab.checks.timeline import MILLISECOND_NS, NEVER_NS, SECOND_NS
from cachelab.checks.verdict import judge
from cachelab.history.folder import RunFolder, polars_schema
from cachelab.history.manifest import FaultRecord, Machine, Manifest, SweepRecord
from cachelab.history.schema import CACHE_SAMPLES, DATABASE_SAMPLES, HISTORY

REGIONS = ["virginia", "frankfurt"]
INTERVAL_NS = 50_000  # 20,000 operations a second
LAG_NS = 40 * MILLISECOND_NS
KEYS = 100_000
TRIES = 5
PEER_MOST_ROWS = 1_000_000  # its memory grows with the square of the hottest key's operations
TARGET_ROWS, TARGET_RATIO, TARGET_MEMORY_SHARE = 1_000_000, 4, 1 / 3


class Cost(NamedTuple):
    """Of judging one history."""

    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU), {self.peak_gb:.2f} GB"


def load_rows(count: int, write_share: float, lag_ns: int) -> pl.DataFrame:
    """Zipf keys, 64 clients, a few deletes and timeouts. With a lag, some writes are lost too."""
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
    rows = rows.with_columns(seen_ns=start_ns - (remote & ~write) * lag_ns).sort("seen_ns")
    rows = rows.join_asof(
        stored, left_on="seen_ns", right_on="stored_ns", by="number", check_sortedness=False
    )
    failover_ns = count * INTERVAL_NS // 2
    doomed = write & start_ns.is_between(failover_ns - lag_ns, failover_ns - MILLISECOND_NS)
    region = pl.when(remote).then(pl.lit(REGIONS[1])).otherwise(pl.lit(REGIONS[0]))
    tiers = {0: "database", 1: "gutter", 2: "gutter-miss"}
    tier = (start_ns // INTERVAL_NS % 97).replace_strict(tiers, default="cache")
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
        tier=pl.when(~write).then(tier),
    )


def probe_rows(end_ns: int, lag_ns: int) -> pl.DataFrame:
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
        value=pl.when(pl.col("delay_ns") > lag_ns).then("value"),
    )
    return pl.concat([writes, polls], how="diagonal").with_columns(source=pl.lit("probe"))


def write_run(path: Path, count: int, write_share: float, lag_ns: int) -> None:
    """A finished run of `count` load operations, plus its probes, sweep and samples."""
    end_ns = count * INTERVAL_NS
    load = load_rows(count, write_share, lag_ns)
    last = load.filter(op="write").unique("key", keep="last").select("key", "value")
    last = last.with_columns(start_ns=pl.lit(end_ns + SECOND_NS, pl.Int64), source=pl.lit("sweep"))
    sweep = last.join(pl.DataFrame({"region": REGIONS, "op": "read"}), how="cross")
    finals = last.with_columns(op=pl.lit("final"))
    parts = [
        pl.DataFrame(schema=polars_schema(HISTORY)),
        load,
        probe_rows(end_ns, lag_ns),
        sweep,
        finals,
    ]
    history = pl.concat(parts, how="diagonal_relaxed").with_columns(
        pl.col("end_ns").fill_null(pl.col("start_ns") + MILLISECOND_NS),
        pl.col("outcome").fill_null("ok"),
    )
    path.mkdir()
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
    caches = pl.select(time_ns=pl.int_range(0, end_ns + SECOND_NS, 100 * MILLISECOND_NS))
    nodes = [(f"{region}-cache-{number}", region) for region in REGIONS for number in range(7)]
    caches = caches.join(pl.DataFrame(nodes, ["node", "region"], orient="row"), how="cross")
    hits = pl.col("time_ns") // MILLISECOND_NS
    run.write(CACHE_SAMPLES, caches.with_columns(incarnation=1, hits=hits, misses=hits // 50))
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


def export_for_peer(path: Path, file: Path) -> None:
    """Keys and values become integers. A write that timed out never returns."""
    is_write, is_ok = pl.col("op") == "write", pl.col("outcome") == "ok"
    RunFolder(path).scan(HISTORY).filter(is_ok | is_write).select(
        is_write.cast(pl.Int8),
        pl.col("key", "value").rank("dense").fill_null(0),
        "start_ns",
        pl.when(is_ok).then("end_ns").otherwise(NEVER_NS),
    ).collect().write_csv(file, include_header=False, separator=" ")


def measure(path: Path, stale: bool) -> Cost:
    """Judge the run, from its files."""
    started, cpu_started = time.perf_counter(), time.process_time()
    report = judge(RunFolder(path))
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    if unmeasured := [name for name, value in report.metrics.items() if value is None]:
        raise SystemExit(f"the benchmark must measure every metric, and missed {unmeasured}")
    if bool(report.metrics["stale_reads"]) != stale:
        raise SystemExit(f"{path.name} has {report.metrics['stale_reads']} stale reads")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(seconds, cpu_seconds, peak * RSS_UNIT_GB)


def measure_peer(program: Path, file: Path) -> Cost:
    """Have Porcupine check the exported history."""
    result = json.loads(subprocess.check_output([program, file], timeout=300))
    if not result["linearizable"]:
        raise SystemExit("Porcupine finds the stale-free history not linearizable")
    return Cost(result["seconds"], result["cpu_seconds"], result["max_rss"] * RSS_UNIT_GB)


def compare(pool: ProcessPoolExecutor, folder: Path, count: int, write_share: float) -> None:
    """Print the medians for one size."""
    fresh, stale, peer, exported = (folder / name for name in ("fresh", "stale", "peer", "rows"))
    for path, lag_ns in ((fresh, 0), (stale, LAG_NS)):
        pool.submit(write_run, path, count, write_share, lag_ns).result()
    contenders: dict[str, Callable[[], Cost]] = {
        "cachelab, with stale reads": lambda: pool.submit(measure, stale, True).result(),
        "cachelab": lambda: pool.submit(measure, fresh, False).result(),
    }
    if count <= PEER_MOST_ROWS and shutil.which("go"):
        source = Path(__file__).with_name("porcupine")
        subprocess.run(["go", "build", "-o", peer, "."], cwd=source, check=True)
        pool.submit(export_for_peer, fresh, exported).result()
        contenders["Porcupine"] = lambda: measure_peer(peer, exported)
    tries = [[contender() for contender in contenders.values()] for _ in range(TRIES)]
    costs = dict(zip(contenders, map(Cost._make, np.median(tries, axis=0)), strict=True))
    print(f"checking {count:,} operations, median of {TRIES}:")
    for name, cost in costs.items():
        print(f"  {name}: {cost}")
    if "Porcupine" not in costs:
        print(f"  Porcupine was not run: it needs Go, and at most {PEER_MOST_ROWS:,} operations")
    elif count == TARGET_ROWS:
        ours, theirs = costs["cachelab"], costs["Porcupine"]
        times = f"checker: {ours.seconds:.2f} s, Porcupine {theirs.seconds:.2f} s"
        print_ratio(times, theirs.seconds / ours.seconds, TARGET_RATIO)
        share = ours.peak_gb / theirs.peak_gb
        memory = f"checker: {ours.peak_gb:.2f} GB, Porcupine {theirs.peak_gb:.2f} GB: {share:.0%}"
        print_target(memory, f"at most {TARGET_MEMORY_SHARE:.0%}", share <= TARGET_MEMORY_SHARE)


def main() -> None:
    """Compare at each size."""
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
            compare(pool, Path(folder), count, options.write_share)


if __name__ == "__main__":
    main()
