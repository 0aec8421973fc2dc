"""Which of the primary's commits a query in the region's own database would see."""

from typing import NamedTuple

import asyncpg

from cachelab.reference.changes.commit import Commit

TIMEOUT_S = 30
_XID_RANGE = 2**32

# On a primary, a commit from just before the slot's start may still be waiting for a synchronous
# standby. The stream will never name it, so wait until all that is older than the row has ended.
_LOOK = """
select case when pg_is_in_recovery() then pg_last_wal_replay_lsn() end, pg_current_snapshot()
from cache_streams
where slot = $1 and (pg_is_in_recovery() or pg_snapshot_xmin(pg_current_snapshot()) > created_xid)
"""


class View(NamedTuple):
    replayed: int | None
    """A standby's replay position. Its snapshot lists no running transactions, so is no use."""
    next_xid: int
    running_xids: frozenset[int]

    def shows(self, commit: Commit) -> bool:
        if commit.xid is None:
            return True
        if self.replayed is not None:
            return self.replayed >= commit.position
        # The stream's ids have 32 bits and wrap around; the snapshot's have 64.
        age = (self.next_xid - commit.xid) % _XID_RANGE
        return 0 < age < _XID_RANGE // 2 and self.next_xid - age not in self.running_xids


class RegionDatabase:
    def __init__(self, connection: asyncpg.Connection) -> None:
        self._connection = connection

    async def started(self) -> str:
        """Changes when the server restarts, or its address leads to another."""
        query = "select extract(epoch from pg_postmaster_start_time())::text"
        return str(await self._connection.fetchval(query))

    async def look(self, stream: str) -> View | None:
        """None unless the database has the stream's row, and so shares the stream's history."""
        row = await self._connection.fetchrow(_LOOK, stream)
        if row is None:
            return None
        replayed, (_, next_xid, running_xids) = row
        return View(replayed, next_xid, frozenset(running_xids))
