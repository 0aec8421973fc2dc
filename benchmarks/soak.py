"""Seeded random faults and heals on one lab, under load, with no reset in between.

Each round is a run with a few faults, some overlapping, and ends with the sweep. So a stuck key
cannot hide behind a later fault that flushes the cache.
"""

import argparse
import random
import sys
from pathlib import Path

from rich.console import Console

from cachelab.lab import health, lifecycle
from cachelab.lab.links import desired_proxies
from cachelab.lab.nodes.toxiproxy import Toxiproxy
from cachelab.runner.experiment import Options, build_experiment
from cachelab.runner.run import run_experiment
from cachelab.runner.session import default_out
from cachelab.spec.document import Document
from cachelab.spec.faults import CATALOGUE
from cachelab.spec.loading import load_topology
from cachelab.spec.shipped import find

FAULTS_PER_ROUND = 4
SETTINGS = (
    "workload.rate=600",
    "workload.keys=300",
    "workload.mix={read: 88, update: 10, delete: 2}",
)
ROLES = [
    "db-primary",
    "db-replica",
    "cache-primary",
    "cache-replica",
    "gutter",
    "app",
    "invalidator",
]
MUST_BE_ZERO = ("stuck_keys", "phantom_reads", "wrong_finals")


def draw(rng: random.Random, kind: str) -> dict:
    region = rng.choice(["virginia", "frankfurt"])
    role = rng.choice(ROLES)
    node = {"role": role} if role == "db-primary" else {"role": role, "region": region}
    links = rng.choice(
        [{}, {"link": f"{region}-*.db-*"}, {"role": "cache-primary", "region": region}]
    )
    mode = {"mode": rng.choice(["stall", "drop", "refuse"])}
    one_way = {"direction": rng.choice(["in", "out"])}
    return {
        "partition": rng.choice([links, node, one_way]) | mode,
        "flap": links | mode | {"down": "300ms", "up": "200ms"},
        "latency": links | {"add": "150ms", "jitter": "50ms"},
        "bandwidth": links,
        "reset": links,
        "kill": node,
        "pause": node,
        "restart": node | {"data": rng.choice(["warm", "empty"])},
        "rolling-restart": {"role": rng.choice(["cache", "gutter", "app", "db", "invalidator"])},
        "kill-primary": rng.choice(
            [{"region": region}, {"tier": "db"}, {"tier": "db", "to": region}]
        ),
        "capacity": rng.choice([{}, {"connections": 10}]),
        "sql": {"sql": rng.choice(["truncate links", "update links set url = url || '!'"])},
        "promote": {},
        "replica-lag": {},
        "slow-standby": {},
        "drop-slot": {},
        "redeliver": {"window": "500ms"},
    }.get(kind, {"region": region}) | {"do": kind}


def draw_round(rng: random.Random, deck: list[str]) -> dict:
    faults = []
    for index in range(FAULTS_PER_ROUND):
        if not deck:  # dealt like cards, so that every kind comes up
            deck.extend(
                rng.sample([it for it in CATALOGUE if it != "drop-events"], len(CATALOGUE) - 1)
            )
        fault = draw(rng, deck.pop()) | {"at": f"{300 + 1200 * index}ms"}
        if CATALOGUE[fault["do"]].lasting:
            fault["for"] = f"{rng.choice([600, 1000, 1800, 2600])}ms"
        faults.append(fault)
    return {"duration": f"{1200 * FAULTS_PER_ROUND + 1800}ms", "faults": faults}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=100, help="faults that must bite")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runtime", default="process")
    parser.add_argument("--out", type=Path, default=default_out("soak"))
    arguments = parser.parse_args()
    rng, deck = random.Random(arguments.seed), []
    topology = load_topology(find("topologies", "two-region"), [])
    lab = lifecycle.up(None, topology, arguments.runtime, lambda _: None)
    bitten = drawn = failures = 0
    try:
        while bitten < arguments.cycles and drawn < 2 * arguments.cycles:
            scenario = draw_round(rng, deck)
            drawn += FAULTS_PER_ROUND
            name = f"round-{drawn // FAULTS_PER_ROUND}"
            options = Options(sets=SETTINGS, seed=rng.randrange(2**32))
            document = Document(scenario, name)
            experiment = build_experiment(name, document, options, ["load"], lab_topology=topology)
            report = run_experiment(lab, experiment, arguments.out / name, Console(quiet=True))
            bitten += sum(fault.confirmed_ns is not None for fault in report.faults)
            wrong = [
                f"{it} = {report.metrics[it]}" for it in MUST_BE_ZERO if report.metrics[it] != 0
            ]
            wrong += health.problems(lab.state)
            failures += bool(wrong)
            kinds = ", ".join(fault["do"] for fault in scenario["faults"])
            print(
                f"{name}: {'FAILED' if wrong else 'ok'} ({kinds})",
                *wrong,
                *report.doubts,
                sep="\n  ",
                flush=True,
            )
        clean = desired_proxies(lab.state.model_copy(update={"effects": {}}))
        left = [
            name
            for name, it in Toxiproxy(lab.state).proxies().items()
            if it.toxics != clean[name].toxics
        ]
    finally:
        lifecycle.down(lab)
    print(
        f"{bitten} of {drawn} faults bit; {failures} rounds failed; {len(left)} links kept a toxic"
    )
    return int(bool(failures or left or bitten < arguments.cycles))


if __name__ == "__main__":
    sys.exit(main())
