"""Delivery the way that reads go: each change to whichever node has its key just then.

Nothing is kept on the nodes, so one that was out of the ring, or a promoted replica, is never told
what it missed.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from cachelab.reference.cache.node import CacheError, Node
from cachelab.reference.cache.router import Router
from cachelab.reference.cache.slots import ALL_SLOTS
from cachelab.reference.changes.eviction import Delivery
from cachelab.reference.changes.journal import Changes, Journal
from cachelab.reference.process import spawn, wait_for

RETRY_S = 0.05
IDLE_S = 1


class Relay:
    def __init__(
        self,
        routers: Sequence[Router],
        servers: Sequence[Node],
        delivery: Delivery,
        retries: bool,
    ) -> None:
        """`servers` are flushed besides the routers' own nodes: a proxy passes no flush on."""
        self._routers = routers
        self._servers = servers
        self._delivery = delivery
        self._retries = retries
        self._tasks: list[asyncio.Task[None]] = []
        self._done: dict[Router, int] = {}
        self._wakes = {router: asyncio.Event() for router in routers}

    def follow(self, journal: Journal, is_new_stream: bool) -> None:
        for task in self._tasks:
            task.cancel()
        cursor = self._delivery.unmarked(journal) if is_new_stream else journal.start
        self._done = dict.fromkeys(self._routers, 0)
        self._tasks = [spawn(self._run(router, journal, cursor)) for router in self._routers]
        journal.on_append = self._wake

    def done(self) -> int | None:
        return min(self._done.values(), default=0) or None

    def _wake(self) -> None:
        for wake in self._wakes.values():
            wake.set()

    async def _run(self, router: Router, journal: Journal, cursor: int) -> None:
        delivery, store = self._delivery, self._delivery.engine.store(router.run)
        owed: Changes = {}
        unflushed: set[Node] = set()
        while not await router.serving():
            await asyncio.sleep(RETRY_S)
        while True:
            cursor, changes, flush = journal.after(cursor, ALL_SLOTS)
            unflushed.update([*router.nodes, *self._servers] if flush else [])
            for node in list(unflushed):
                with suppress(CacheError):
                    await delivery.engine.flush(node)
                    unflushed.remove(node)
                    delivery.announce(None)
            changes = owed | changes
            replies = zip(changes, await delivery.evict(store, changes), strict=True)
            owed = {code: changes[code] for code, it in replies if isinstance(it, CacheError)}
            delivery.announce(changes.keys() - owed)
            if not self._retries:
                owed, unflushed = {}, set()
            if owed or unflushed:
                await asyncio.sleep(RETRY_S)
                continue
            self._done[router] = cursor
            if cursor >= journal.head:
                await wait_for(self._wakes[router], IDLE_S)
