"""Keeps one cache node up to date with the journal."""

import asyncio
import time
from collections.abc import Sequence
from typing import Protocol

from cachelab.reference.cache.node import CacheError, Command, Node, Reply, checked
from cachelab.reference.cache.router import Request
from cachelab.reference.changes.eviction import Delivery
from cachelab.reference.changes.journal import Changes, Journal
from cachelab.reference.changes.watermark import Watermark
from cachelab.reference.process import Health, log, spawn, wait_for

RETRY_S = 0.02
MARK_S = 0.05
HEARTBEAT_S = 0.5


class Surroundings(Protocol):
    """What a follower needs of the other nodes."""

    def failed(self) -> None:
        """The node refused or did not answer: it may have been replaced."""

    def forward(self, command: Command, redirect: CacheError) -> None:
        """The key's slot is moving out, and the key has gone ahead."""

    async def flushed(self, node: Node, slots: frozenset[int]) -> None:
        """Any key that left these slots before the flush escaped it."""


class Follower:
    def __init__(
        self,
        node: Node,
        slots: frozenset[int],
        journal: Journal,
        delivery: Delivery,
        surroundings: Surroundings,
        newcomer: bool = False,
    ) -> None:
        """A newcomer has no keys but those that nodes with followers have just handed to it."""
        self.done: int | None = None
        """The position in the node's watermark."""
        self.wake = asyncio.Event()
        self._node = node
        self._journal = journal
        self._delivery = delivery
        self._engine = delivery.engine
        self._store = delivery.engine.store(self._send)
        self._surroundings = surroundings
        self._newcomer = newcomer
        self._history: bytes | None = None
        self._cursor = 0
        self._cursor_slots = slots
        """The slots that the cursor is true of."""
        self._flushes_owed = 0
        self._marked_at = 0.0
        self.assign(slots)
        self._task = spawn(self._run())

    def assign(self, slots: frozenset[int]) -> None:
        self._assignment = slots, Watermark(self._delivery.name, self._journal.stream, slots)
        self.wake.set()

    def flush(self) -> None:
        self._flushes_owed += 1
        self.wake.set()

    def stop(self) -> None:
        self._task.cancel()

    async def _run(self) -> None:
        health = Health(f"invalidating {self._node.address}")
        await self._node.tried.wait()
        while True:
            try:
                await self._find_place(*self._assignment)
                while True:
                    await self._step(*self._assignment)
                    health.worked()
                    if self._cursor >= self._journal.head:
                        marked = self.done == self._cursor
                        await wait_for(self.wake, HEARTBEAT_S if marked else MARK_S)
            except CacheError as failure:
                health.failed(failure)
                self._surroundings.failed()
                await asyncio.sleep(RETRY_S)

    async def _find_place(self, slots: frozenset[int], watermark: Watermark) -> None:
        """If this is not the data that we last worked on, go by the mark that came with it."""
        history = await self._engine.history(self._node)
        if history == self._history:
            return
        if self._newcomer:
            self._cursor, self._cursor_slots = self._journal.head, frozenset()
        else:
            mark = await self._engine.read_mark(self._node, watermark.key)
            self._cursor = watermark.position(mark) or self._delivery.unmarked(self._journal)
            self._cursor_slots = slots
        self._history, self._newcomer, self.done = history, False, None

    async def _step(self, slots: frozenset[int], watermark: Watermark) -> None:
        batch = self._journal.after(self._cursor, slots)
        if (owed := self._flushes_owed) or batch.flush:
            await self._engine.flush(self._node)
            self._delivery.announce(None)
            log.info("flushed %s", self._node.address)
            await self._surroundings.flushed(self._node, slots | self._cursor_slots)
            self._flushes_owed -= owed
        elif slots is not self._cursor_slots and (gained := slots - self._cursor_slots):
            # How far the last owner had come is unknown, so repeat all that the journal has.
            await self._evict(batch.changes | self._journal.all_changes(gained))
        else:
            await self._evict(batch.changes)
        self._cursor, self._cursor_slots = batch.end, slots
        if time.monotonic() - self._marked_at >= MARK_S:
            assert self._history
            mark = watermark.at(self._cursor)
            await self._engine.write_mark(self._node, watermark.key, mark, self._history)
            self.done, self._marked_at = self._cursor, time.monotonic()

    async def _evict(self, changes: Changes) -> None:
        if changes:
            for reply in await self._delivery.evict(self._store, changes):
                checked(reply)
            self._delivery.announce(changes)

    async def _send(self, requests: Sequence[Request]) -> list[Reply]:
        sent = [self._node.send(command) for _, command in requests]
        replies = []
        for (_, command), future in zip(requests, sent, strict=True):
            reply = await future
            if isinstance(reply, CacheError) and str(reply).startswith("ASK "):
                self._surroundings.forward(command, reply)
                reply = None
            replies.append(reply)
        return replies
