"""How far behind the primary a region's database and cache may be."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

import asyncpg

from cachelab.reference.changes.visibility import TIMEOUT_S

LOOK_S = 0.05
_MOST_LOOKS = 10_000


class Freshness:
    """Needs no shared clock: it notes where the primary's log ends, and waits to get that far."""

    def __init__(self) -> None:
        self._as_of_s: float | None = None

    def age_s(self) -> float | None:
        return None if self._as_of_s is None else time.monotonic() - self._as_of_s

    async def track(self, write_url: str, done: Callable[[], int | None]) -> None:
        """For one session of the stream, since another primary's positions cannot be compared."""
        primary = await asyncpg.connect(write_url, timeout=TIMEOUT_S, command_timeout=TIMEOUT_S)
        looks: deque[tuple[int, float]] = deque(maxlen=_MOST_LOOKS)
        try:
            while True:
                asked_s = time.monotonic()
                looks.append((await primary.fetchval("select pg_current_wal_flush_lsn()"), asked_s))
                while looks and looks[0][0] <= (done() or 0):
                    self._as_of_s = looks.popleft()[1]
                await asyncio.sleep(LOOK_S)
        finally:
            primary.terminate()
