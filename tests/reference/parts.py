"""Single parts of the service in the test's own event loop, with a database that the test plays."""

import asyncio

from cachelab.reference.cache.node import Node
from cachelab.reference.cache.redis import Redis
from cachelab.reference.cache.ring import ServerList
from cachelab.reference.database.links import Row
from tests.reference.servers import PASSWORD

LONG_S = 600
_ENGINE = Redis(PASSWORD)


def connect(redis, timeout_s=30, rejoin_wait_s=0):
    return Node(redis.address, _ENGINE.dialect, timeout_s, rejoin_wait_s)


def store_on(node):
    return _ENGINE.store(ServerList([node]).run)


class HeldLoad:
    """Each query is a future in `queries`, and ends when the test gives it a value."""

    def __init__(self):
        self.queries = asyncio.Queue()

    async def __call__(self, codes):
        self.queries.put_nowait(result := asyncio.Future())
        return dict.fromkeys(codes, Row(await result))


def read_one(read):
    async def value():
        await read([b"k"], values := {})
        return values[b"k"]

    return asyncio.create_task(value())
