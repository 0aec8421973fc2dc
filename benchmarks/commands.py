"""How long each command takes, from starting Python to its exit, on the process runtime.

Those with a target run on the default lab. The others, and the pytest API, run once on a small lab
with short loads, and once on the `snip` lab and on histories of a million operations.
"""

import argparse
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import checker
from benchmarks.measuring import (
    Finished,
    beyond_load,
    cachelab,
    print_target,
    standing_lab,
    timed,
    workspace,
)
from cachelab.history.folder import RunFolder
from cachelab.history.schema import HISTORY

PARTS = ("targets", "small", "large")
SMALL = "--topology one-cache --duration 2s --rate 300 --runtime process"
SMALL_COMMANDS = (
    "doctor",
    "init project",
    "size --keys 40M --entry-bytes 500B --read-rate 300k --node-capacity 50k",
    "up one-cache --runtime process",
    "logs virginia-app-1",
    "load --duration 2s --rate 300",
    "chaos kill --role gutter --at 500ms --for 1s --duration 2s --rate 300",
    "chaos kill --role gutter --hold",
    "chaos heal",
    "down",
    "run stale-set --control --runtime process --out stale",
    "check stale",
    "explain stale",
    "report stale",
    "prove stale-set --runtime process",
    "explore one-cache --schedules 1 --seed 1 --budget 20s --rate 300 --runtime process",
    f"baseline steady --runs 3 {SMALL}",
    f"gate steady --budget 20s {SMALL}",
    f"compare steady --after cache.ttl=30m --runs 3 --budget 20s {SMALL}",
)
LARGE_ROWS = 1_000_000
LARGE = "--duration 5s --rate 4000 --set workload.keys=20000"
LARGE_COMMANDS = (
    "check history.parquet",
    "check history.csv",
    "check history.jsonl",
    "up snip --runtime process",
    "status",
    f"load {LARGE}",
    f"chaos kill-primary --at 1s --for 2s {LARGE}",
    "chaos kill --role cache --all --hold",
    "chaos heal",
    "down",
)
TESTS = """
import pytest

pytestmark = pytest.mark.cachelab(topology="one-cache", runtime="process")

def test_on_a_new_lab(lab):
    lab.run(duration="2s", rate=300).assert_passes()

def test_with_a_fault_on_the_same_lab(lab):
    with lab.load(duration="2s", rate=300) as run, lab.fault("kill", role="gutter"):
        run.wait("500ms")
    run.assert_passes()
"""


def hold_to(name: str, most_s: float, command: Callable[[], Finished], repeats: int) -> None:
    tries = sorted(command().seconds for _ in range(repeats))
    figures = f"{name}: {median(tries):.2f} s, from {tries[0]:.2f} to {tries[-1]:.2f}"
    print_target(figures, f"under {most_s:g} s", median(tries) < most_s)


def time_targets(repeats: int) -> None:
    hold_to("--help", 0.3, partial(cachelab, "--help"), repeats)
    hold_to("list", 0.3, partial(cachelab, "list"), repeats)
    hold_to("run steady beyond its load, from cold", 6, partial(beyond_load, "steady"), repeats)
    with standing_lab():
        hold_to("status", 0.6, partial(cachelab, "status"), repeats)
        reusing = partial(beyond_load, "steady", "--lab", "default")
        hold_to("run steady beyond its load, on a reused lab", 1.5, reusing, repeats)


def show(name: str, done: Finished) -> None:
    ending = f" (exit code {done.exit_code})" if done.exit_code else ""
    print(f"{done.seconds:6.2f} s  {name}{ending}", flush=True)


def time_small() -> None:
    for command in SMALL_COMMANDS:
        show(command.removesuffix(SMALL).strip(), cachelab(*shlex.split(command)))
    Path("test_small.py").write_text(TESTS)
    show("pytest: two tests, each with a 2 s load", timed(sys.executable, "-m", "pytest"))


def time_large() -> None:
    checker.write_run(Path("large"), LARGE_ROWS, 0.05, checker.LAG_NS)
    history = RunFolder(Path("large")).scan(HISTORY).collect()
    history.write_parquet("history.parquet")
    history.write_csv("history.csv")
    history.write_ndjson("history.jsonl")
    for command in LARGE_COMMANDS:
        show(command, cachelab(*shlex.split(command)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of each command with a target")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    with workspace():
        if "targets" in options.only:
            time_targets(options.repeats)
        if "small" in options.only:
            time_small()
        if "large" in options.only:
            time_large()


if __name__ == "__main__":
    main()
