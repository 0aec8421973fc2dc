"""One contract for both engines, reached directly and through twemproxy."""

import asyncio

import pytest

from cachelab.reference.assembly.servers import Servers as Assembly
from cachelab.reference.cache import entry
from cachelab.reference.cache.node import CacheError
from cachelab.reference.cache.store import Put, Swap
from cachelab.reference.environment import Environment
from tests.reference.parts import LONG_S
from tests.reference.servers import Memcached, Redis, Servers, run, variables_for

pytestmark = pytest.mark.servers
ODD_CODES = [
    b"a b",
    b"a\r\nflush_all",
    b"a\tb\x7f",
    b"k" * 245,
    b"k" * 246,
    b"k" * 1024,
    "é{x}".encode(),
    entry.copy_of(b"a", 1),
    entry.marker_of(b"a b", b"hold"),
]


def environment_for(servers, nodes, routing):
    cache = {"routing": routing, "timeout": "30s"}
    variables = variables_for(servers, "w", "r", nodes, cache=cache)
    return Environment(port=1, **{name.lower(): it for name, it in variables.items()})


@pytest.fixture(
    scope="module",
    params=[(engine, routing) for engine in (Redis, Memcached) for routing in ("ring", "proxy")],
    ids=lambda it: f"{it[0].__name__}-{it[1]}",
)
def check(request):
    """Runs a scenario on the store of two servers."""
    engine, routing = request.param
    with Servers() as servers:
        nodes = [engine(servers), engine(servers)]
        env = environment_for(servers, nodes, routing)

        def check(scenario):
            async def on_store():
                assembly = Assembly(env, 30)
                [router] = assembly.routers
                while not await router.serving():
                    await asyncio.sleep(0.002)
                await scenario(assembly.store(router))

            run(on_store)

        yield check


def test_entries_are_opaque_and_deletes_idempotent(check):
    entries = [b"v", b"n", b"v\r\nEND\r\n", b"v\0\xff", b"v" * 500_000]
    codes = [b"opaque%d" % number for number in range(len(entries))]

    async def scenario(store):
        await store.put([Put(*it, LONG_S) for it in zip(codes, entries, strict=True)])
        assert await store.get([*codes, b"absent"]) == [*entries, None]
        replies = await store.delete(codes * 2)
        assert not any(isinstance(it, CacheError) for it in replies)
        assert await store.get(codes) == [None] * len(codes)

    check(scenario)


def test_any_code_has_an_entry_of_its_own(check):
    async def scenario(store):
        await store.put([Put(code, b"v" + code, LONG_S) for code in ODD_CODES])
        assert await store.get(ODD_CODES) == [b"v" + code for code in ODD_CODES]
        await store.delete(ODD_CODES)
        assert await store.get(ODD_CODES) == [None] * len(ODD_CODES)

    check(scenario)


@pytest.mark.parametrize("held", [None, b"lone"])
def test_a_swap_changes_only_what_it_expected(check, held):
    cases = [(expected, new) for expected in (None, b"lone", b"ltwo") for new in (None, b"vnew")]
    codes = [b"swap %r %r %r" % (held, *case) for case in cases]

    async def scenario(store):
        await store.put([Put(code, held, LONG_S) for code in codes if held])
        swaps = [Swap(code, *case, LONG_S) for code, case in zip(codes, cases, strict=True)]
        assert await store.swap(swaps) == [held] * len(cases)
        assert await store.get(codes) == [new if it == held else held for it, new in cases]

    check(scenario)


def test_one_of_many_racing_swaps_wins(check):
    async def scenario(store):
        leases = [b"l%d" % number for number in range(20)]
        found = await asyncio.gather(*(store.swap([Swap(b"race", None, it, 60)]) for it in leases))
        assert found.count([None]) == 1
        assert found.count([leases[found.index([None])]]) == len(leases) - 1

    check(scenario)


def test_a_ttl_of_over_thirty_days_is_not_a_date(check):
    async def scenario(store):
        await store.put([Put(b"lasting", b"v", 40 * 24 * 3600)])
        assert await store.get([b"lasting"]) == [b"v"]

    check(scenario)


def test_twemproxy_is_reached_though_the_server_behind_it_is_dead(servers):
    node = Memcached(servers)
    env = environment_for(servers, [node], "proxy")
    node.kill()

    async def scenario():
        [proxy] = Assembly(env, 30).routers[0].nodes
        await proxy.tried.wait()
        assert proxy.connected

    run(scenario)
