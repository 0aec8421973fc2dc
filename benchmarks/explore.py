"""Whether `cachelab explore` finds known bugs unaided, and nothing in the default topology.

`bugs` gives it only each broken topology, and checks what it writes with plain `cachelab run`.
`clean` searches the default topology.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from cachelab.explore.result import Exploration
from cachelab.runner.session import default_out
from cachelab.spec.document import Document
from cachelab.spec.loading import WORKLOAD_PREFIX
from cachelab.spec.scenario import Scenario
from cachelab.spec.shipped import find

COMMAND = [sys.executable, "-m", "cachelab"]
BUGS = ["stale-set", "early-invalidation", "lost-delete", "rehash-flap"]
BUG_BUDGET_S = 300
MOST_FAULTS = 3
FOUR_IN_FIVE = 0.8
CONCLUSIVE_SHARE = 0.9


def broken_topology(name: str) -> list[str]:
    """The arguments for a scenario's control, with no hint of its faults or its traffic."""
    path = find("chaos", name)
    scenario = Document.read(path).validate(Scenario)
    assert scenario.control
    settings = [*scenario.set.items(), *scenario.control.set.items()]
    kept = [f"--set={k}={json.dumps(v)}" for k, v in settings if not k.startswith(WORKLOAD_PREFIX)]
    return [str(find("topologies", scenario.topology, path.parent)), *kept]


def output_of(command: list[str], out: Path) -> bytes:
    """Ctrl-C reaches the command too. `subprocess.run` would kill it before its lab is down."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{out}.log").open("w") as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
            try:
                return process.communicate()[0]
            except KeyboardInterrupt:
                process.communicate()
                raise


def explore(arguments: list[str], runtime: str, out: Path) -> Exploration:
    command = [*COMMAND, "explore", *arguments, f"--runtime={runtime}", f"--out={out}", "--json"]
    if not (printed := output_of(command, out)):
        sys.exit(f"explore gave no result: see {out}.log")
    return Exploration.model_validate_json(printed)


def reproduces(scenario: str, metric: str, runtime: str, out: Path) -> bool:
    command = [*COMMAND, "run", scenario, f"--runtime={runtime}", f"--out={out}", "--json"]
    printed = output_of(command, out)
    results = json.loads(printed)["invariants"] if printed else []
    return any(it["invariant"]["metric"] == metric and it["status"] == "broken" for it in results)


def hunt(name: str, seed: int, arguments: argparse.Namespace) -> bool:
    """The time is that of the whole search: finding, shrinking and the explorer's own reruns."""
    out = arguments.out / f"{name}-{seed}"
    options = [*broken_topology(name), f"--seed={seed}", f"--budget={BUG_BUDGET_S}s", "--first"]
    found = explore(options, arguments.runtime, out)
    line = f"{name}, seed {seed}: {found.elapsed_s:.0f} s, {found.schedules} schedules"
    proven = [it for it in found.findings if it.proven and it.reruns]
    if not proven:
        print(f"{line}: MISSED", flush=True)
        return False
    best = max(proven, key=lambda it: it.reproduced)
    checks = [
        reproduces(best.scenario, best.invariant.metric, arguments.runtime, out / f"check-{number}")
        for number in range(arguments.checks)
    ]
    hits, runs = (sum(checks), len(checks)) if checks else (best.reproduced, best.reruns)
    is_met = (
        found.elapsed_s <= BUG_BUDGET_S
        and len(best.faults) <= MOST_FAULTS
        and hits >= FOUR_IN_FIVE * runs
    )
    kinds = ", ".join(fault["do"] for fault in best.faults) or "no fault"
    checked = f", {hits} of {runs} by `cachelab run`" if checks else ""
    print(
        f"{line}, {found.runs} runs: {best.invariant.metric} by {best.cause} with {kinds};"
        f" {best.reproduced} of {best.reruns} reruns{checked}  {'ok' if is_met else 'MISSED'}",
        flush=True,
    )
    return is_met


def bugs(arguments: argparse.Namespace) -> bool:
    seeds = range(arguments.seed, arguments.seed + arguments.seeds)
    met = {it: sum(hunt(it, seed, arguments) for seed in seeds) for it in arguments.bug or BUGS}
    for name, count in met.items():
        print(f"{name}: {count} of {len(seeds)} seeds")
    return all(count >= FOUR_IN_FIVE * len(seeds) for count in met.values())


def clean(arguments: argparse.Namespace) -> bool:
    options = [f"--seed={arguments.seed}", f"--budget={arguments.budget}"]
    found = explore(options, arguments.runtime, arguments.out / "clean")
    uncovered = [kind for kind, it in found.kinds.items() if not it.covered] + found.left_out
    covered = sum(len(it.covered) for it in found.kinds.values())
    pairs = covered + sum(len(it.uncovered) for it in found.kinds.values())
    share = found.conclusive / found.schedules
    print(f"{found.schedules} schedules in {found.elapsed_s:.0f} s, {share:.1%} conclusive")
    print(f"{covered} of {pairs} pairs of fault and target, {found.overlaps} overlaps of kinds")
    print(f"kinds not covered: {', '.join(uncovered) or 'none'}")
    print(f"found: {', '.join(it.scenario for it in found.findings) or 'nothing'}")
    return found.finished and not (found.findings or uncovered) and share >= CONCLUSIVE_SHARE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["bugs", "clean"])
    parser.add_argument("--bug", action="append", help="a scenario; default: all four")
    parser.add_argument("--seed", type=int, default=1, help="the first")
    parser.add_argument("--seeds", type=int, default=5, help="for each bug")
    parser.add_argument(
        "--checks",
        type=int,
        default=5,
        help="`cachelab run`s of each result, each on a lab of its own; 0 goes by explore's reruns",
    )
    parser.add_argument("--budget", default="30m", help="for `clean`")
    parser.add_argument("--runtime", default="process")
    parser.add_argument("--out", type=Path, default=default_out("explore-benchmark"))
    arguments = parser.parse_args()
    return int(not {"bugs": bugs, "clean": clean}[arguments.part](arguments))


if __name__ == "__main__":
    sys.exit(main())
