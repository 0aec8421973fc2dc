"""A region's Redis Cluster: who is in it, who leads each shard, and which slots each has."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from redis import ResponseError

from cachelab.lab.caches import slots
from cachelab.lab.lab import Lab
from cachelab.lab.links import streams_hit
from cachelab.lab.nodes import redis
from cachelab.lab.reconcile import enrol, reconcile
from cachelab.lab.state import LabState
from cachelab.lab.waiting import wait_for

_TIMEOUT_S = 30


class Member(NamedTuple):
    """A line of CLUSTER NODES."""

    id: str
    flags: list[str]
    primary_id: str
    slots: list[range]


def view(state: LabState, node: str) -> list[Member]:
    """The cluster as one node sees it, that node first. Empty if it does not answer."""
    lines = (
        line.split() for line in (redis.ask(state, node, "CLUSTER", "NODES") or "").splitlines()
    )
    found = [
        Member(fields[0], fields[2].split(","), fields[3], slots.parse_ranges(fields[8:]))
        for fields in lines
    ]
    return sorted(found, key=lambda member: "myself" not in member.flags)


def is_primary(state: LabState, node: str) -> bool:
    """Whether a node answers, and takes itself for a primary."""
    return any(me.slots for me in view(state, node)[:1])


def _leaders(state: LabState, region: str) -> dict[int, str]:
    """For each shard with one, the node that answers and holds its slots."""
    return {n.shard or 0: n.name for n in state.cache_members(region) if is_primary(state, n.name)}


def is_disturbed(state: LabState, region: str) -> bool:
    """Whether an active fault has any of the cluster's nodes or links, even one that has left."""
    names = {node.name for node in state.plan.having("cache", region=region)}
    links = [link for link in state.plan.links.values() if link.target in names]
    return any(
        names & {*effects.killed, *effects.paused, *effects.settings}
        or any(streams_hit(state, link, it.scope) for it in effects.links for link in links)
        for effects in state.effects.values()
    )


def slots_are_placed(state: LabState, region: str) -> bool:
    """Whether each slot is with the shard that the state calls for."""
    actual = _actual_owners(state, region)
    shards = {slot: state.plan.nodes[name].shard for slot, name in actual.items()}
    return shards == dict(enumerate(slots.desired_owners(state, region)))


def problem(state: LabState, region: str) -> str | None:
    """Why the cluster is not whole, or None if it is."""
    nodes = state.cache_members(region)
    layouts = set()
    for node in nodes:
        seen = view(state, node.name)
        troubled = any({"fail", "fail?", "handshake"} & set(member.flags) for member in seen)
        if len(seen) != len(nodes) or troubled:
            return f"{node.name} does not see all of its cluster"
        if "cluster_state:ok" not in (redis.ask(state, node.name, "CLUSTER", "INFO") or ""):
            return f"{node.name} is not serving"
        link = redis.info(state, node.name, "replication").get("master_link_status")
        if "slave" in seen[0].flags and link != "up":
            return f"{node.name} is not following its primary"
        layouts.add(frozenset((m.id, m.primary_id, *m.slots) for m in seen))
    return None if len(layouts) == 1 else f"the cache nodes in {region} disagree about their roles"


def _adopt_orphans(state: LabState, region: str) -> None:
    """Give any slot that no primary claims to its planned shard.

    Gossip that crosses a handover can leave each side sure that the other has the slot, for good.
    """
    views = [view(state, node.name) for node in state.cache_members(region)]
    if not all(views) or any({"fail", "fail?"} & set(it.flags) for seen in views for it in seen):
        return  # a silent primary still has its slots
    leaders, owners = _leaders(state, region), slots.desired_owners(state, region)
    for slot in set(range(slots.SLOTS)) - _actual_owners(state, region).keys():
        heir = leaders.get(owners[slot]) or min(leaders.values())
        redis.command(state, heir, "CLUSTER", "SETSLOT", slot, "NODE", view(state, heir)[0].id)
        redis.command(state, heir, "CLUSTER", "BUMPEPOCH")


def await_agreement(state: LabState, region: str) -> None:
    """Until the cluster is whole. Hold the lab's lock."""

    def agrees() -> bool:
        if found := problem(state, region):
            _adopt_orphans(state, region)
        return not found

    wait_for(agrees, f"the cache nodes in {region} to agree", _TIMEOUT_S)


def form(lab: Lab, region: str) -> int:
    """Bring membership and slots to what the state calls for. Returns how many slots moved.

    Every member must be able to answer. Hold the lab's lock if slots may move, since a fault in
    mid-move would strand keys.
    """
    owners = slots.desired_owners(lab.state, region)
    planned = lab.state.plan.having("cache", region=region)
    needed = {node.name for node in planned if node.shard in set(owners)}
    if not needed <= lab.state.enrolled:
        enrol(lab, [node for node in planned if node.name in needed])
    ids = _introduce(lab.state, region)
    leaders = _lead_each_shard(lab.state, region, ids)
    moved = _place_slots(lab, region, [leaders[shard] for shard in owners], ids)
    if surplus := ids.keys() - needed:
        with lab.store.change() as state:
            state.enrolled -= surplus
            for node in surplus:
                state.discard_data(node)
        reconcile(lab)
        _introduce(lab.state, region)
    return moved


def restore_roles(lab: Lab, region: str) -> None:
    """Make the planned primaries lead again. Entries may be lost, so this is for resets."""
    state = lab.state
    leaders = _leaders(state, region).values()
    for node in state.cache_members(region)[: state.topology.cache.primaries]:
        if node.name not in leaders:
            redis.command(state, node.name, "CLUSTER", "FAILOVER", "TAKEOVER")
            # One at a time, so that each takes an epoch above the last.
            wait_for(lambda: not problem(state, region), f"{node.name} to lead again", _TIMEOUT_S)


def _introduce(state: LabState, region: str) -> dict[str, str]:
    """Have every member know the others, and no one else. Returns their ids."""
    names = [node.name for node in state.cache_members(region)]
    views = {
        name: wait_for(lambda: view(state, name), f"{name} to start", _TIMEOUT_S)  # noqa: B023
        for name in names
    }
    ids = {name: seen[0].id for name, seen in views.items()}
    is_new_cluster = all(len(seen) == 1 for seen in views.values())
    for number, name in enumerate(names if is_new_cluster else [], start=1):
        with suppress(ResponseError):  # an earlier attempt has set it
            redis.command(state, name, "CLUSTER", "SET-CONFIG-EPOCH", number)
    for position, (name, seen) in enumerate(views.items()):
        known = {member.id for member in seen if "handshake" not in member.flags}
        with redis.connect(state, name) as client:
            for stranger in known - set(ids.values()):
                client.execute_command("CLUSTER", "FORGET", stranger)
            for other in names[:position]:
                if ids[other] not in known:
                    host, port = state.lab_address(f"{other}.client")
                    bus_port = state.ports[f"{other}.bus"]
                    client.execute_command("CLUSTER", "MEET", host, port, bus_port)

    def all_have_met() -> bool:
        return all({m.id for m in view(state, name)} >= set(ids.values()) for name in names)

    wait_for(all_have_met, f"the cache nodes in {region} to meet", _TIMEOUT_S)
    return ids


def _lead_each_shard(state: LabState, region: str, ids: dict[str, str]) -> dict[int, str]:
    """Make new nodes follow their shard's primary. Returns each shard's primary."""
    shards: dict[int, list[str]] = defaultdict(list)
    for node in state.cache_members(region):
        shards[node.shard or 0].append(node.name)
    leaders = {shard: names[0] for shard, names in shards.items()} | _leaders(state, region)
    for shard, names in shards.items():
        for name in names:
            me = view(state, name)[0]
            if name != leaders[shard] and "master" in me.flags and not me.slots:
                redis.command(state, name, "CLUSTER", "REPLICATE", ids[leaders[shard]])
    return leaders


def _actual_owners(state: LabState, region: str) -> dict[int, str]:
    return {
        slot: name
        for name in _leaders(state, region).values()
        for owned in view(state, name)[0].slots
        for slot in owned
    }


def _place_slots(lab: Lab, region: str, wanted: list[str], ids: dict[str, str]) -> int:
    state = lab.state
    actual = _actual_owners(state, region)
    moves: dict[tuple[str | None, str], list[int]] = defaultdict(list)
    for slot, name in enumerate(wanted):
        if actual.get(slot) != name:
            moves[actual.get(slot), name].append(slot)
    for (source, target), moving in moves.items():
        if source is None:
            redis.command(state, target, "CLUSTER", "ADDSLOTSRANGE", *slots.bounds(moving))
            continue
        await_agreement(state, region)
        slots.migrate(state, moving, source, target, ids)
    if not (moved := sum(len(moving) for (source, _), moving in moves.items() if source)):
        return 0
    await_agreement(state, region)
    return moved + _place_slots(lab, region, wanted, ids)  # gossip may have undone a handover
