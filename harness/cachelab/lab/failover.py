"""Postgres failover, in steps that faults compose: fence, promote, repoint, rejoin."""

import time

from cachelab.history.manifest import Failover
from cachelab.lab.lab import Lab
from cachelab.lab.nodes import postgres
from cachelab.lab.reconcile import reconcile
from cachelab.lab.state import LabState, Shard, Succession
from cachelab.lab.waiting import wait_for

_PROMOTION_TIMEOUT_S = 30


def fail_over(lab: Lab, successor: str, fenced_ns: int | None) -> None:
    """Promote a standby. Unfenced, the old primary keeps its own region until `end_split_brain`."""
    with lab.store.locked():
        with lab.store.change() as state:
            shard = state.shard_of(successor)
            shard.succession = Succession(successor, fenced_ns)
            for node in _followers(state, shard):
                shard.upstreams[node] = None
        finish_failover(lab, shard.number)


def finish_failover(lab: Lab, number: int) -> None:
    """Carry out a shard's recorded succession, also for a command that died halfway through it."""
    reconcile(lab)
    state = lab.state
    shard = state.shard(number)
    assert shard.succession
    successor, fenced_ns = shard.succession
    fork = _promote(state, successor)
    failover = Failover(
        shard=number,
        old_primary=shard.primary,
        new_primary=successor,
        promoted_ns=time.monotonic_ns(),
        fork_lsn=fork,
        fenced_ns=fenced_ns,
    )
    followers = [node for node in _followers(state, shard) if node != successor]
    diverged = [node for node in followers if _may_be_past(state, node, fork)]
    with lab.store.change() as state:
        shard = state.shard(number)
        for region in _moving_regions(state, shard):
            _repoint(state, region, successor, diverged)
        shard.upstreams |= dict.fromkeys(followers, successor)
        del shard.upstreams[successor]
        if fenced_ns is None:
            shard.deposed = shard.primary
        else:
            shard.upstreams[shard.primary] = successor
            diverged.append(shard.primary)
        for node in diverged:
            state.discard_data(node)
        shard.primary, shard.succession, shard.applied_sql = successor, None, []
        state.failovers.append(failover)
    reconcile(lab)
    _stamp_failover(lab, number, "repointed_ns")


def end_split_brain(lab: Lab, number: int) -> None:
    """Fence a shard's deposed primary, and rebuild its region's servers as standbys."""
    with lab.store.change() as state:
        shard = state.shard(number)
        assert shard.deposed
        region = state.plan.nodes[shard.deposed].region
        for node in state.plan.having("db", region=region, db_shard=number):
            shard.upstreams[node.name] = shard.primary
            state.discard_data(node.name)
        shard.writers[region] = shard.primary
        shard.deposed = None
    reconcile(lab)
    _stamp_failover(lab, number, "fenced_ns")


def _stamp_failover(lab: Lab, number: int, field: str) -> None:
    with lab.store.change() as state:
        failovers = state.failovers
        last = max(index for index, it in enumerate(failovers) if it.shard == number)
        failovers[last] = failovers[last].model_copy(update={field: time.monotonic_ns()})


def _moving_regions(state: LabState, shard: Shard) -> list[str]:
    assert shard.succession
    stays = state.region_of(shard) if shard.succession.fenced_ns is None else None
    return [region for region in state.topology.regions if region != stays]


def _followers(state: LabState, shard: Shard) -> list[str]:
    moving = _moving_regions(state, shard)
    return [node for node in shard.upstreams if state.plan.nodes[node].region in moving]


def _promote(state: LabState, node: str) -> int:
    """Returns the log position at which the new timeline forks."""
    request = "select pg_promote(wait => false) where pg_is_in_recovery()"
    promoted = "select pg_last_wal_replay_lsn() - '0/0'::pg_lsn where not pg_is_in_recovery()"
    what = f"{node} to be promoted"
    wait_for(lambda: postgres.ask(state, node, request) is not None, what, _PROMOTION_TIMEOUT_S)
    rows = wait_for(lambda: postgres.ask(state, node, promoted), what, _PROMOTION_TIMEOUT_S)
    return int(rows[0][0] or 0)


def _may_be_past(state: LabState, node: str, fork: int) -> bool:
    """A standby that has log beyond the fork can never follow the new timeline."""
    furthest = "select greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) - '0/0'"
    rows = postgres.ask(state, node, furthest)
    return not rows or rows[0][0] > fork


def _repoint(state: LabState, region: str, successor: str, diverged: list[str]) -> None:
    """A region's reads move only at a promotion, since any other move could go back in time."""
    shard = state.shard_of(successor)
    shard.writers[region] = successor
    local = [node.name for node in state.plan.having("db", region=region, db_shard=shard.number)]
    if successor in local:
        shard.readers[region] = successor
    elif shard.readers[region] == shard.primary:
        shard.readers[region] = min(local, key=lambda n: (n == shard.primary, n in diverged))
