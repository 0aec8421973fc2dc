"""Fills that ask for no permission first: blind ones, and those checked by the row's version."""

import asyncio
from collections.abc import Awaitable, Callable

from cachelab.reference.cache import entry
from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.cache.store import Store
from cachelab.reference.database.links import Load, Rows
from cachelab.reference.reads.reader import Missed, Values

Keep = Callable[[Store, Keeping, Missed, Rows], Awaitable[object]]


def keep_blindly(store: Store, keeping: Keeping, missed: Missed, rows: Rows) -> Awaitable[object]:
    values = {code: rows[code].value for code in missed}
    return store.put([keeping.put(code, it) for code, it in values.items() if keeping.keeps(it)])


def keep_if_current(
    store: Store, keeping: Keeping, missed: Missed, rows: Rows
) -> Awaitable[object]:
    """A change leaves a tombstone, which only the row that it wrote may replace."""
    swaps = [
        keeping.swap(code, held, rows[code].value)
        for code, held in missed.items()
        if held in (None, entry.tombstone(rows[code].xid))
    ]
    return store.swap(swaps)


class UnleasedFill:
    def __init__(
        self, store: Store, load: Load, keeping: Keeping, keep: Keep, coalesce: bool
    ) -> None:
        self._store = store
        self._load = load
        self._keeping = keeping
        self._keep = keep
        self._coalesce = coalesce
        self._flights: dict[tuple[bytes, bytes | None], asyncio.Task[Rows]] = {}
        """By code and what stood in its place, so that no query is shared across a tombstone."""

    async def fill(self, missed: Missed, values: Values) -> bool:
        flights = {miss: self._flights[miss] for miss in missed.items() if miss in self._flights}
        if own := [miss for miss in missed.items() if miss not in flights]:
            started = dict.fromkeys(own, asyncio.create_task(self._fly(dict(own))))
            flights |= started
            if self._coalesce:
                self._flights |= started
        await asyncio.gather(*set(flights.values()))
        values.update({code: it.result()[code].value for (code, _), it in flights.items()})
        return True

    async def _fly(self, missed: Missed) -> Rows:
        try:
            rows = await self._load(list(missed))
            await self._keep(self._store, self._keeping, missed, rows)
            return rows
        finally:
            for miss in missed.items():
                self._flights.pop(miss, None)
