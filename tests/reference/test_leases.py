"""The fill protocol on a real Redis, with queries that end when the test says so."""

import asyncio
import time

import pytest

from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.cache.node import CacheError
from cachelab.reference.database.pool import UnavailableError
from cachelab.reference.reads.leases import LeasedFill
from tests.reference.parts import LONG_S, HeldLoad, connect, read_one, store_on
from tests.reference.servers import run, soon

pytestmark = pytest.mark.servers


class App:
    def __init__(self, redis):
        self._node, load = connect(redis), HeldLoad()
        self.queries = load.queries
        self._fill = LeasedFill(store_on(self._node), load, Keeping(LONG_S), LONG_S, 0.05)

    def read(self):
        async def fill(codes, values):
            await self._node.tried.wait()
            await self._fill.fill(dict.fromkeys(codes), values)

        return read_one(fill)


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
        node = connect(redis, timeout_s=0.5)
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


def test_a_returning_node_is_not_used_until_the_invalidator_has_had_time(redis):
    async def scenario():
        node = connect(redis, rejoin_wait_s=0.4)
        await node.tried.wait()
        lost_s = time.monotonic()
        redis.call("CLIENT", "KILL", "TYPE", "normal")
        await soon(lambda: not node.connected)
        assert isinstance(await node.send(("PING",)), CacheError)
        await soon(lambda: node.connected)
        assert time.monotonic() - lost_s >= 0.4

    run(scenario)
