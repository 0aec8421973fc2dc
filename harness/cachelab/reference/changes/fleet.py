"""Delivery to each node by itself: a follower for each, as nodes and slots come and go."""

from collections.abc import Collection, Mapping

from cachelab.reference.cache.cluster import Cluster
from cachelab.reference.cache.node import CacheError, Command, Node, checked
from cachelab.reference.cache.slots import ALL_SLOTS, parse_claim
from cachelab.reference.changes.eviction import Delivery
from cachelab.reference.changes.follower import Follower
from cachelab.reference.changes.journal import Journal
from cachelab.reference.process import spawn


class Fleet:
    """For nodes whose slots are known from the start."""

    def __init__(
        self,
        fixed: Mapping[Node, frozenset[int]],
        delivery: Delivery,
        spares: Collection[Node] = (),
    ) -> None:
        """A spare is waited for only while it is there."""
        self._fixed = fixed
        self._delivery = delivery
        self._spares = spares
        self._journal: Journal | None = None
        self._followers: dict[Node, Follower] = {}

    def follow(self, journal: Journal, is_new_stream: bool) -> None:
        for follower in self._followers.values():
            follower.stop()
        self._journal = journal
        self._followers = {
            node: Follower(node, slots, journal, self._delivery, self)
            for node, slots in self._fixed.items()
        }
        journal.on_append = self._wake

    def done(self) -> int | None:
        positions = [
            follower.done or 0
            for node, follower in self._followers.items()
            if node.connected or node not in self._spares
        ]
        return min(positions, default=0) or None

    def failed(self) -> None:
        """No other node takes its place."""

    def forward(self, command: Command, redirect: CacheError) -> None:
        raise redirect

    async def flushed(self, node: Node, slots: frozenset[int]) -> None:
        """No key moves between nodes."""

    def _wake(self) -> None:
        for follower in self._followers.values():
            follower.wake.set()


class ClusterFleet(Fleet):
    """For a Redis Cluster's primaries too."""

    def __init__(
        self, fixed: Mapping[Node, frozenset[int]], delivery: Delivery, cluster: Cluster
    ) -> None:
        super().__init__(fixed, delivery)
        self._cluster = cluster
        self._shards: dict[Node, frozenset[int]] = {}
        self._escaped: dict[Node, frozenset[int]] = {}
        """For each flushed node, the slots that it was handing over at the time."""
        cluster.on_change = self._reconcile

    def follow(self, journal: Journal, is_new_stream: bool) -> None:
        super().follow(journal, is_new_stream)
        self._shards = {}
        self._reconcile()

    def done(self) -> int | None:
        return super().done() if self._cluster.covered else None

    def failed(self) -> None:
        self._cluster.doubt()

    def forward(self, command: Command, redirect: CacheError) -> None:
        # Neither awaited nor checked: the new owner repeats the delete when it gets the slot.
        async def attempt() -> None:
            await self._cluster.follow(command, redirect)

        spawn(attempt())

    async def flushed(self, node: Node, slots: frozenset[int]) -> None:
        if node in self._fixed:
            return
        claim = parse_claim(checked(await node.send(("CLUSTER", "NODES"))), node.address)
        if leaving := slots - claim.settled_slots():
            self._escaped[node] = self._escaped.get(node, frozenset()) | leaving
            self._flush_heirs()

    def _reconcile(self) -> None:
        if (journal := self._journal) is None:
            return
        shards = self._cluster.shards
        for node in self._followers.keys() - shards.keys() - self._fixed.keys():
            self._followers.pop(node).stop()
        for node, slots in shards.items():
            if node not in self._followers:
                is_new = self._handed_over(slots)
                self._followers[node] = Follower(node, slots, journal, self._delivery, self, is_new)
            elif slots != self._shards.get(node, ALL_SLOTS):
                self._followers[node].assign(slots)
        self._shards = shards
        self._flush_heirs()

    def _handed_over(self, slots: frozenset[int]) -> bool:
        """Whether these slots all came from primaries that live on, so not by a promotion."""
        living = (
            had
            for node, had in self._shards.items()
            if node.responsive and node in self._cluster.shards
        )
        return not slots.difference(*living)

    def _flush_heirs(self) -> None:
        for source in self._escaped:
            for heir, slots in self._shards.items():
                if heir is not source and not slots.isdisjoint(self._escaped[source]):
                    self._escaped[source] -= slots
                    self._followers[heir].flush()
