"""The replication connection to the primary, and the slot behind it."""

import asyncio
import os
from collections.abc import AsyncGenerator
from typing import Any

import psycopg2
from psycopg2.extras import LogicalReplicationConnection, ReplicationCursor

from cachelab.reference.changes.commit import Commit
from cachelab.reference.changes.pgoutput import Decoder
from cachelab.reference.migrate import PUBLICATION
from cachelab.reference.process import log

SILENCE_LIMIT_S = 60  # a partition ends by itself, and to reconnect takes many round trips
MESSAGES_PER_TURN = 500

_FIND_SLOT = """
select slot, confirmed_flush_lsn - '0/0', pg_current_wal_flush_lsn() - '0/0'
from cache_streams join pg_replication_slots on slot_name = slot
where region = %(region)s and database_started = %(database_started)s
  and slot = coalesce(%(slot)s, slot) and wal_status <> 'lost'
"""
_EVICT_HOLDERS = """
select pg_terminate_backend(active_pid, 1000) from pg_replication_slots
where slot_name ~ %(pattern)s and active;
"""
_CREATE_SLOT = """
select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name ~ %(pattern)s;
select pg_create_logical_replication_slot(%(slot)s, 'pgoutput')
"""
_RECORD_SLOT = """
delete from cache_streams where region = %(region)s;
insert into cache_streams values (%(region)s, %(slot)s, %(database_started)s, pg_current_xact_id())
"""


class Stream:
    """Opening one blocks, so do that in a thread. Afterwards nothing does."""

    def __init__(self, url: str, region: str, database_started: str, known: str | None) -> None:
        """Carry on with the region's slot if that is sound, or else replace it.

        It is sound if it was made for this run of the region's database and, should the caller
        have been reading a slot (`known`), is that one. A slot that we once left is never taken
        up again: the cache has since held values from some other history.
        """
        self._connection = psycopg2.connect(
            url,
            connection_factory=LogicalReplicationConnection,
            connect_timeout=SILENCE_LIMIT_S,
            client_encoding="utf8",
            options=f"-c wal_sender_timeout={SILENCE_LIMIT_S}s -c synchronous_commit=local",
        )
        # libpq closes its descriptor as soon as a write fails, even while the loop is watching it.
        self._socket = os.dup(self._connection.fileno())
        self._cursor: ReplicationCursor = self._connection.cursor()
        prefix = f"cache_{region.replace('-', '_')}_"
        names = {
            "region": region,
            "database_started": database_started,
            "slot": known,
            "pattern": f"^{prefix}[0-9a-f]{{8}}$",
        }
        try:
            found = self._first_row(_EVICT_HOLDERS + _FIND_SLOT, names)
            self.is_new = not found
            if not found:
                names["slot"] = prefix + os.urandom(4).hex()
                self._cursor.execute(_CREATE_SLOT, names)
                found = self._first_row(f"{_RECORD_SLOT}; {_FIND_SLOT}", names)
                log.info("new stream %s", names["slot"])
            if not found:
                raise ConnectionError("the new slot was dropped at once")
        except BaseException:
            self.close()
            raise
        self.name: str = found[0]
        self.acknowledged = int(found[1])
        """The slot's position when it was opened. Earlier commits cannot be had again."""
        self.log_end = int(found[2])
        """Where the primary's log ended then."""

    def start(self, position: int) -> None:
        """Blocks for one round trip."""
        options = {"proto_version": "1", "publication_names": PUBLICATION}
        self._cursor.start_replication(self.name, start_lsn=position, options=options)

    async def commits(self, decoder: Decoder) -> AsyncGenerator[Commit, None]:
        position = 0
        while True:
            for _ in range(MESSAGES_PER_TURN):
                message = self._cursor.read_message()
                if message is None:
                    if not decoder.in_transaction and self._cursor.wal_end > position:
                        position = self._cursor.wal_end  # from a keepalive
                        yield Commit(position)
                    await self._readable()
                    break
                if commit := decoder.feed(message.payload):
                    position = commit.position
                    yield commit
            else:
                await asyncio.sleep(0)

    def acknowledge(self, position: int) -> None:
        """Also asks for a keepalive, so that a healthy primary is never silent."""
        self._cursor.send_feedback(flush_lsn=position, reply=True)  # type: ignore[no-untyped-call]

    def close(self) -> None:
        self._connection.close()
        os.close(self._socket)

    def _first_row(self, sql: str, names: dict[str, str | None]) -> tuple[Any, ...] | None:
        self._cursor.execute(sql, names)
        return self._cursor.fetchone()

    async def _readable(self) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._socket, readable.set)
        try:
            async with asyncio.timeout(SILENCE_LIMIT_S):
                await readable.wait()
        finally:
            loop.remove_reader(self._socket)
