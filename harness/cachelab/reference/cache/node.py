"""One pipelined connection to one cache server, kept open for as long as the node is wanted."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, cast

from cachelab.reference.process import Health, spawn

Command = tuple[bytes | str | int, ...]
Reply = Any
"""What the parser gave, or a `CacheError`: one bad key must not fail the others in its batch."""

RECONNECT_S = 0.1
CONNECT_TIMEOUT_S = 2
TICKS_PER_TIMEOUT = 5


class CacheError(Exception):
    """An error reply, or a node that gave no reply."""


def checked(reply: Reply) -> Reply:
    if isinstance(reply, CacheError):
        raise CacheError(*reply.args)  # a copy, since many replies may share one error
    return reply


class Parser(Protocol):
    def feed(self, data: bytes, /) -> None: ...

    def gets(self) -> Reply:
        """The next reply, or `...` if it has not all arrived."""


class Dialect(NamedTuple):
    """An engine's wire format."""

    pack: Callable[[Any], bytes]
    new_parser: Callable[[], Parser]
    greeting: Sequence[Command]
    """Sent first on each connection. Never empty: a link accepts even for a dead server."""
    greeting_may_fail: bool = False
    """Whether an error in reply to it is sign of life enough."""


class _Connection(asyncio.Protocol):
    """Sends all the commands of one turn of the event loop in one write."""

    def __init__(self, dialect: Dialect, timeout_s: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._parser = dialect.new_parser()
        self._pack = dialect.pack
        self._unsent: list[bytes] = []
        self._unanswered: deque[asyncio.Future[Reply]] = deque()
        self._tick_s = timeout_s / TICKS_PER_TIMEOUT
        self._watching = False
        self.silent_ticks = 0
        self.failure: CacheError | None = None
        self.closed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.close("connection closed")

    def data_received(self, data: bytes) -> None:
        self.silent_ticks = 0
        self._parser.feed(data)
        while self._unanswered and (reply := self._parser.gets()) is not ...:
            future = self._unanswered.popleft()
            if not future.cancelled():
                future.set_result(reply)

    def send(self, command: Command) -> asyncio.Future[Reply]:
        if self.failure:
            return answered(self.failure)
        if not self._unsent:
            self._loop.call_soon(self._write)
        self._unsent.append(self._pack(command))
        future = self._loop.create_future()
        self._unanswered.append(future)
        return future

    def close(self, reason: str) -> None:
        self.failure = self.failure or CacheError(reason)
        self._transport.abort()
        self.closed.set()
        while self._unanswered:
            future = self._unanswered.popleft()
            if not future.cancelled():
                future.set_result(self.failure)

    def _write(self) -> None:
        if not self._transport.is_closing():
            self._transport.write(b"".join(self._unsent))
        self._unsent.clear()
        if not self._watching:
            self._watching = True
            self._loop.call_later(self._tick_s, self._tick)

    def _tick(self) -> None:
        # Silence is counted in ticks, not read off the clock. The loop polls the socket between
        # any two of them, so a pause of our own process costs one tick and not the node.
        if not self._unanswered:
            self._watching = False
        elif self.silent_ticks >= TICKS_PER_TIMEOUT:
            self.close("timed out")
        else:
            self.silent_ticks += 1
            self._loop.call_later(self._tick_s, self._tick)


def answered(reply: Reply) -> asyncio.Future[Reply]:
    future = asyncio.get_running_loop().create_future()
    future.set_result(reply)
    return future


class Node:
    """While the server is down, commands fail at once and a background task reconnects."""

    def __init__(
        self, address: str, dialect: Dialect, timeout_s: float, rejoin_wait_s: float = 0
    ) -> None:
        """A server that comes back gets no commands for `rejoin_wait_s`."""
        self.address = address
        self.watchers: list[Callable[[], None]] = []
        """Called when `connected` changes."""
        self.tried = asyncio.Event()
        """Set once the first attempt to connect has ended, either way."""
        self._dialect = dialect
        self._rejoin_wait_s = rejoin_wait_s
        self._timeout_s = timeout_s
        self._connection: _Connection | None = None
        self._keeper = spawn(self._stay_connected())

    @property
    def connected(self) -> bool:
        return self._connection is not None

    @property
    def responsive(self) -> bool:
        """Connected, and not on its way to a timeout."""
        return self._connection is not None and self._connection.silent_ticks < 2

    def send(self, command: Command) -> asyncio.Future[Reply]:
        if self._connection is None:
            return answered(CacheError("not connected"))
        return self._connection.send(command)

    def close(self) -> None:
        self._keeper.cancel()
        self.tried.set()

    async def _stay_connected(self) -> None:
        health = Health(f"cache node {self.address}")
        while True:
            try:
                await self._hold_connection(health)
            except (OSError, CacheError) as failure:
                health.failed(failure)
            self.tried.set()
            await asyncio.sleep(RECONNECT_S)

    async def _hold_connection(self, health: Health) -> None:
        host, _, port = self.address.rpartition(":")
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: _Connection(self._dialect, self._timeout_s), host, int(port)
            )
        try:
            for command in self._dialect.greeting:
                reply = await connection.send(command)
                checked(connection.failure if self._dialect.greeting_may_fail else reply)
            if health.failing:
                await asyncio.sleep(self._rejoin_wait_s)
            self._use(connection)
            self.tried.set()
            health.worked()
            await connection.closed.wait()
            checked(connection.failure)
        finally:
            self._use(None)
            connection.close("no longer used")

    def _use(self, connection: _Connection | None) -> None:
        if connection is not self._connection:
            self._connection = connection
            for watcher in self.watchers:
                watcher()
