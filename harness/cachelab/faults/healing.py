"""Healing: remove a fault's effects from the state, and let the lab follow."""

import time
from collections.abc import Collection

from cachelab.faults.server_errors import as_lab_errors
from cachelab.faults.strike import amend, note
from cachelab.lab import failover, health
from cachelab.lab.caches import cluster
from cachelab.lab.caches.layout import layout_of
from cachelab.lab.effects import Effects
from cachelab.lab.lab import Lab
from cachelab.lab.reconcile import reconcile
from cachelab.lab.waiting import poll

_RETURN_WAIT_S = 15
_LIVENESS_CHECK_S = 0.5  # seldom, since it takes the lab's lock and, on Docker, an engine call


@as_lab_errors()
def heal(lab: Lab, fault_ids: Collection[str]) -> None:
    """Other faults, and the baseline latency, stay as they are."""
    with lab.store.locked():
        with lab.store.change() as state:
            healed = {it: state.effects.pop(it) for it in fault_ids if it in state.effects}
            for effects in healed.values():
                for number, sql in effects.sql.items():
                    state.shard(number).undo_sql.append(sql.undo)
        held_split = {effects.split_shard for effects in state.effects.values()}
        for number in state.plan.db_shards:
            if state.shard(number).succession:
                failover.finish_failover(lab, number)
            # Before any link is restored, so that nothing reaches the deposed primary through it.
            if lab.state.shard(number).deposed and number not in held_split:
                failover.end_split_brain(lab, number)
        reconcile(lab)
    for fault_id, effects in healed.items():
        _await_return(lab, fault_id, effects)
        amend(lab, fault_id, end_ns=time.monotonic_ns())


@as_lab_errors()
def heal_all(lab: Lab) -> None:
    """Heal every fault, start any node that has died, and wait until the lab is whole."""
    with lab.store.locked():
        dead = lab.died_unasked()
        with lab.store.change() as state:
            state.to_restart.update(dead)
    heal(lab, list(state.effects))
    health.wait_until_whole(lab)


def await_nodes(lab: Lab, nodes: Collection[str]) -> bool:
    """Whether nodes are working again. Gives up early if another fault may be in their way."""

    def are_back() -> bool:
        return not any(health.node_problem(lab.state, node) for node in nodes)

    def is_obstructed() -> bool:
        return any(e.killed or e.paused or e.links for e in lab.state.effects.values())

    def is_decided() -> object:
        return poll(lambda: are_back() or is_obstructed(), _LIVENESS_CHECK_S) or lab.died_unasked()

    poll(is_decided, _RETURN_WAIT_S)
    return are_back()


def _await_return(lab: Lab, fault_id: str, effects: Effects) -> None:
    if effects.killed and await_nodes(lab, effects.killed):
        names = effects.killed[0] if len(effects.killed) == 1 else f"{len(effects.killed)} nodes"
        note(lab, fault_id, f"{names} back up")
    # While the cluster has other trouble, the slots go home with the last heal.
    if effects.slots:
        with lab.store.locked():
            if not cluster.is_disturbed(lab.state, effects.slots.region):
                layout_of(lab.state).form(lab, effects.slots.region)
