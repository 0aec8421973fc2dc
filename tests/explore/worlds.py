"""Searches with a function in place of the lab."""

from functools import cache
from pathlib import Path

from cachelab.explore.coverage import Coverage
from cachelab.explore.drawing import Drawer
from cachelab.explore.moves import find_moves
from cachelab.explore.outcome import Breach, Outcome
from cachelab.explore.pursuit import Pursuit
from cachelab.explore.schedule import Schedule, Step
from cachelab.explore.search import Search
from cachelab.spec.invariant import Invariant
from tests.labs import topology

WORKLOAD = {"rate": 400, "keys": 150, "zipf": 0, "mix": {"read": 65, "update": 35}}


@cache
def moves():
    return find_moves(topology())


def move(name):
    return next(it for it in moves() if str(it) == name)


def schedule(*names, length_ms=2500, workload=WORKLOAD, **fields):
    steps = [Step(move(it), move(it).variants[0], 200 + 300 * n) for n, it in enumerate(names)]
    return Schedule(tuple(steps), length_ms, workload, **fields)


def has(tried, *names):
    return set(names) <= set(map(str, tried.moves))


def breach(seen, cause=None, metric="stuck_keys", most=0):
    return Breach(Invariant(metric=metric, max=most), seen, cause)


def outcome(tried, *breaches, **fields):
    broken = {it.rule: it for it in breaches if it.seen}
    return Outcome(Path("run"), [True] * len(tried.steps), broken, **fields)


class World:
    """`behave(schedule, purpose)` gives each outcome. Time is up after `most_runs`."""

    def __init__(self, behave, *script, most_runs=1000):
        self.runs = []
        self._behave = behave
        coverage, scripted = Coverage(moves()), iter(script)
        draw = scripted.__next__ if script else Drawer(coverage, [], seed=1).draw
        pursuit = Pursuit(self._run, lambda: len(self.runs) < most_runs, reruns=5)
        self.search = Search(coverage, draw, pursuit, recover_ms=5000)

    def _run(self, tried, purpose):
        self.runs.append((purpose, tried))
        return self._behave(tried, purpose)

    def count(self, purpose):
        return sum(it == purpose for it, _ in self.runs)
