"""All of a run's observers, on a thread of their own."""

import asyncio
import threading
from collections.abc import Coroutine, Iterable
from pathlib import Path
from typing import Any, Self

import uvloop

from cachelab.history.recorder import Recorder
from cachelab.history.schema import STATEMENTS
from cachelab.lab.lab import Lab
from cachelab.lab.plan import CACHE_ROLES
from cachelab.traffic.observers.cache import MemcachedObserver, RedisObserver
from cachelab.traffic.observers.database import DatabaseObserver
from cachelab.traffic.observers.reads import ReadFilter

_FLUSH_PERIOD_S = 0.5


class Observers:
    """Record from entering the block to leaving it."""

    def __init__(self, lab: Lab, run_path: Path, is_read: ReadFilter) -> None:
        plan = lab.state.plan
        self.databases = [DatabaseObserver(lab, n, run_path, is_read) for n in plan.having("db")]
        kind = RedisObserver if plan.cache.engine == "redis" else MemcachedObserver
        self.caches = [kind(lab, node, run_path) for node in plan.having(*CACHE_ROLES)]
        self._lab = lab
        self._statements = Recorder(run_path, STATEMENTS)
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._stopping = asyncio.Event()

    def __enter__(self) -> Self:
        self._thread.start()
        self._running = asyncio.run_coroutine_threadsafe(self._run(), self._loop)
        self._lab.before_kill = self._before_kill
        return self

    def __exit__(self, *_: object) -> None:
        self._lab.before_kill = lambda _: None
        self._loop.call_soon_threadsafe(self._stopping.set)
        try:
            self._running.result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def sample_databases(self) -> None:
        """Take a sample now, so that what follows is counted apart from what went before."""
        responsive = self._lab.state.responsive
        self._wait(it.sample() for it in self.databases if it.node.name in responsive)

    def begin_load(self) -> None:
        """Statements are counted from here."""
        self.sample_databases()
        for observer in self.databases:
            self._loop.call_soon_threadsafe(observer.statements.clear)

    def end_load(self) -> None:
        """Record the statements counted since `begin_load`."""
        self.sample_databases()
        for observer in self.databases:
            name, region = observer.node.name, observer.node.region
            calls = observer.statements.copy()
            self._statements.rows.extend((name, region, *entry) for entry in calls.items())
        self._statements.flush()

    def _before_kill(self, nodes: set[str]) -> None:
        awake = nodes - self._lab.state.paused
        self._wait(it.last_sample() for it in self.databases if it.node.name in awake)

    def _wait(self, steps: Iterable[Coroutine[Any, Any, object]]) -> None:
        for future in [asyncio.run_coroutine_threadsafe(step, self._loop) for step in steps]:
            future.result()

    async def _run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                work = [it.run() for it in self.databases] + [it.run() for it in self.caches]
                tasks = [group.create_task(step) for step in (*work, self._keep_flushing())]
                await self._stopping.wait()
                for task in tasks:
                    task.cancel()
        except* OSError as failures:
            raise failures.exceptions[0] from None
        self._flush()

    async def _keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_PERIOD_S)
            self._flush()

    def _flush(self) -> None:
        for database in self.databases:
            database.samples.flush()
            database.unfinished.flush()
        for cache in self.caches:
            cache.samples.flush()
            cache.events.flush()
