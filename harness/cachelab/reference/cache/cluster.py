"""Routing for Redis Cluster: the slot map, kept current, and MOVED and ASK."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Callable, Sequence

from cachelab.reference.cache.node import CacheError, Command, Node, Reply, answered
from cachelab.reference.cache.router import Request
from cachelab.reference.cache.slots import SLOT_COUNT, Claim, key_slot, parse_claim
from cachelab.reference.process import log, spawn, wait_for

CALM_REFRESH_S = 1
TROUBLED_REFRESH_S = 0.05
MAX_REDIRECTS = 4


class Cluster:
    """Asks every node which slots are its own, because a promoted replica is first to know."""

    def __init__(
        self,
        seeds: Sequence[str],
        connect: Callable[[str], Node],
        takeover_wait_s: float = 0,
        learns: bool = True,
    ) -> None:
        """A node that takes its first slots gets no requests for `takeover_wait_s`.

        Unless it `learns`, it keeps its first whole map and follows no redirect.
        """
        self.shards: dict[Node, frozenset[int]] = {}
        """Each primary's slots. Replaced, never changed in place."""
        self.on_change: Callable[[], None] = lambda: None
        self._seeds = frozenset(seeds)
        self._connect = connect
        self._takeover_wait_s = takeover_wait_s
        self._learns = learns
        self._nodes: dict[str, Node] = {}
        self._replicas: dict[str | None, list[Node]] = {}
        self._claims: dict[Node, Claim] = {}
        self._asking: set[Node] = set()
        self._owners: list[Node | None] = [None] * SLOT_COUNT
        self._doubted = asyncio.Event()
        spawn(self._keep_map_current())

    @property
    def covered(self) -> bool:
        return sum(map(len, self.shards.values())) == SLOT_COUNT

    @property
    def nodes(self) -> list[Node]:
        return list(self.shards)

    async def serving(self) -> bool:
        states = [node.send(("CLUSTER", "INFO")) for node in self.shards]
        return self.covered and all(["cluster_state:ok" in str(await each) for each in states])

    async def run(self, requests: Sequence[Request]) -> list[Reply]:
        sent = [self._send(key, command) for key, command in requests]
        replies = []
        for (_, command), future in zip(requests, sent, strict=True):
            reply = await future
            if isinstance(reply, CacheError):
                reply = await self.follow(command, reply)
            replies.append(reply)
        return replies

    async def run_on_replicas(self, requests: Sequence[Request]) -> list[Reply]:
        """For reads. What no replica answers goes to the primary."""
        sent = [self._send_to_replica(key, command) for key, command in requests]
        replies = [await future for future in sent]
        failed = [index for index, reply in enumerate(replies) if isinstance(reply, CacheError)]
        for index, reply in zip(failed, await self.run([requests[i] for i in failed]), strict=True):
            replies[index] = reply
        return replies

    async def follow(self, command: Command, reply: Reply) -> Reply:
        """Go where an error reply points, if it points anywhere."""
        for _ in range(MAX_REDIRECTS if self._learns else 0):
            if not isinstance(reply, CacheError):
                break
            self.doubt()
            kind, *details = str(reply).split()
            if kind not in ("MOVED", "ASK"):
                break
            node = self._node(details[1])
            await node.tried.wait()
            if kind == "ASK":
                node.send(("ASKING",))
            reply = await node.send(command)
        return reply

    def doubt(self) -> None:
        """Refresh the slot map soon."""
        self._doubted.set()

    def _send(self, key: bytes, command: Command) -> asyncio.Future[Reply]:
        owner = self._owners[key_slot(key)]
        return owner.send(command) if owner else answered(CacheError("no node has the slot"))

    def _send_to_replica(self, key: bytes, command: Command) -> asyncio.Future[Reply]:
        owner = self._owners[key_slot(key)]
        if owner and (replicas := self._replicas.get(owner.address)):
            return random.choice(replicas).send(command)
        return answered(CacheError("the slot has no replica"))

    def _node(self, address: str) -> Node:
        if address not in self._nodes:
            self._nodes[address] = self._connect(address)
        return self._nodes[address]

    async def _keep_map_current(self) -> None:
        while self._learns or not self.covered:
            self._meet_and_forget()
            for node in set(self._nodes.values()) - self._asking:
                self._asking.add(node)
                spawn(self._ask(node))  # not awaited: a stalled node must not delay the news
            await asyncio.sleep(TROUBLED_REFRESH_S)
            if self.covered and all(node.responsive for node in self.shards):
                await wait_for(self._doubted, CALM_REFRESH_S)

    def _meet_and_forget(self) -> None:
        wanted = self._seeds.union(
            (node.address for node in self.shards),
            *(claim.peers for node, claim in self._claims.items() if node.responsive),
        )
        for address in wanted:
            self._node(address)
        for address in self._nodes.keys() - wanted:
            node = self._nodes.pop(address)
            self._claims.pop(node, None)
            node.close()

    async def _ask(self, node: Node) -> None:
        await node.tried.wait()
        reply = await node.send(("CLUSTER", "NODES"))
        claim = None if isinstance(reply, CacheError) else parse_claim(reply, node.address)
        before = self._claims.get(node)
        if claim and claim.ranges and before and not before.ranges:
            await asyncio.sleep(self._takeover_wait_s)
        self._asking.discard(node)
        if claim and claim != before and self._nodes.get(node.address) is node:
            self._claims[node] = claim
            self.doubt()  # one node's change is seldom the only one
            self._redraw()

    def _redraw(self) -> None:
        self._replicas = defaultdict(list)
        for node, claim in self._claims.items():
            self._replicas[claim.follows].append(node)
        # A slot that nobody claims just now is in mid-handover, and stays with its last owner.
        owners = self._owners.copy()
        for claim in sorted(self._claims.values(), key=lambda claim: claim.epoch):
            for slots in claim.ranges:
                owners[slots.start : slots.stop] = [self._node(claim.address)] * len(slots)
        if owners == self._owners:
            return
        shards = defaultdict(list)
        for slot, owner in enumerate(owners):
            if owner:
                shards[owner].append(slot)
        if shards.keys() != self.shards.keys():
            log.info("cache primaries: %s", ", ".join(node.address for node in shards))
        self._owners = owners
        self.shards = {node: frozenset(slots) for node, slots in shards.items()}
        self.on_change()
