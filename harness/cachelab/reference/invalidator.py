"""Turns Postgres's log into one region's deletes: `python -m cachelab.reference.invalidator`."""

import asyncio
from functools import partial

from cachelab.reference import process


async def serve() -> None:
    with process.starting_up():
        from cachelab.reference.assembly.invalidator import assemble_invalidator
        from cachelab.reference.environment import read_environment

        env = read_environment()
        feed, source = assemble_invalidator(env)
    answer = partial(feed.answer, lambda: source is None or source.ready())
    async with await asyncio.start_server(answer, env.host, env.port) as server:
        await (source.run() if source else server.serve_forever())


if __name__ == "__main__":
    process.run(serve())
