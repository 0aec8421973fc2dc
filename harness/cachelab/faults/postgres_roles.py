"""Faults that change which Postgres server is the primary."""

import time

from cachelab.errors import InputError, LabError
from cachelab.faults.strike import Strike
from cachelab.lab.effects import Effects
from cachelab.lab.failover import fail_over
from cachelab.lab.nodes import postgres
from cachelab.lab.plan import Plan
from cachelab.lab.state import LabState
from cachelab.spec import faults
from cachelab.spec.suggest import suggestion


def check(plan: Plan, to: str | None, across_regions: bool) -> None:
    """Refuse a failover that this topology has no standby for."""
    names = [node.name for node in plan.having("db")]
    if len(plan.readers if across_regions else names) < 2:
        where = " in another region" if across_regions else ""
        raise InputError(f"a failover needs a Postgres standby{where}")
    if to and to not in (valid := [*names, *plan.readers]):
        raise InputError(f"there is no Postgres server or region {to!r}. {suggestion(to, valid)}")


def kill_and_fail_over(strike: Strike, to: str | None) -> None:
    """The heal brings the old primary back as a standby."""
    with strike.lab.store.locked():
        state = strike.state
        successor = choose_successor(state, _standbys(state, to))
        old = [state.primary]
        strike.begin(f"kill the Postgres primary {state.primary}", Effects(killed=old), old)
        promote_successor(strike, successor, fenced_ns=time.monotonic_ns())


def promote(strike: Strike, fault: faults.Promote) -> None:
    with strike.lab.store.locked():
        state = strike.state
        nodes, home = state.plan.nodes, state.primary_region
        remote = [name for name in _standbys(state, fault.to) if nodes[name].region != home]
        successor = choose_successor(state, remote)
        description = f"promote {successor} without fencing {state.primary}"
        strike.begin(description, Effects(split_brain=True), [successor, state.primary])
        promote_successor(strike, successor, fenced_ns=None)


def choose_successor(state: LabState, standbys: list[str]) -> str:
    """The nearest standby that answers."""
    if state.deposed:
        raise LabError("there are already two primaries: heal that first")
    nearest = sorted(standbys, key=lambda n: state.plan.nodes[n].region != state.primary_region)
    for name in nearest:
        if postgres.position(state, name) is not None:
            return name
    raise LabError("no fitting Postgres standby is up to be promoted")


def promote_successor(strike: Strike, successor: str, fenced_ns: int | None) -> None:
    """Promote, repoint the rest, and confirm that the role changed."""
    fail_over(strike.lab, successor, fenced_ns)
    role = "select pg_is_in_recovery()"
    if strike.confirm(lambda: postgres.ask(strike.state, successor, role) == [(False,)]):
        strike.note(f"{successor} promoted, and the others repointed")


def _standbys(state: LabState, to: str | None) -> list[str]:
    return [name for name in state.upstreams if to in (None, name, state.plan.nodes[name].region)]
