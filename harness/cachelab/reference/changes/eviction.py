"""What a change does to the entries of its key."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from cachelab.reference.cache import entry
from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.cache.node import CacheError, Reply
from cachelab.reference.cache.store import Engine, Put, Store
from cachelab.reference.changes.journal import Changes, Journal

HOLD_OFF_MARKER = b"hold"

Evict = Callable[[Store, Changes], Awaitable[list[Reply]]]
"""One reply for each change, in order."""


@dataclass(frozen=True)
class Delivery:
    """What every way of delivering changes needs."""

    name: str
    """The invalidator's, among those that share a cache."""
    engine: Engine
    evict: Evict
    announce: Callable[[Iterable[bytes] | None], None]
    """Told once a node is rid of these codes, or of all."""
    flushes_unknown: bool
    """Whether a node is flushed if it may have missed changes that the journal lacks."""

    def unmarked(self, journal: Journal) -> int:
        """The cursor of such a node. One before the journal's start means a flush."""
        return 0 if self.flushes_unknown else journal.start


def delete(store: Store, changes: Changes) -> Awaitable[list[Reply]]:
    return store.delete(changes)


def leave_tombstones(ttl_s: float) -> Evict:
    def evict(store: Store, changes: Changes) -> Awaitable[list[Reply]]:
        tombstones = {code: entry.tombstone(commit.xid) for code, commit in changes.items()}
        return _put_or_delete(store, changes, [Put(*it, ttl_s) for it in tombstones.items()])

    return evict


def update(keeping: Keeping) -> Evict:
    """A key whose new value is not in the log is deleted."""

    def evict(store: Store, changes: Changes) -> Awaitable[list[Reply]]:
        values = {code: it.values.get(entry.original(code)) for code, it in changes.items()}
        puts = [keeping.put(code, value) for code, value in values.items() if value is not None]
        return _put_or_delete(store, changes, puts)

    return evict


def holding_off(then: Evict, hold_off_s: float) -> Evict:
    """The marker goes first, so that whoever misses the key next finds it."""

    async def evict(store: Store, changes: Changes) -> list[Reply]:
        markers = [entry.marker_of(code, HOLD_OFF_MARKER) for code in changes]
        marked = await store.put([Put(marker, entry.MARKER, hold_off_s) for marker in markers])
        pairs = zip(marked, await then(store, changes), strict=True)
        return [first if isinstance(first, CacheError) else second for first, second in pairs]

    return evict


async def _put_or_delete(store: Store, changes: Changes, puts: list[Put]) -> list[Reply]:
    """A full node refuses a put, but not a delete."""
    replies = dict(zip((put.code for put in puts), await store.put(puts), strict=True))
    left = [it for it in changes if it not in replies or isinstance(replies[it], CacheError)]
    replies.update(zip(left, await store.delete(left), strict=True))
    return [replies[code] for code in changes]
