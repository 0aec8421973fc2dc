"""Turns Postgres's log into one region's deletes: `python -m cachelab.reference.invalidator`."""

import asyncio
from functools import partial

from cachelab.reference import process
from cachelab.reference.assembly.invalidator import assemble_invalidator
from cachelab.reference.environment import Environment, read_environment


async def serve(env: Environment) -> None:
    feed, source = assemble_invalidator(env)
    answer = partial(feed.answer, lambda: source is None or source.ready())
    async with await asyncio.start_server(answer, env.host, env.port) as server:
        await (source.run() if source else server.serve_forever())


if __name__ == "__main__":
    process.run(serve(read_environment()))
