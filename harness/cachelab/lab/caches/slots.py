"""Redis Cluster's slots: who should own each, and moving them with their keys."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from redis import Redis

from cachelab.lab.effects import SlotChange
from cachelab.lab.nodes import redis
from cachelab.lab.state import LabState

SLOTS = 16384
_SLOTS_PER_BATCH = 512
_KEYS_PER_MIGRATION = 1000
_MIGRATION_TIMEOUT_MS = 5000


def desired_owners(state: LabState, region: str) -> list[int]:
    """The shard of each slot, given the active faults."""
    shards = state.topology.cache.primaries
    owners = [slot * shards // SLOTS for slot in range(SLOTS)]
    for effects in state.effects.values():
        if effects.slots and effects.slots.region == region:
            _change(owners, effects.slots, spare=shards)
    return owners


def _change(owners: list[int], change: SlotChange, spare: int) -> None:
    shards = sorted(set(owners))
    held = {shard: [slot for slot, s in enumerate(owners) if s == shard] for shard in shards}
    if change.action == "remove":
        *staying, leaving = shards
        for index, slot in enumerate(held[leaving] if staying else []):
            owners[slot] = staying[index * len(staying) // len(held[leaving])]
        return
    adding = change.action == "add"
    share = 1 / (len(shards) + 1) if adding else change.share
    for shard, following in zip(shards, shards[1:] + shards[:1], strict=True):
        for slot in held[shard][: round(len(held[shard]) * share)]:
            owners[slot] = spare if adding else following


def parse_ranges(fields: list[str]) -> list[range]:
    """The slot fields of CLUSTER NODES. Those in brackets are on the move."""
    ends = (field.split("-") for field in fields if not field.startswith("["))
    return [range(int(pair[0]), int(pair[-1]) + 1) for pair in ends]


def bounds(slots: list[int]) -> list[int]:
    """The first and last of each unbroken run."""
    runs = (list(run) for _, run in groupby(enumerate(slots), lambda pair: pair[1] - pair[0]))
    return [end for run in runs for end in (run[0][1], run[-1][1])]


def migrate(
    state: LabState, slots: list[int], source: str, target: str, ids: dict[str, str]
) -> None:
    """Move slots live, in the order that the cluster specification gives."""
    host, port = state.lab_address(f"{target}.client")
    move = ("MIGRATE", host, port, "", 0, _MIGRATION_TIMEOUT_MS, "REPLACE", "AUTH", state.password)
    with redis.connect(state, source) as giver, redis.connect(state, target) as taker:
        for first in range(0, len(slots), _SLOTS_PER_BATCH):
            batch = slots[first : first + _SLOTS_PER_BATCH]
            _set_slots(taker, batch, "IMPORTING", ids[source])
            _set_slots(giver, batch, "MIGRATING", ids[target])
            listing = [("CLUSTER", "GETKEYSINSLOT", slot, _KEYS_PER_MIGRATION) for slot in batch]
            while occupied := [keys for keys in _pipeline(giver, listing) if keys]:
                _pipeline(giver, ((*move, "KEYS", *keys) for keys in occupied))
            _set_slots(taker, batch, "NODE", ids[target])
            _set_slots(giver, batch, "NODE", ids[target])


def _set_slots(client: Redis, slots: list[int], action: str, node_id: str) -> None:
    _pipeline(client, (("CLUSTER", "SETSLOT", slot, action, node_id) for slot in slots))


def _pipeline(client: Redis, commands: Iterable[tuple[object, ...]]) -> list[list[str]]:
    pipeline: Any = client.pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command)
    return list(pipeline.execute())
