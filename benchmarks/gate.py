"""Measure how often the real gate is right, and how long it takes. In full, about 30 minutes."""

import json
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median
from typing import Annotated, Any, NamedTuple

import typer
from rich.console import Console
from rich.table import Table

CACHELAB = str(Path(sys.executable).with_name("cachelab"))
SLOWED = ("--set", "invalidator.delay=25ms")
BUSY_LOOP = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"


class Case(NamedTuple):
    """Gates of one kind."""

    name: str
    gates: int
    scenario: str
    arguments: tuple[str, ...] = ()
    busy: bool = False


@contextmanager
def busy_core() -> Iterator[None]:
    """A loop that takes one core, and ends by itself if this script is killed."""
    with subprocess.Popen([sys.executable, "-c", BUSY_LOOP]) as loop:
        try:
            yield
        finally:
            loop.kill()


def run_gate(case: Case, shared: list[str], seed: int, folder: Path) -> dict[str, Any]:
    """One gate, timed from outside."""
    command = [CACHELAB, "gate", case.scenario, *shared, *case.arguments]
    command += ["--seed", str(seed), "--out", str(folder), "--json"]
    started = time.monotonic()
    with busy_core() if case.busy else nullcontext():
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - started
    if not done.stdout:
        sys.exit(f"{shlex.join(command)} gave no verdict:\n{done.stderr}")
    (scenario,) = json.loads(done.stdout)["scenarios"]
    whole_run = [each for each in scenario["comparisons"] if each["figure"]["phase"] is None]
    shares = [
        each["after"] / each["before"]
        for each in whole_run
        if each["figure"]["metric"] == "db_read_share" and each["before"] and each["after"]
    ]
    return {
        "case": case.name,
        "verdict": scenario["verdict"],
        "seconds": round(seconds, 1),
        "runs": len(scenario["runs"]),
        "read_share_ratio": round(median(shares), 2) if shares else None,
        "not_passed": [each for each in scenario["comparisons"] if each["verdict"] != "pass"],
        "broken": [each for each in scenario["invariants"] if each["status"] == "broken"],
        "reasons": scenario["reasons"] + scenario["notes"],
        "folder": str(folder),
    }


def print_table(outcomes: list[dict[str, Any]]) -> None:
    """A row for each case."""
    verdicts = ("pass", "fail", "inconclusive")
    table = Table("case", *verdicts, "runs", "median s", "most s", "read share", box=None)
    for case in dict.fromkeys(outcome["case"] for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome["case"] == case]
        counts = Counter(outcome["verdict"] for outcome in own)
        seconds = [outcome["seconds"] for outcome in own]
        ratios = [outcome["read_share_ratio"] for outcome in own if outcome["read_share_ratio"]]
        table.add_row(
            case,
            *(str(counts[verdict]) for verdict in verdicts),
            f"{median(outcome['runs'] for outcome in own):g}",
            f"{median(seconds):.1f}",
            f"{max(seconds):.1f}",
            f"x{median(ratios):.2f}" if ratios else "-",
        )
    Console(width=110).print(table)


def main(
    out: Annotated[Path, typer.Option(help="A new folder for runs and outcomes.jsonl.")],
    runtime: str = "process",
    unchanged: Annotated[int, typer.Option(help="Shared by steady and kill-primary.")] = 30,
    busy: Annotated[int, typer.Option(help="Unchanged, beside a busy loop.")] = 10,
    busy_slowed: Annotated[int, typer.Option(help="Slowed, beside a busy loop.")] = 5,
    slowed: Annotated[int, typer.Option(help="With 25 ms added to each invalidation.")] = 20,
    doubled: Annotated[int, typer.Option(help="With about twice the read share.")] = 5,
    doubling: Annotated[str, typer.Option(help="The setting that doubles it.")] = "cache.ttl=5s",
) -> None:
    """Record one baseline on the quiet machine, then gate against it, each time with new seeds."""
    every_case = [
        Case("unchanged steady", unchanged - unchanged // 2, "steady"),
        Case("unchanged kill-primary", unchanged // 2, "kill-primary"),
        Case("slowed steady", slowed, "steady", SLOWED),
        Case("doubled steady", doubled, "steady", ("--set", doubling)),
        Case("busy steady", busy - busy // 2, "steady", busy=True),
        Case("busy kill-primary", busy // 2, "kill-primary", busy=True),
        Case("busy slowed steady", busy_slowed, "steady", SLOWED, busy=True),
    ]
    cases = [case for case in every_case if case.gates]
    out.mkdir(parents=True)
    shared = ["--runtime", runtime, "--baseline", str(out / "baseline.json")]
    scenarios = dict.fromkeys(case.scenario for case in cases)
    record = [CACHELAB, "baseline", *scenarios, *shared, "--out", str(out / "baseline")]
    subprocess.run(record, check=True)

    outcomes: list[dict[str, Any]] = []
    with (out / "outcomes.jsonl").open("w", encoding="utf-8", buffering=1) as log:
        # Round by round, so that an interrupted benchmark has some of every case.
        for number in range(max(case.gates for case in cases)):
            for case in (case for case in cases if number < case.gates):
                folder = out / f"{case.name.replace(' ', '-')}-{number + 1}"
                outcome = run_gate(case, shared, 100 * (len(outcomes) + 1), folder)
                outcomes.append(outcome)
                log.write(json.dumps(outcome) + "\n")
                print(f"{folder.name}: {outcome['verdict']} in {outcome['seconds']} s", flush=True)
    print_table(outcomes)


if __name__ == "__main__":
    typer.run(main)
