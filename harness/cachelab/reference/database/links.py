"""The queries on the table `links`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

import asyncpg

from cachelab.reference.database.pool import UnavailableError, Work

_SELECT = "select code, url, xmin from links where code = any($1::text[])"
_UPSERT = "insert into links values ($1, $2) on conflict (code) do update set url = excluded.url"
_DELETE = "delete from links where code = $1"
# After a crash a standby admits queries while it is still replaying its own WAL, and so shows
# older data than it did before. It first asks for streaming, which sets this position, at the end.
_REPLAYING = "select pg_is_in_recovery() and pg_last_wal_receive_lsn() is null"

SILENCE_LIMIT_S = 3
WRITE_TIMEOUT_S = 15


class Row(NamedTuple):
    value: bytes | None
    """None if there is no such link."""
    xid: int | None = None
    """The transaction that wrote it, where that is known."""


ABSENT = Row(None)
Rows = Mapping[bytes, Row]
Load = Callable[[Sequence[bytes]], Awaitable[Rows]]
"""The result has every code asked for, and may have more."""


class Write(NamedTuple):
    code: str
    url: str | None
    """None deletes the link."""
    dry_run: bool = False

    @property
    def value(self) -> bytes | None:
        return None if self.url is None else self.url.encode()


Save = Callable[[Write], Awaitable[None]]


async def _prepare_reads(
    timeout_s: float, connection: asyncpg.Connection
) -> Callable[[list[Sequence[bytes]]], Awaitable[Rows]]:
    select = await connection.prepare(_SELECT)
    if await connection.fetchval(_REPLAYING):
        raise UnavailableError("the standby is still replaying its own log")
    # A backend does not notice that its client gave up, and would go on with the query.
    await connection.execute(f"set statement_timeout = {ceil(timeout_s * 1000)}")

    async def read(batch: list[Sequence[bytes]]) -> Rows:
        rows = {code: ABSENT for codes in batch for code in codes}
        for code, url, xid in await select.fetch([code.decode() for code in rows]):
            rows[code.encode()] = Row(url.encode(), xid)
        return rows

    return read


async def _prepare_writes(
    connection: asyncpg.Connection,
) -> Callable[[list[Write]], Awaitable[None]]:
    upsert = await connection.prepare(_UPSERT)
    delete = await connection.prepare(_DELETE)
    await connection.execute("select")  # ends the transaction in which preparing locked the table

    async def write(batch: list[Write]) -> None:
        batch = sorted(batch, key=lambda write: write.code)  # one lock order, so no deadlocks
        if batch[0].dry_run:
            await connection.execute("begin")
        if batch[0].url is None:
            await delete.executemany([(write.code,) for write in batch])
        else:
            await upsert.executemany([(write.code, write.url) for write in batch])
        if batch[0].dry_run:
            await connection.execute("rollback")

    return write


def _same_statement(one: Write, other: Write) -> bool:
    return (one.url is None, one.dry_run) == (other.url is None, other.dry_run)


def reads(shared: bool, timeout_s: float) -> Work[Sequence[bytes], Rows]:
    prepare = partial(_prepare_reads, timeout_s)
    return Work(prepare, lambda one, other: shared, max(timeout_s, SILENCE_LIMIT_S))


WRITES = Work(_prepare_writes, _same_statement, WRITE_TIMEOUT_S)
