"""Connections that are opened ahead of need, and the queue of work in front of them.

asyncpg's own pool reconnects only on demand and spends a round trip on each release. Across a
slow WAN a request can afford neither.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

import asyncpg

from cachelab.reference.process import Health, spawn

Job = TypeVar("Job")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 30  # eight round trips at over 2 s each, or a partition
RECONNECT_S = 0.1
MAX_WAITING = 10_000
MAX_BATCH = 200
DATABASE_ERRORS = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)


class UnavailableError(Exception):
    """The request certainly had no effect."""


class OutcomeUnknownError(Exception):
    """The request was sent, and may have taken effect or may yet."""


@dataclass(frozen=True)
class Work(Generic[Job, Result]):
    """What a pool's connections do."""

    prepare: Callable[[asyncpg.Connection], Awaitable[Callable[[list[Job]], Awaitable[Result]]]]
    """Makes a new connection ready, and returns the function that runs a batch on it."""
    can_share: Callable[[Job, Job], bool]
    """Whether two jobs may go in one batch. Batches form only when no connection is spare."""
    timeout_s: float


@dataclass(frozen=True)
class _Waiting(Generic[Job, Result]):
    job: Job
    result: asyncio.Future[Result]
    shed_timer: asyncio.TimerHandle


class Pool(Generic[Job, Result]):
    def __init__(
        self, name: str, url: str, work: Work[Job, Result], size: int, wait_s: float
    ) -> None:
        self._url = url
        self._work = work
        self._wait_s = wait_s
        self._health = Health(name)
        self._waiting: dict[asyncio.Future[Result], _Waiting[Job, Result]] = {}
        self._idle: deque[asyncio.Event] = deque()
        self._open = 0
        self._opening = 0
        self._retry_turn = asyncio.Lock()
        for _ in range(size):
            spawn(self._keep_connection())

    @property
    def ready(self) -> bool:
        """As warm as the server allows."""
        return self._open > 0 and self._opening == 0

    def submit(self, job: Job) -> asyncio.Future[Result]:
        if self._open == 0 and self._health.failing:
            raise UnavailableError("no connection to the database")
        if len(self._waiting) >= MAX_WAITING:
            raise UnavailableError("shed: too many requests wait for the database")
        loop = asyncio.get_running_loop()
        result = loop.create_future()
        timer = loop.call_later(self._wait_s, self._shed, result)
        self._waiting[result] = _Waiting(job, result, timer)
        if self._idle:
            self._idle.pop().set()
        return result

    def _shed(self, result: asyncio.Future[Result]) -> None:
        del self._waiting[result]
        if not result.cancelled():
            result.set_exception(UnavailableError("shed: the database is busy or out of reach"))

    async def _keep_connection(self) -> None:
        while True:
            try:
                await self._serve(*await self._connect())
            except (*DATABASE_ERRORS, UnavailableError) as failure:
                self._health.failed(failure)
            async with self._retry_turn:  # one attempt at a time, until one of them succeeds
                if self._health.failing:
                    await asyncio.sleep(RECONNECT_S)

    async def _connect(self) -> tuple[asyncpg.Connection, Callable[[list[Job]], Awaitable[Result]]]:
        self._opening += 1
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                connection = await asyncpg.connect(self._url)
                try:
                    return connection, await self._work.prepare(connection)
                except BaseException:
                    connection.terminate()
                    raise
        finally:
            self._opening -= 1

    async def _serve(
        self, connection: asyncpg.Connection, run: Callable[[list[Job]], Awaitable[Result]]
    ) -> None:
        wake = asyncio.Event()
        connection.add_termination_listener(lambda _: wake.set())
        self._health.worked()
        self._open += 1
        try:
            while not connection.is_closed():
                if self._waiting:
                    await self._run_batch(run)
                    continue
                wake.clear()
                self._idle.append(wake)
                await wake.wait()
            raise ConnectionError("connection closed")
        finally:
            self._open -= 1
            connection.terminate()
            if wake in self._idle:
                self._idle.remove(wake)
            if self._waiting and self._idle:  # this connection may have been woken for that job
                self._idle.pop().set()

    async def _run_batch(self, run: Callable[[list[Job]], Awaitable[Result]]) -> None:
        batch = self._take_batch()
        try:
            async with asyncio.timeout(self._work.timeout_s):
                result = await run([each.job for each in batch])
        except DATABASE_ERRORS as failure:
            refused = isinstance(failure, asyncpg.ReadOnlySQLTransactionError)
            error = UnavailableError if refused else OutcomeUnknownError
            for each in batch:
                if not each.result.cancelled():
                    each.result.set_exception(error(f"database: {type(failure).__name__}"))
            if isinstance(failure, asyncpg.QueryCanceledError):
                return  # the connection is still good
            raise
        for each in batch:
            if not each.result.cancelled():
                each.result.set_result(result)

    def _take_batch(self) -> list[_Waiting[Job, Result]]:
        waiting = iter(self._waiting.values())
        batch = [next(waiting)]
        if not self._idle:
            for other in islice(waiting, MAX_BATCH - 1):
                if self._work.can_share(batch[0].job, other.job):
                    batch.append(other)
        for each in batch:
            each.shed_timer.cancel()
            del self._waiting[each.result]
        return batch
