"""The change source: the primary's log, each commit held until the region's database shows it."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, aclosing
from dataclasses import dataclass
from typing import Protocol

import asyncpg
import psycopg2

from cachelab.reference.changes.commit import MAX_KEYS, Commit
from cachelab.reference.changes.freshness import Freshness
from cachelab.reference.changes.journal import Journal
from cachelab.reference.changes.pgoutput import Decoder
from cachelab.reference.changes.stream import Stream
from cachelab.reference.changes.visibility import TIMEOUT_S, RegionDatabase
from cachelab.reference.database.pool import DATABASE_ERRORS
from cachelab.reference.process import Health, log, wait_for

RETRY_S = 0.1
ACKNOWLEDGE_S = 0.1
IDLE_LOOK_S = 0.5
MIN_POLL_S = 0.001
MAX_POLL_S = 0.01


class Sink(Protocol):
    def follow(self, journal: Journal, is_new_stream: bool) -> None:
        """Work through this journal from now on. Changes before a new stream cannot be listed."""

    def done(self) -> int | None:
        """How far every node is up to date; None while some node has not been reached."""


@dataclass(frozen=True)
class Reading:
    """How the log becomes a journal."""

    new_decoder: Callable[[], Decoder]
    waits_for_region: bool
    delay_s: float
    batch_s: float
    copies: int
    announce: Callable[[Iterable[bytes] | None], None]
    """Told of changes as they enter it, since a dead node's keys are never deleted."""


class PrimaryLog:
    def __init__(
        self,
        write_url: str,
        read_url: str,
        region: str,
        reading: Reading,
        sink: Sink,
        freshness: Freshness | None,
    ) -> None:
        self._write_url = write_url
        self._read_url = read_url
        self._region = region
        self._reading = reading
        self._sink = sink
        self._freshness = freshness
        self._is_new_stream = False
        self._health = Health("change stream")
        self._slot: str | None = None
        self._journal: Journal | None = None
        self._backlog_end: int | None = None
        self._caught_up = False

    def ready(self) -> bool:
        """Streaming, and every node has at some time had all that the log held at connecting."""
        if self._backlog_end is None:
            return False
        self._caught_up = self._caught_up or (self._sink.done() or 0) >= self._backlog_end
        return self._caught_up

    async def run(self) -> None:
        while True:
            try:
                await self._session()
            except* (*DATABASE_ERRORS, psycopg2.Error) as failures:
                self._health.failed(failures.exceptions[0])
            self.ready()  # notes a catch-up that nobody asked about during the session
            self._backlog_end = None
            await asyncio.sleep(RETRY_S)

    async def _session(self) -> None:
        """Any failure ends it. The next starts at the journal's head, so nothing held is lost."""
        with ExitStack() as cleanup:
            connection = await asyncpg.connect(
                self._read_url, timeout=TIMEOUT_S, command_timeout=TIMEOUT_S
            )
            cleanup.callback(connection.terminate)
            database = RegionDatabase(connection)
            stream = await asyncio.to_thread(
                Stream, self._write_url, self._region, await database.started(), self._slot
            )
            cleanup.callback(stream.close)
            self._slot = stream.name
            self._is_new_stream |= stream.is_new
            journal = self._journal
            if not journal or journal.stream != stream.name or journal.head < stream.acknowledged:
                journal = Journal(stream.name, stream.acknowledged, self._reading.copies)
            await asyncio.to_thread(stream.start, journal.head)
            hold = _Hold(database, journal, self._reading)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(hold.receive(stream))
                tasks.create_task(self._acknowledge(stream, journal))
                while not await database.look(stream.name):
                    await asyncio.sleep(MAX_POLL_S)
                if journal is not self._journal:
                    self._journal, self._caught_up = journal, False
                    self._sink.follow(journal, self._is_new_stream)
                    self._reading.announce(None)
                    self._is_new_stream = False
                self._backlog_end = stream.log_end
                self._health.worked()
                log.info("streaming from %s", stream.name)
                tasks.create_task(hold.watch())
                tasks.create_task(hold.release())
                if self._freshness:
                    tasks.create_task(self._freshness.track(self._write_url, self._sink.done))

    async def _acknowledge(self, stream: Stream, journal: Journal) -> None:
        while True:
            done = self._sink.done() if journal is self._journal else None
            # A node that is behind the journal's start will be flushed, so needs nothing kept.
            stream.acknowledge(max(journal.start, min(done or 0, journal.head)))
            await asyncio.sleep(ACKNOWLEDGE_S)


class _Hold:
    """A pipeline of three stages: received, visible in the region, released into the journal."""

    def __init__(self, database: RegionDatabase, journal: Journal, reading: Reading) -> None:
        self._database = database
        self._journal = journal
        self._reading = reading
        self._unseen: deque[tuple[float, Commit]] = deque()
        self._arrived = asyncio.Event()
        self._delayed: asyncio.Queue[tuple[float, list[Commit]]] = asyncio.Queue()
        self._held_keys = 0

    async def receive(self, stream: Stream) -> None:
        async with aclosing(stream.commits(self._reading.new_decoder())) as commits:
            async for commit in commits:
                self._held_keys += _weight(commit)
                if self._reading.waits_for_region:
                    self._unseen.append((time.monotonic(), commit))
                    self._arrived.set()
                else:
                    self._delayed.put_nowait((self._due_s(), [commit]))
                while self._held_keys > MAX_KEYS:  # the slot keeps the rest
                    await asyncio.sleep(MAX_POLL_S)

    async def watch(self) -> None:
        while True:
            view = await self._database.look(self._journal.stream)
            if view is None:
                raise ConnectionError("the region's database no longer has the stream's row")
            visible = []
            while self._unseen and view.shows(self._unseen[0][1]):
                visible.append(self._unseen.popleft()[1])
            if visible:
                self._delayed.put_nowait((self._due_s(), visible))
            if self._unseen:  # poll eagerly at first, then lose at most a fiftieth of the lag
                waited_s = time.monotonic() - self._unseen[0][0]
                await asyncio.sleep(min(MAX_POLL_S, max(MIN_POLL_S, waited_s / 50)))
            else:
                self._arrived.clear()
                await wait_for(self._arrived, IDLE_LOOK_S)

    async def release(self) -> None:
        reached_s = 0.0  # timers fire a little early, and a second sleep would split a batch
        while True:
            due_s, commits = await self._delayed.get()
            if (remaining_s := due_s - max(time.monotonic(), reached_s)) > 0:
                await asyncio.sleep(remaining_s)
            reached_s = due_s
            self._journal.append(commits)
            codes = (code for commit in commits for code in commit.codes)
            self._reading.announce(None if any(commit.flush for commit in commits) else codes)
            self._held_keys -= sum(map(_weight, commits))

    def _due_s(self) -> float:
        due_s, batch_s = time.monotonic() + self._reading.delay_s, self._reading.batch_s
        return math.ceil(due_s / batch_s) * batch_s if batch_s else due_s


def _weight(commit: Commit) -> int:
    return len(commit.codes) or 1
