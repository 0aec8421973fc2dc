"""Whether time and memory grow no faster than the job, on the process runtime.

A run's time is that beyond its load phase. Memory is the peak of the largest of the harness's
processes, without the lab's servers. It takes about three minutes, and the generator's ten.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

from benchmarks import checker, generator
from benchmarks.measuring import (
    Finished,
    beyond_load,
    cachelab,
    print_target,
    standing_lab,
    workspace,
)
from cachelab.lab.plan import Plan
from cachelab.lab.store import DEFAULT_LAB, Store
from cachelab.spec.loading import load_topology
from cachelab.spec.shipped import find

PARTS = ("runs", "history", "idle", "generator")
TIMES = 10
KEYS, DURATION_S = 2000, 5
IDLE_S, MOST_IDLE_CORES = 10, 0.1
GENERATOR_RATE, MOST_MEMORY_GROWTH = 5000, 1.1


def print_growth(name: str, job_growth: float, small: Finished, large: Finished) -> None:
    time_growth, memory_growth = large.seconds / small.seconds, large.peak_gb / small.peak_gb
    print_target(
        f"{name}: {small.seconds:.2f} to {large.seconds:.2f} s ({time_growth:.1f}x),"
        f" {small.peak_gb:.2f} to {large.peak_gb:.2f} GB ({memory_growth:.1f}x)"
        + (f", exit code {large.exit_code}" if large.exit_code else ""),
        f"at most {job_growth:.2g}x",
        max(time_growth, memory_growth) <= job_growth,
    )


def grow_runs() -> None:
    def steady(keys: int = KEYS, seconds: int = DURATION_S, on: str = "two-region") -> Finished:
        size = ("--set", f"workload.keys={keys}", "--duration", f"{seconds}s")
        return beyond_load("steady", *size, "--topology", on)

    usual = steady()
    print_growth(f"{TIMES * KEYS:,} keys", TIMES, usual, steady(keys=TIMES * KEYS))
    print_growth(
        f"{TIMES * DURATION_S} s of load", TIMES, usual, steady(seconds=TIMES * DURATION_S)
    )
    names = ("single-region", "snip")
    few, many = (len(Plan(load_topology(find("topologies", it), [])).nodes) for it in names)
    print_growth(" to ".join(names), many / few, *(steady(on=name) for name in names))


def grow_history(rows: int) -> None:
    runs = {Path(f"{count}-rows").resolve(): count for count in (rows, TIMES * rows)}
    # Written by another process, since a command's peak memory starts from its parent's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for path, count in runs.items():
            pool.submit(checker.write_run, path, count, 0.05, checker.LAG_NS).result()
    for command in ("check", "explain", "report"):
        name = f"{command}, {rows:,} to {TIMES * rows:,} operations"
        print_growth(name, TIMES, *(cachelab(command, path) for path in runs))


def watch_idle_lab() -> None:
    def cpu_s() -> float:
        state = Store(DEFAULT_LAB).read()
        nodes = [psutil.Process(state.processes[node].pid) for node in state.started]
        family = [it for node in nodes for it in (node, *node.children(recursive=True))]
        return sum(sum(it.cpu_times()[:4]) for it in family)

    with standing_lab():
        time.sleep(2)  # the last of its start is not idleness
        before_s = cpu_s()
        time.sleep(IDLE_S)
        cores = (cpu_s() - before_s) / IDLE_S
    target = f"under {MOST_IDLE_CORES:.0%}"
    print_target(f"an idle default lab: {cores:.1%} of a core", target, cores < MOST_IDLE_CORES)


def watch_generator(seconds: float) -> None:
    with generator.answering_server() as port:
        pace, memory_mb = generator.offer(port, GENERATOR_RATE, seconds)
    tenths = ", ".join(f"{it:.0f}" for it in memory_mb)
    print_target(
        f"the generator at each tenth of {seconds:g} s: {tenths} MB, with {pace}",
        f"at most {MOST_MEMORY_GROWTH:g}x the first",
        max(memory_mb) <= MOST_MEMORY_GROWTH * memory_mb[0],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the smaller history")
    parser.add_argument("--generator-seconds", type=float, default=600)
    options = parser.parse_args()
    with workspace():
        if "runs" in options.only:
            grow_runs()
        if "history" in options.only:
            grow_history(options.rows)
        if "idle" in options.only:
            watch_idle_lab()
        if "generator" in options.only:
            watch_generator(options.generator_seconds)


if __name__ == "__main__":
    main()
