"""The invalidator's port: its readiness, and a feed of lines of JSON for the region's apps."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

import orjson

from cachelab.reference.cache import entry
from cachelab.reference.reads.subscription import FEED_PATH

_REQUEST_WAIT_S = 5
_MOST_UNSENT_BYTES = 2**24


class Feed:
    def __init__(self, age_s: Callable[[], float | None]) -> None:
        self._age_s = age_s
        self._subscribers: set[asyncio.StreamWriter] = set()

    def announce(self, codes: Iterable[bytes] | None) -> None:
        """The last call for a code must follow its delete, or an L1 may copy the old entry."""
        if not self._subscribers:
            return
        originals = None if codes is None else list({entry.original(it).decode() for it in codes})
        if originals == []:
            return
        line = orjson.dumps({"codes": originals}) + b"\n"
        for subscriber in self._subscribers:
            if subscriber.transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:
                subscriber.transport.abort()
            elif not subscriber.is_closing():
                subscriber.write(line)

    async def answer(
        self, ready: Callable[[], bool], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with (
            contextlib.closing(writer),
            contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError),
        ):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _REQUEST_WAIT_S)
            if request.startswith(b"GET %s " % FEED_PATH):
                await self._serve(reader, writer)
                return
            status = b"200 OK" if ready() else b"503 Service Unavailable"
            writer.write(b"HTTP/1.1 %s\r\ncontent-length: 0\r\nconnection: close\r\n\r\n" % status)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Each byte from the app asks for the region's age."""
        self._subscribers.add(writer)
        try:
            while await reader.read(1) and not writer.is_closing():
                writer.write(orjson.dumps({"age_s": self._age_s()}) + b"\n")
        finally:
            self._subscribers.discard(writer)
