"""Faults that change which Postgres server is the primary."""

import time

from cachelab.errors import InputError, LabError
from cachelab.faults.strike import Strike
from cachelab.lab.effects import Effects
from cachelab.lab.failover import fail_over
from cachelab.lab.nodes import postgres
from cachelab.lab.plan import Plan
from cachelab.lab.state import LabState, Shard
from cachelab.spec import faults
from cachelab.spec.suggest import suggestion


def check(plan: Plan, fault: faults.KillPrimary | faults.Promote) -> None:
    """Refuse a failover that this topology has no standby for."""
    names, across_regions = [n.name for n in plan.having("db")], isinstance(fault, faults.Promote)
    if len(plan.regions if across_regions else plan.having("db", db_shard=1)) < 2:
        where = " in another region" if across_regions else ""
        raise InputError(f"a failover needs a Postgres standby{where}")
    if (to := fault.to) and to not in (valid := [*names, *plan.regions]):
        raise InputError(f"there is no Postgres server or region {to!r}. {suggestion(to, valid)}")
    if to in names and fault.shard not in (None, plan.nodes[to].db_shard):
        raise InputError(f"{to} is not of shard {fault.shard}")


def kill_and_fail_over(strike: Strike, fault: faults.KillPrimary) -> None:
    """The heal brings the old primary back as a standby."""
    with strike.reaching(_aim(strike.state, fault)[1], enough=any) as state:
        shard, standbys = _aim(state, fault)
        successor = choose_successor(state, shard, standbys)
        old = [shard.primary]
        strike.begin(f"kill the Postgres primary {shard.primary}", Effects(killed=old), old)
        promote_successor(strike, successor, fenced_ns=time.monotonic_ns())


def promote(strike: Strike, fault: faults.Promote) -> None:
    with strike.reaching(_aim(strike.state, fault)[1], enough=any) as state:
        shard, standbys = _aim(state, fault)
        successor = choose_successor(state, shard, standbys)
        description = f"promote {successor} without fencing {shard.primary}"
        strike.begin(description, Effects(split_shard=shard.number), [successor, shard.primary])
        promote_successor(strike, successor, fenced_ns=None)


def choose_successor(state: LabState, shard: Shard, standbys: list[str]) -> str:
    """The nearest standby that answers."""
    if shard.deposed:
        raise LabError("there are already two primaries: heal that first")
    nearest = sorted(standbys, key=lambda n: state.plan.nodes[n].region != state.region_of(shard))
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


def _aim(state: LabState, fault: faults.KillPrimary | faults.Promote) -> tuple[Shard, list[str]]:
    """The shard that a fault means, and those of its standbys that it may promote."""
    nodes, to = state.plan.nodes, fault.to
    shard = state.shard_of(to) if to in nodes else state.shard(fault.shard)
    standbys = [name for name in shard.upstreams if to in (None, name, nodes[name].region)]
    if isinstance(fault, faults.Promote):
        standbys = [name for name in standbys if nodes[name].region != state.region_of(shard)]
    return shard, standbys
