"""Everywhere in a region's cache that a link may be."""

import asyncio
from collections.abc import Sequence

from cachelab.reference.cache import entry
from cachelab.reference.cache.store import Put, Store


class Places:
    """An app's own changes are sent once: it does not wait for a failed node."""

    def __init__(self, stores: Sequence[Store], copies: int) -> None:
        """A link's home is its own code in the first store."""
        self.home = stores[0]
        self._stores = stores
        self._copies = copies

    async def delete(self, code: bytes, except_home: bool = False) -> None:
        codes = entry.copies_of(code, self._copies)
        await asyncio.gather(
            self.home.delete(codes[1:] if except_home else codes),
            *(store.delete(codes) for store in self._stores[1:]),
        )

    async def mark(self, code: bytes, kind: bytes, ttl_s: float) -> None:
        codes = entry.copies_of(code, self._copies)
        markers = [Put(entry.marker_of(it, kind), entry.MARKER, ttl_s) for it in codes]
        await asyncio.gather(*(store.put(markers) for store in self._stores))
