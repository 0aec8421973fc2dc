"""The link shortener: `python -m cachelab.reference.app`. With `loader`, its cache service."""

import sys

from cachelab.reference import process

MAX_CLIENTS = 16_384


async def serve() -> None:
    with process.starting_up():
        from granian.constants import HTTPModes, Interfaces
        from granian.log import LogLevels
        from granian.server.embed.asyncio import Server

        from cachelab.reference.assembly.app import assemble_app, assemble_loader
        from cachelab.reference.environment import read_environment

        env = read_environment()
        api = assemble_loader(env) if sys.argv[1:] == ["loader"] else assemble_app(env)
    # The embedded server runs in this process; Granian's usual one would start a second.
    await Server(
        api,
        address=env.host,
        port=env.port,
        interface=Interfaces.ASGINL,
        http=HTTPModes.http1,
        websockets=False,
        backlog=MAX_CLIENTS,
        log_level=LogLevels.error,
    ).serve()


if __name__ == "__main__":
    process.run(serve())
