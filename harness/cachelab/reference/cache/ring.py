"""Routing over independent servers, by a consistent-hash ring or by modulo."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from hashlib import blake2b

from cachelab.reference.cache.node import Node, Reply
from cachelab.reference.cache.router import Request
from cachelab.reference.cache.slots import ALL_SLOTS, SLOT_COUNT, key_slot

Placement = Callable[[Sequence[int]], list[int]]
"""From the members, each known by its place in the list, to the member that owns each slot."""
_RING_SIZE = 2**32


def ring(virtual_nodes: int) -> Placement:
    """Slots lie evenly round the ring, and each belongs to the next virtual node."""

    def place(members: Sequence[int]) -> list[int]:
        points = sorted(
            (int.from_bytes(blake2b(b"%d-%d" % (member, number), digest_size=4).digest()), member)
            for member in members
            for number in range(virtual_nodes)
        )
        positions = [position for position, _ in points]
        slots = range(0, _RING_SIZE, _RING_SIZE // SLOT_COUNT)
        return [points[bisect_left(positions, slot) % len(points)][1] for slot in slots]

    return place


def modulo(members: Sequence[int]) -> list[int]:
    return [members[slot % len(members)] for slot in range(SLOT_COUNT)]


class ServerList:
    """The servers know nothing of each other: every client works out the same owner."""

    def __init__(
        self, nodes: Sequence[Node], place: Placement = modulo, optional: Collection[Node] = ()
    ) -> None:
        """An optional node is a member only while it is connected."""
        self._listed = nodes
        self._place = place
        self._optional = [node for node in nodes if node in optional]
        self._redraw()
        for node in self._optional:
            node.watchers.append(self._redraw)

    async def run(self, requests: Sequence[Request]) -> list[Reply]:
        owners = self._owners
        sent = [owners[key_slot(key)].send(command) for key, command in requests]
        return [await reply for reply in sent]

    async def serving(self) -> bool:
        tried = all(node.tried.is_set() for node in self._listed)
        return tried and all(node.connected for node in self.nodes)

    def reach(self) -> dict[Node, frozenset[int]]:
        """Every slot that a node may come to own, whichever optional nodes are members."""
        if len(self._optional) > 1:
            return dict.fromkeys(self._listed, ALL_SLOTS)
        reach = defaultdict(list)
        for absent in ([], *([node] for node in self._optional)):
            for slot, owner in enumerate(self._owners_without(absent)):
                reach[owner].append(slot)
        return {node: frozenset(slots) for node, slots in reach.items()}

    def _redraw(self) -> None:
        self._owners = self._owners_without([it for it in self._optional if not it.connected])
        self.nodes = list(dict.fromkeys(self._owners))

    def _owners_without(self, absent: Collection[Node]) -> list[Node]:
        members = [index for index, node in enumerate(self._listed) if node not in absent]
        return [self._listed[index] for index in self._place(members or [0])]
