"""The app's end of an invalidator's feed: which keys changed, and how far behind the region is."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Sequence

import orjson

from cachelab.reference.process import Health, spawn

FEED_PATH = b"/changes"
PING_S = 0.05
SILENCE_LIMIT_S = 1
RECONNECT_S = 0.1
_LONGEST_LINE_BYTES = 2**28


class Subscription:
    """The feed has no memory: what it sends while we are away is lost to us."""

    def __init__(self, address: str) -> None:
        self.connected = False
        self.fresh_as_of_s = -math.inf
        """The region shows every write that was acknowledged before this, on our clock."""
        self.on_change: Callable[[Sequence[bytes] | None], None] = lambda _: None
        """None means every key."""
        self.on_connect: Callable[[], None] = lambda: None
        self._address = address
        self._health = Health(f"feed {address}")
        spawn(self._stay_connected())

    async def _stay_connected(self) -> None:
        while True:
            try:
                await self._listen()
            except (OSError, EOFError) as failure:
                self._health.failed(failure)
            self.connected = False
            await asyncio.sleep(RECONNECT_S)

    async def _listen(self) -> None:
        host, _, port = self._address.rpartition(":")
        reader, writer = await asyncio.open_connection(host, int(port), limit=_LONGEST_LINE_BYTES)
        pings_s: deque[float] = deque()

        async def ping() -> None:
            while not writer.is_closing():
                pings_s.append(time.monotonic())
                writer.write(b"\n")
                await asyncio.sleep(PING_S)

        writer.write(b"GET %s HTTP/1.1\r\n\r\n" % FEED_PATH)
        pinging = spawn(ping())
        try:
            while True:
                async with asyncio.timeout(SILENCE_LIMIT_S):
                    message = orjson.loads(await reader.readuntil(b"\n"))
                if "age_s" in message:
                    self._hear_answer(pings_s.popleft(), message["age_s"])
                else:
                    codes = message["codes"]
                    self.on_change(codes and [code.encode() for code in codes])
        finally:
            pinging.cancel()
            writer.transport.abort()

    def _hear_answer(self, asked_s: float, age_s: float | None) -> None:
        # From when we asked, so that a slow link can only make the region seem older.
        self.fresh_as_of_s = -math.inf if age_s is None else asked_s - age_s
        if not self.connected:
            self.connected = True
            self.on_connect()
            self._health.worked()
