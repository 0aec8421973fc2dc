"""Fills under a lease, so that a value read before a delete is never stored after it."""

import asyncio
import os
from collections.abc import Sequence
from datetime import timedelta

from cachelab.reference.cache import entry
from cachelab.reference.cache.store import Found, Store
from cachelab.reference.reads.reader import FromDatabase, Load, Values, take_answers

BACK_OFF_S = (0.002, 0.005, 0.01, 0.02, 0.04, 0)
"""Pauses between looks at another app's lease. Its holder may be dead, so they are few."""


class LeasedFill:
    """Coalesces by lease, not by key.

    A reader shares a query only after seeing that query's lease in the cache, which proves that
    no delete has come since the query began. After a delete, the next reader starts a new one.
    """

    def __init__(self, store: Store, load: Load, ttl: timedelta, lease_ttl: timedelta) -> None:
        self._store = store
        self._database = FromDatabase(load)
        self._ttl = ttl
        self._lease_ttl = lease_ttl
        self._flights: dict[bytes, asyncio.Task[tuple[Found, Values]]] = {}

    async def fill(self, codes: Sequence[bytes], values: Values) -> bool:
        queried = False
        for pause_s in BACK_OFF_S:
            lease = entry.LEASE + os.urandom(8).hex().encode()
            flight = self._flights[lease] = asyncio.create_task(self._fly(lease, codes))
            found, loaded = await flight
            missed = take_answers(codes, found, values)
            shared = {code: self._flights.get(held or lease) for code, held in missed.items()}
            for code, other in shared.items():
                rows = (await other)[1] if other else loaded
                if code in rows:
                    values[code] = rows[code]
                    queried = True
            codes = [code for code in missed if code not in values]
            if not codes:
                return queried
            await asyncio.sleep(pause_s)
        await self._database.read(codes, values)
        return True

    async def _fly(self, lease: bytes, codes: Sequence[bytes]) -> tuple[Found, Values]:
        """Ask for the leases, then load and store the codes that were granted."""
        loaded: Values = {}
        try:
            found = await self._store.add(codes, lease, self._lease_ttl)
            if granted := [code for code, held in zip(codes, found, strict=True) if held is None]:
                try:
                    await self._database.read(granted, loaded)
                except Exception:
                    await self._store.remove(granted, lease)
                    raise
                entries = {code: entry.encode(value) for code, value in loaded.items()}
                await self._store.replace(entries, lease, self._ttl)
            return found, loaded
        finally:
            del self._flights[lease]
