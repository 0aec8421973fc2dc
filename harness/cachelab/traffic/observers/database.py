"""Sampling one Postgres server's counters."""

import asyncio
import time
from collections import Counter
from pathlib import Path

import asyncpg

from cachelab.history.recorder import Recorder
from cachelab.history.schema import DATABASE_SAMPLES, UNFINISHED_READS
from cachelab.lab.lab import Lab
from cachelab.lab.nodes import postgres
from cachelab.lab.nodes.postgres import HARNESS_USER, POSITION_SQL, SERVICE_USER
from cachelab.lab.plan import Node
from cachelab.traffic.observers.reads import ReadFilter

_PERIOD_S = 0.05
_TIMEOUT_S = 2

_OF_SERVICE = f"userid = '{SERVICE_USER}'::regrole"
_SAMPLE = f"""
select (extract(epoch from stats_reset) * 1e6)::bigint, dealloc, not pg_is_in_recovery(),
    ({POSITION_SQL})::bigint,
    (select array_agg(array[queryid, calls]) from pg_stat_statements(false) where {_OF_SERVICE}),
    (select array_agg(case when state = 'active' then query end) from pg_stat_get_activity(null)
     where usesysid = '{SERVICE_USER}'::regrole and backend_type = 'client backend'
       and state <> 'idle')
from pg_stat_statements_info
"""
_TEXTS = f"select queryid, query from pg_stat_statements where {_OF_SERVICE}"


class DatabaseObserver:
    """Keeps trying while the server is away. The gap in its samples says that it was."""

    def __init__(self, lab: Lab, node: Node, run_path: Path, is_read: ReadFilter) -> None:
        self.node = node
        self.samples = Recorder(run_path, DATABASE_SAMPLES)
        self.unfinished = Recorder(run_path, UNFINISHED_READS)
        self.statements: Counter[str] = Counter()
        """Calls of each read query, since this was last cleared."""
        self.lost_counts = False
        """Whether pg_stat_statements has had to forget statements."""
        self._lab = lab
        self._is_read = is_read
        self._connection: asyncpg.Connection | None = None
        self._turn = asyncio.Lock()
        self._reads_by_id: dict[int, str | None] = {}
        self._previous: tuple[int, int, Counter[int]] | None = None

    async def run(self) -> None:
        """Sample until cancelled."""
        try:
            while True:
                if self.node.name in self._lab.state.responsive:
                    await self.sample()
                await asyncio.sleep(_PERIOD_S)
        finally:
            self._disconnect()

    async def last_sample(self) -> None:
        """Just before a kill, which resets the counters and cuts off the queries in progress."""
        for _ in filter(self._is_read, await self.sample()):
            self.unfinished.rows.append((time.monotonic_ns(), self.node.name, self.node.region))

    async def sample(self) -> list[str]:
        """Record one sample. Returns the service's queries in progress."""
        async with self._turn:
            try:
                async with asyncio.timeout(_TIMEOUT_S):
                    return await self._sample()
            except (
                OSError,
                asyncpg.PostgresError,
                asyncpg.InterfaceError,
                asyncpg.InternalClientError,
            ):
                self._disconnect()
                return []

    async def _sample(self) -> list[str]:
        state, name = self._lab.state, self.node.name
        if self._connection is None:
            url = postgres.url(state, state.host_address(name), HARNESS_USER, "postgres")
            self._connection = await asyncpg.connect(url, ssl=False)
        asked_ns = time.monotonic_ns()
        [(incarnation, forgotten, is_primary, lsn, counts, busy)] = await self._connection.fetch(
            _SAMPLE
        )
        time_ns = (asked_ns + time.monotonic_ns()) // 2
        calls: Counter[int] = Counter()
        for query_id, count in counts or []:
            calls[query_id] += count
        if calls.keys() - self._reads_by_id.keys():
            for query_id, text in await self._connection.fetch(_TEXTS):
                self._reads_by_id[query_id] = text if text and self._is_read(text) else None
        self._tally(incarnation, forgotten, calls)
        reads = sum(count for query_id, count in calls.items() if self._reads_by_id.get(query_id))
        serves_reads = state.shard_of(name).readers[self.node.region] == name
        where = (time_ns, name, self.node.region, incarnation)
        self.samples.rows.append((*where, reads, len(busy or []), is_primary, serves_reads, lsn))
        return [query for query in busy or [] if query]

    def _tally(self, incarnation: int, forgotten: int, calls: Counter[int]) -> None:
        if self._previous:
            was_incarnation, was_forgotten, was_calls = self._previous
            continued = incarnation == was_incarnation
            self.lost_counts |= forgotten > (was_forgotten if continued else 0)
            for query_id, count in (calls - was_calls if continued else calls).items():
                if text := self._reads_by_id.get(query_id):
                    self.statements[text] += count
        self._previous = incarnation, forgotten, calls

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.terminate()
        self._connection = None
