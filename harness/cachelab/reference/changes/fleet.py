"""One follower for each cache primary and gutter node, as nodes and slots come and go."""

from collections.abc import Sequence

from cachelab.reference.cache.cluster import Cluster
from cachelab.reference.cache.node import CacheError, Command, Node, checked
from cachelab.reference.cache.slots import ALL_SLOTS, parse_claim
from cachelab.reference.changes.follower import Follower
from cachelab.reference.changes.journal import Journal
from cachelab.reference.process import spawn


class Fleet:
    def __init__(self, cluster: Cluster, gutter: Sequence[Node]) -> None:
        self._cluster = cluster
        self._gutter = dict.fromkeys(gutter, ALL_SLOTS)
        self._journal: Journal | None = None
        self._followers: dict[Node, Follower] = {}
        self._shards: dict[Node, frozenset[int]] = {}
        self._escaped: dict[Node, frozenset[int]] = {}
        """For each flushed node, the slots that it was handing over at the time."""
        cluster.on_change = self._reconcile

    def follow(self, journal: Journal) -> None:
        for follower in self._followers.values():
            follower.stop()
        self._journal, self._followers, self._shards = journal, {}, {}
        journal.on_append = self._wake
        self._reconcile()

    def done(self) -> int | None:
        positions = [each.done for each in self._followers.values() if each.done is not None]
        if not positions or len(positions) < len(self._followers) or not self._cluster.covered:
            return None
        return min(positions)

    def failed(self) -> None:
        self._cluster.doubt()

    def forward(self, command: Command, redirect: CacheError) -> None:
        # Neither awaited nor checked: the new owner repeats the delete when it gets the slot.
        async def attempt() -> None:
            await self._cluster.follow(command, redirect)

        spawn(attempt())

    async def flushed(self, node: Node, slots: frozenset[int]) -> None:
        if node in self._gutter:
            return
        claim = parse_claim(checked(await node.send(("CLUSTER", "NODES"))), node.address)
        if leaving := slots - claim.settled_slots():
            self._escaped[node] = self._escaped.get(node, frozenset()) | leaving
            self._flush_heirs()

    def _wake(self) -> None:
        for follower in self._followers.values():
            follower.wake.set()

    def _reconcile(self) -> None:
        if self._journal is None:
            return
        wanted = self._cluster.shards | self._gutter
        for node in self._followers.keys() - wanted.keys():
            self._followers.pop(node).stop()
        for node, slots in wanted.items():
            if node not in self._followers:
                newcomer = node not in self._gutter and self._handed_over(slots)
                self._followers[node] = Follower(node, slots, self._journal, self, newcomer)
            elif slots != self._shards.get(node, ALL_SLOTS):
                self._followers[node].assign(slots)
        self._shards = self._cluster.shards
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
