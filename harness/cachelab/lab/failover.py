"""Postgres failover, in steps that faults compose: fence, promote, repoint, rejoin."""

import time

from cachelab.history.manifest import Failover
from cachelab.lab.lab import Lab
from cachelab.lab.nodes import postgres
from cachelab.lab.reconcile import reconcile
from cachelab.lab.state import LabState, Succession
from cachelab.lab.waiting import wait_for

_PROMOTION_TIMEOUT_S = 30


def fail_over(lab: Lab, successor: str, fenced_ns: int | None) -> None:
    """Promote a standby. Unfenced, the old primary keeps its own region until `end_split_brain`."""
    with lab.store.locked():
        with lab.store.change() as state:
            state.succession = Succession(successor, fenced_ns)
            for node in _followers(state):
                state.upstreams[node] = None
        finish_failover(lab)


def finish_failover(lab: Lab) -> None:
    """Carry out the recorded succession, also for a command that died halfway through it."""
    reconcile(lab)
    state = lab.state
    assert state.succession
    successor, fenced_ns = state.succession
    fork = _promote(state, successor)
    failover = Failover(
        old_primary=state.primary,
        new_primary=successor,
        promoted_ns=time.monotonic_ns(),
        fork_lsn=fork,
        fenced_ns=fenced_ns,
    )
    followers = [node for node in _followers(state) if node != successor]
    diverged = [node for node in followers if _may_be_past(state, node, fork)]
    with lab.store.change() as state:
        for region in _moving_regions(state):
            _repoint(state, region, successor, diverged)
        state.upstreams |= dict.fromkeys(followers, successor)
        del state.upstreams[successor]
        if fenced_ns is None:
            state.deposed = state.primary
        else:
            state.upstreams[state.primary] = successor
            diverged.append(state.primary)
        for node in diverged:
            state.discard_data(node)
        state.primary, state.succession, state.applied_sql = successor, None, []
        state.failovers.append(failover)
    reconcile(lab)
    _stamp_failover(lab, "repointed_ns")


def end_split_brain(lab: Lab) -> None:
    """Fence the deposed primary, and rebuild its region's servers as standbys."""
    with lab.store.change() as state:
        assert state.deposed
        region = state.plan.nodes[state.deposed].region
        for node in state.plan.having("db", region=region):
            state.upstreams[node.name] = state.primary
            state.discard_data(node.name)
        state.writers[region] = state.primary
        state.deposed = None
    reconcile(lab)
    _stamp_failover(lab, "fenced_ns")


def _stamp_failover(lab: Lab, field: str) -> None:
    with lab.store.change() as state:
        state.failovers[-1] = state.failovers[-1].model_copy(update={field: time.monotonic_ns()})


def _moving_regions(state: LabState) -> list[str]:
    assert state.succession
    stays = state.primary_region if state.succession.fenced_ns is None else None
    return [region for region in state.topology.regions if region != stays]


def _followers(state: LabState) -> list[str]:
    moving = _moving_regions(state)
    return [node for node in state.upstreams if state.plan.nodes[node].region in moving]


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
    state.writers[region] = successor
    local = [node.name for node in state.plan.having("db", region=region)]
    if successor in local:
        state.readers[region] = successor
    elif state.readers[region] == state.primary:
        state.readers[region] = min(local, key=lambda n: (n == state.primary, n in diverged))
