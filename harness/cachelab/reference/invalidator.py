"""Turns Postgres's log into one region's deletes: `python -m cachelab.reference.invalidator`."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

from cachelab.reference import process
from cachelab.reference.cache.cluster import Cluster
from cachelab.reference.cache.node import Node
from cachelab.reference.changes.fleet import Fleet
from cachelab.reference.changes.source import PrimaryLog
from cachelab.reference.environment import Environment, read_environment

PATIENCE = 5
"""In multiples of the app's timeout: a slow node that the app still reads must get its deletes."""


def assemble(env: Environment) -> PrimaryLog:
    """The only place in the invalidator that reads settings."""
    timeout_s = PATIENCE * env.settings.cache.timeout.total_seconds()
    connect = partial(Node, password=env.cache_password, timeout_s=timeout_s)
    fleet = Fleet(Cluster(env.cache_nodes, connect), [*map(connect, env.gutter_nodes)])
    delay_s = env.settings.invalidator.delay.total_seconds()
    return PrimaryLog(env.database_write_url, env.database_read_url, env.region, delay_s, fleet)


async def _answer_probe(
    ready: Callable[[], bool], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    with (
        contextlib.closing(writer),
        contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError),
    ):
        await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), timeout=5)
        status = b"200 OK" if ready() else b"503 Service Unavailable"
        writer.write(b"HTTP/1.1 %s\r\ncontent-length: 0\r\nconnection: close\r\n\r\n" % status)


async def serve(env: Environment) -> None:
    source = assemble(env)
    async with await asyncio.start_server(partial(_answer_probe, source.ready), env.host, env.port):
        await source.run()


if __name__ == "__main__":
    process.run(serve(read_environment()))
