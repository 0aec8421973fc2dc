"""Fills under a lease, so that a value read before a delete is never stored after it."""

import asyncio
import os
from collections.abc import Iterator, Sequence

from cachelab.reference.cache import entry
from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.cache.store import Found, Store, Swap
from cachelab.reference.database.links import Load
from cachelab.reference.reads.reader import FromDatabase, Missed, Values, take_answers

FIRST_PAUSE_S = 0.002
LONGEST_PAUSE_S = 0.02


def new_lease() -> bytes:
    return entry.LEASE + os.urandom(8).hex().encode()


class LeasedFill:
    """Coalesces by lease, not by key.

    A reader shares a query only after seeing that query's lease in the cache, which proves that
    no delete has come since the query began. After a delete, the next reader starts a new one.
    """

    def __init__(
        self,
        store: Store,
        load: Load,
        keeping: Keeping,
        lease_ttl_s: float,
        wait_s: float,
        coalesce: bool = True,
    ) -> None:
        """Another's lease is waited on for `wait_s` only, since its holder may be dead."""
        self._store = store
        self._database = FromDatabase(load)
        self._keeping = keeping
        self._lease_ttl_s = lease_ttl_s
        self._pauses_s = list(_back_off_s(wait_s))
        self._coalesce = coalesce
        self._flights: dict[bytes, asyncio.Task[tuple[Found, Values]]] = {}

    async def fill(self, missed: Missed, values: Values) -> bool:
        queried, codes = False, list(missed)
        for pause_s in self._pauses_s:
            lease = new_lease()
            flight = asyncio.create_task(self._fly(lease, codes))
            if self._coalesce:
                self._flights[lease] = flight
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
            found = await self._store.swap(
                [Swap(it, None, lease, self._lease_ttl_s) for it in codes]
            )
            if granted := [code for code, held in zip(codes, found, strict=True) if held is None]:
                try:
                    await self._database.read(granted, loaded)
                except Exception:
                    await self._store.swap([Swap(code, lease, None) for code in granted])
                    raise
                await self._store.swap([self._keeping.swap(it, lease, loaded[it]) for it in loaded])
            return found, loaded
        finally:
            self._flights.pop(lease, None)


def _back_off_s(total_s: float) -> Iterator[float]:
    pause_s = FIRST_PAUSE_S
    while total_s > 0:
        yield min(pause_s, total_s)
        total_s -= pause_s
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
    yield 0  # after the last look
