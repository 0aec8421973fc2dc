"""Seeded random faults and heals on one lab, under load, with no reset in between.

Each round is one of the explorer's schedules, and ends with the sweep. So a stuck key cannot hide
behind a later fault that flushes the cache.
"""

import argparse
import sys
from pathlib import Path

from rich.console import Console

from cachelab.explore.coverage import Coverage
from cachelab.explore.drawing import Drawer
from cachelab.explore.moves import find_moves
from cachelab.explore.reading import bitten
from cachelab.explore.subject import Subject
from cachelab.explore.workloads import extra_kinds
from cachelab.lab import health, lifecycle
from cachelab.lab.links import desired_proxies
from cachelab.lab.nodes.toxiproxy import Toxiproxy
from cachelab.runner.experiment import Options, load_experiment
from cachelab.runner.run import run_experiment
from cachelab.runner.session import default_out
from cachelab.spec.invariant import DEFAULT_INVARIANTS

ROUND_MS = 5000
MUST_BE_ZERO = [invariant.metric for invariant in DEFAULT_INVARIANTS]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=100, help="faults that must bite")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runtime", default="process")
    parser.add_argument("--out", type=Path, default=default_out("soak"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    subject = Subject(Options(topology="two-region"))
    coverage = Coverage(find_moves(subject.topology))
    drawer = Drawer(coverage, extra_kinds(subject.topology.service), arguments.seed, ROUND_MS)
    lab = lifecycle.up(None, subject.topology, arguments.runtime, lambda _: None)
    rounds = drawn = failures = 0
    try:
        while coverage.bites.total() < arguments.cycles and drawn < 2 * arguments.cycles:
            schedule = drawer.draw()
            rounds, drawn = rounds + 1, drawn + len(schedule.steps)
            file = arguments.out / f"round-{rounds}.yaml"
            subject.write(schedule, file)
            experiment = load_experiment(str(file), subject.options)
            report, _ = run_experiment(lab, experiment, file.with_suffix(""), Console(quiet=True))
            coverage.record(schedule, bitten(schedule, report))
            wrong = [
                f"{it} = {report.metrics[it]}" for it in MUST_BE_ZERO if report.metrics[it] != 0
            ]
            wrong += health.problems(lab.state)
            failures += bool(wrong)
            heading = f"{file.stem}: {'FAILED' if wrong else 'ok'} ({schedule})"
            print(heading, *wrong, *report.doubts, sep="\n  ", flush=True)
        clean = desired_proxies(lab.state.model_copy(update={"effects": {}}))
        left = [
            name
            for name, it in Toxiproxy(lab.state).proxies().items()
            if it.toxics != clean[name].toxics
        ]
    finally:
        lifecycle.down(lab)
    bites = coverage.bites.total()
    print(
        f"{bites} of {drawn} faults bit ({coverage}); {failures} rounds failed;"
        f" {len(left)} links kept a toxic"
    )
    return int(bool(failures or left or bites < arguments.cycles))


if __name__ == "__main__":
    sys.exit(main())
