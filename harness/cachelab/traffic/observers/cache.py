"""Watching one cache server: its hit counters, and what happens to the run's keys."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path

from redis import RedisError
from redis.asyncio import Connection

from cachelab.history.recorder import Recorder
from cachelab.history.schema import CACHE_EVENTS, CACHE_SAMPLES, SLAB_SAMPLES
from cachelab.lab.lab import Lab
from cachelab.lab.plan import Node
from cachelab.traffic.keys import KEY_PATTERN

_PERIOD_S = 0.1  # well under the gap across which the checks only bound a count
_SPARE_PERIOD_S = 0.25
_RETRY_S = 0.05
_TIMEOUT_S = 2
_CHANNELS = [f"__keyevent@*__:{event}" for event in ("set", "del", "expired", "evicted")]
_INFO_FIELD = re.compile(rb"^(run_id|role|keyspace_hits|keyspace_misses):(\w+)", re.MULTILINE)
_STATS_FIELD = re.compile(rb"STAT (pid|time|uptime|(?:get|touch)_(?:hits|misses)) (\d+)")
_SLAB_FIELDS = (b"chunk_size", b"total_pages", b"used_chunks", b"evicted")
_SLAB_FIELD = re.compile(rb"STAT (?:items:)?(\d+):(%b) (\d+)" % b"|".join(_SLAB_FIELDS))
_LONGEST_STATS_BYTES = 2**20
_SLAB_ROWS_PER_CHUNK = 50


class CacheObserver(ABC):
    """Keeps trying while the server is away."""

    def __init__(self, lab: Lab, node: Node, run_path: Path) -> None:
        self.node = node
        self.samples = Recorder(run_path, CACHE_SAMPLES)
        self.events = Recorder(run_path, CACHE_EVENTS)
        self.is_primary = False
        self._lab = lab

    async def run(self) -> None:
        """Watch until cancelled."""
        while True:
            if self.node.name in self._lab.state.responsive:
                await self._watch()
            is_enrolled = self.node.name in self._lab.state.enrolled
            await asyncio.sleep(_RETRY_S if is_enrolled else _SPARE_PERIOD_S)

    @abstractmethod
    async def _watch(self) -> None:
        """Watch until the server goes. A paused one answers when it is resumed."""

    def _record(self, incarnation: int, hits: int, misses: int) -> None:
        where = (time.monotonic_ns(), self.node.name, self.node.region)
        self.samples.rows.append((*where, incarnation, hits, misses, self.is_primary))


class MemcachedObserver(CacheObserver):
    """Counters, and slab classes."""

    def __init__(self, lab: Lab, node: Node, run_path: Path) -> None:
        super().__init__(lab, node, run_path)
        self.is_primary = True
        self._slabs = Recorder(run_path, SLAB_SAMPLES)
        self._recorded: dict[int, tuple[int, ...]] = {}

    async def _watch(self) -> None:
        address = self._lab.state.host_address(self.node.name)
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                reader, writer = await asyncio.open_connection(*address, limit=_LONGEST_STATS_BYTES)
                with closing(writer):
                    while True:
                        writer.write(b"stats\r\nstats slabs\r\nstats items\r\n")
                        self._note(*[await reader.readuntil(b"END\r\n") for _ in range(3)])
                        await asyncio.sleep(_PERIOD_S)
        finally:
            self._slabs.flush()

    def _note(self, general: bytes, slabs: bytes, items: bytes) -> None:
        stats = {name: int(value) for name, value in _STATS_FIELD.findall(general)}
        # In a container the process id is the same after a restart.
        incarnation = (stats[b"time"] - stats[b"uptime"]) << 22 | stats[b"pid"]
        # A lookup that also renews the entry is counted as a touch, and not as a get.
        hits = stats[b"get_hits"] + stats[b"touch_hits"]
        self._record(incarnation, hits, stats[b"get_misses"] + stats[b"touch_misses"])

        classes: defaultdict[int, dict[bytes, int]] = defaultdict(dict)
        for number, name, value in _SLAB_FIELD.findall(slabs + items):
            classes[int(number)][name] = int(value)
        where = (time.monotonic_ns(), self.node.name, self.node.region)
        for number, fields in classes.items():
            # `stats items` leaves out a class that is empty for now, and with it its evictions.
            before = self._recorded.get(number, ())
            evictions = before[-1] if before[:1] == (incarnation,) else 0
            figures = ({b"evicted": evictions} | fields).get
            row = (incarnation, number, *(figures(name, 0) for name in _SLAB_FIELDS))
            if row != before:
                self._recorded[number] = row
                self._slabs.rows.append((*where, *row))
        if len(self._slabs.rows) >= _SLAB_ROWS_PER_CHUNK:
            self._slabs.flush()


class RedisObserver(CacheObserver):
    """Counters, and keyspace notifications."""

    def __init__(self, lab: Lab, node: Node, run_path: Path) -> None:
        super().__init__(lab, node, run_path)
        before, found, after = (lab.state.topology.service.cache_key or "").partition("${key}")
        key = f"({KEY_PATTERN})"
        pattern = f"^{re.escape(before)}{key}{re.escape(after)}$" if found else key
        self._find_key = re.compile(pattern.encode()).search

    async def _watch(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._sample())
                tasks.create_task(self._listen())
        except* (RedisError, OSError):
            pass

    async def _sample(self) -> None:
        connection = self._connection()
        try:
            while True:
                await connection.send_command("INFO", "server", "stats", "replication")
                info = dict(_INFO_FIELD.findall(await connection.read_response()))
                self.is_primary = info[b"role"] == b"master"
                counts = (int(info[b"keyspace_hits"]), int(info[b"keyspace_misses"]))
                self._record(int(info[b"run_id"][:12], 16), *counts)
                await asyncio.sleep(_PERIOD_S)
        finally:
            await self._close(connection)

    async def _listen(self) -> None:
        connection = self._connection()
        try:
            await connection.send_command("PSUBSCRIBE", *_CHANNELS)
            while True:
                kind, *_, channel, name = await connection.read_response(push_request=True)
                if kind == b"pmessage" and (key := self._find_key(name)):
                    event = channel.rpartition(b":")[2].decode()
                    where = (time.monotonic_ns(), self.node.name, self.node.region)
                    self.events.rows.append((*where, event, key[1].decode()))
        finally:
            await self._close(connection)

    def _connection(self) -> Connection:
        state = self._lab.state
        host, port = state.host_address(self.node.name)
        return Connection(
            host=host,
            port=port,
            password=state.password,
            protocol=2,
            socket_timeout=None,
            socket_connect_timeout=_TIMEOUT_S,
            driver_info=None,
        )

    @staticmethod
    async def _close(connection: Connection) -> None:
        with suppress(RedisError, OSError):
            await connection.disconnect(nowait=True)
