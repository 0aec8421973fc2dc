"""The fill protocol on a real Redis, with queries that end when the test says so."""

import asyncio
import time
from datetime import timedelta

import pytest

from cachelab.reference.cache.node import CacheError, Node
from cachelab.reference.cache.router import Modulo
from cachelab.reference.cache.store import RedisStore
from cachelab.reference.database.pool import UnavailableError
from cachelab.reference.reads.leases import LeasedFill
from tests.reference.servers import PASSWORD

pytestmark = pytest.mark.servers
LONG = timedelta(minutes=10)


@pytest.fixture
def redis(shared):
    shared.gutter.call("FLUSHALL")
    return shared.gutter


class App:
    def __init__(self, redis, timeout_s=30):
        self.node = Node(redis.address, PASSWORD, timeout_s)
        self.queries = asyncio.Queue()
        self._fill = LeasedFill(RedisStore(Modulo([self.node])), self._load, LONG, LONG)

    async def _load(self, codes):
        self.queries.put_nowait(result := asyncio.Future())
        return dict.fromkeys(codes, await result)

    def read(self):
        async def read():
            await self.node.tried.wait()
            values = {}
            await self._fill.fill([b"k"], values)
            return values[b"k"]

        return asyncio.create_task(read())


def run(scenario):
    asyncio.run(asyncio.wait_for(scenario(), 30))


def test_a_herd_shares_one_query(redis):
    async def scenario():
        app = App(redis)
        readers = [app.read() for _ in range(50)]
        (await app.queries.get()).set_result(b"one")
        assert await asyncio.gather(*readers) == [b"one"] * 50
        assert app.queries.empty()

    run(scenario)


def test_a_query_from_before_a_delete_is_neither_stored_nor_shared(redis):
    async def scenario():
        app = App(redis)
        early, early_query = app.read(), await app.queries.get()
        redis.call("DEL", "link:k")
        late, late_query = app.read(), await app.queries.get()
        late_query.set_result(b"new")
        assert await late == b"new"
        early_query.set_result(b"old")
        assert await early == b"old"
        assert redis.call("GET", "link:k") == b"vnew"

    run(scenario)


def test_a_dead_holders_lease_does_not_block_readers(redis):
    async def scenario():
        redis.call("SET", "link:k", "ldead")
        app = App(redis)
        reader = app.read()
        (await app.queries.get()).set_result(b"one")
        assert await reader == b"one"
        assert redis.call("GET", "link:k") == b"ldead"

    run(scenario)


def test_a_failed_query_gives_its_lease_back(redis):
    async def scenario():
        app = App(redis)
        reader = app.read()
        (await app.queries.get()).set_exception(UnavailableError())
        with pytest.raises(UnavailableError):
            await reader
        assert not redis.call("EXISTS", "link:k")

    run(scenario)


def test_our_own_pause_is_not_the_nodes_timeout(redis):
    async def scenario():
        node = App(redis, timeout_s=0.5).node
        await node.tried.wait()
        redis.process.suspend()
        try:
            reply = node.send(("PING",))
            await asyncio.sleep(0)
            time.sleep(0.6)
            await asyncio.sleep(0.001)
        finally:
            redis.process.resume()
        assert not isinstance(await reply, CacheError)

    run(scenario)
