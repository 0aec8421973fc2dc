"""Caches that are not a Redis Cluster: plain servers, or one primary with replicas."""

from cachelab.lab.lab import Lab
from cachelab.lab.nodes import redis, sentinel
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.reconcile import enrol, reconcile
from cachelab.lab.state import LabState
from cachelab.lab.waiting import wait_for

_RESTART_TIMEOUT_S = 60


def form(lab: Lab, region: str) -> None:
    """Each server is told its role when it starts, so only sentinels and the spare are left.

    Started with the rest, sentinels would take a primary that is not up yet for a failed one.
    """
    plan = lab.state.plan
    if sentinels := plan.having("sentinel", region=region):
        enrol(lab, sentinels)
    if spares := {node.name for node in plan.having("cache", region=region) if node.spare}:
        with lab.store.change() as state:
            is_added = any(it.slots and it.slots.region == region for it in state.effects.values())
            state.enrolled = state.enrolled | spares if is_added else state.enrolled - spares
        reconcile(lab)


def is_primary(state: LabState, node: str) -> bool:
    """Whether a node answers, and takes writes."""
    if not state.topology.cache.replicas:
        return engine_of(state).version(state, node) is not None
    return redis.info(state, node, "replication").get("role") == "master"


def problem(state: LabState, region: str) -> str | None:
    """Why the cache is not whole, or None if it is."""
    if not state.topology.cache.replicas:
        return None
    primary = redis.primary_of(state, region)
    for node in state.plan.having("cache", region=region):
        info = redis.info(state, node.name, "replication")
        if node.name == primary and info.get("role") != "master":
            return f"{node.name} is not the primary that it should be"
        if node.name != primary and info.get("master_link_status") != "up":
            return f"{node.name} is not following its primary"
    for node in state.plan.having("sentinel", region=region):
        if redis.sentinel_choice(state, node.name) != primary:
            return f"{node.name} does not take {primary} for the primary"
        if not sentinel.sees_all_up(state, node.name):
            return f"{node.name} takes a node for down"
    return None


def restore_roles(lab: Lab, region: str) -> None:
    """Make the planned primary lead again. Entries are lost, so this is for resets."""
    nodes = lab.state.plan.having("cache", "sentinel", region=region)
    if lab.state.topology.cache.replicas and redis.primary_of(lab.state, region) != nodes[0].name:
        with lab.store.change() as state:
            state.cache_primaries[region] = nodes[0].name
            for node in nodes:
                state.discard_data(node.name)
            state.enrolled -= {node.name for node in nodes if node.role == "sentinel"}
        reconcile(lab)
        servers = [node.name for node in lab.state.cache_members(region)]
        wait_for(
            lambda: all(redis.version(lab.state, name) for name in servers),
            f"the cache in {region} to restart",
            _RESTART_TIMEOUT_S,
        )
        form(lab, region)


def promote(lab: Lab, replica: str) -> None:
    """Fail over as a managed service does: promote a replica, and move the one address to it."""
    with lab.store.locked():
        with lab.store.change() as state:
            state.cache_primaries[state.plan.nodes[replica].region] = replica
        redis.command(state, replica, "REPLICAOF", "NO", "ONE")
        reconcile(lab)
