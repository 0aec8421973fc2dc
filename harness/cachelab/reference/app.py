"""The link shortener: `python -m cachelab.reference.app`. With `loader`, its cache service."""

import sys

from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels
from granian.server.embed.asyncio import Server

from cachelab.reference import process
from cachelab.reference.assembly.app import assemble_app, assemble_loader
from cachelab.reference.environment import Environment, read_environment

MAX_CLIENTS = 16_384


async def serve(env: Environment) -> None:
    # The embedded server runs in this process; Granian's usual one would start a second.
    await Server(
        assemble_loader(env) if sys.argv[1:] == ["loader"] else assemble_app(env),
        address=env.host,
        port=env.port,
        interface=Interfaces.ASGINL,
        http=HTTPModes.http1,
        websockets=False,
        backlog=MAX_CLIENTS,
        log_level=LogLevels.error,
    ).serve()


if __name__ == "__main__":
    process.run(serve(read_environment()))
