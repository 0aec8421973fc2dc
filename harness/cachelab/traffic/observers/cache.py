"""Watching one cache server: its hit counters, and what happens to the run's keys."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from redis import RedisError
from redis.asyncio import Connection

from cachelab.history.recorder import Recorder
from cachelab.history.schema import CACHE_EVENTS, CACHE_SAMPLES
from cachelab.lab.lab import Lab
from cachelab.lab.nodes import memcached
from cachelab.lab.plan import Node
from cachelab.traffic.keys import KEY_PATTERN

_PERIOD_S = 0.25
_RETRY_S = 0.05
_TIMEOUT_S = 2
_CHANNELS = [f"__keyevent@*__:{event}" for event in ("set", "del", "expired", "evicted")]
_INFO_FIELD = re.compile(rb"^(run_id|role|keyspace_hits|keyspace_misses):(\w+)", re.MULTILINE)


class CacheObserver(ABC):
    """Keeps trying while the server is away."""

    def __init__(self, lab: Lab, node: Node, run_path: Path) -> None:
        self.node = node
        self.samples = Recorder(run_path, CACHE_SAMPLES)
        self.events = Recorder(run_path, CACHE_EVENTS)
        self.is_primary = False
        self._lab = lab

    @abstractmethod
    async def run(self) -> None:
        """Watch until cancelled."""

    def _record(self, incarnation: int, hits: int, misses: int) -> None:
        where = (time.monotonic_ns(), self.node.name, self.node.region)
        self.samples.rows.append((*where, incarnation, hits, misses, self.is_primary))


class MemcachedObserver(CacheObserver):
    """Counters only."""

    async def run(self) -> None:
        self.is_primary = True
        while True:
            if stats := await asyncio.to_thread(memcached.stats, self._lab.state, self.node.name):
                # In a container the process id is the same after a restart, but the counts fall.
                self._record(stats["pid"], stats["get_hits"], stats["get_misses"])
            await asyncio.sleep(_PERIOD_S)


class RedisObserver(CacheObserver):
    """Counters, and keyspace notifications."""

    def __init__(self, lab: Lab, node: Node, run_path: Path) -> None:
        super().__init__(lab, node, run_path)
        before, found, after = (lab.state.topology.service.cache_key or "").partition("${key}")
        key = f"({KEY_PATTERN})"
        pattern = f"^{re.escape(before)}{key}{re.escape(after)}$" if found else key
        self._find_key = re.compile(pattern.encode()).search

    async def run(self) -> None:
        while True:
            if self.node.name in self._lab.state.responsive:
                try:
                    async with asyncio.TaskGroup() as tasks:
                        tasks.create_task(self._sample())
                        tasks.create_task(self._listen())
                except* (RedisError, OSError):
                    pass
            await asyncio.sleep(
                _RETRY_S if self.node.name in self._lab.state.enrolled else _PERIOD_S
            )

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
            socket_timeout=None,  # a paused server answers when it is resumed
            socket_connect_timeout=_TIMEOUT_S,
            driver_info=None,
        )

    @staticmethod
    async def _close(connection: Connection) -> None:
        with suppress(RedisError, OSError):
            await connection.disconnect(nowait=True)
