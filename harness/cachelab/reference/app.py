"""The link shortener: `python -m cachelab.reference.app`."""

from datetime import timedelta
from functools import partial
from typing import Any

from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels
from granian.server.embed.asyncio import Server

from cachelab.reference import process
from cachelab.reference.api import Api
from cachelab.reference.cache.cluster import Cluster
from cachelab.reference.cache.node import Node
from cachelab.reference.cache.router import Modulo, Router
from cachelab.reference.cache.store import RedisStore
from cachelab.reference.database.links import LONE_READS, SHARED_READS, WRITES
from cachelab.reference.database.pool import Pool
from cachelab.reference.environment import Environment, read_environment
from cachelab.reference.reads.leases import LeasedFill
from cachelab.reference.reads.reader import FromDatabase, LookAside, Reader, Tier

WRITE_CONNECTIONS = 16
WRITE_WAIT_S = 5
DIRECT_CONNECTIONS = 16
DIRECT_WAIT_S = 30
MAX_CLIENTS = 16_384
# A promoted replica lacks every delete since its primary died, until the invalidator finds it.
TAKEOVER_WAIT_S = 0.25


def assemble(env: Environment) -> Api:
    """The only place in the app that branches on settings."""
    cache, read_url = env.settings.cache, env.database_read_url
    connect = partial(Node, password=env.cache_password, timeout_s=cache.timeout.total_seconds())
    cluster = Cluster(env.cache_nodes, connect, TAKEOVER_WAIT_S)
    writes = Pool("writes", env.database_write_url, WRITES, WRITE_CONNECTIONS, WRITE_WAIT_S)
    misses = Pool(
        "misses", read_url, SHARED_READS, cache.miss_limit, cache.miss_wait.total_seconds()
    )
    pools: list[Pool[Any, Any]] = [writes, misses]

    def look_aside(tier: Tier, router: Router, ttl: timedelta, on_failure: Reader) -> Reader:
        store = RedisStore(router)
        fill = LeasedFill(store, misses.submit, ttl, cache.lease_ttl)
        return LookAside(tier, store, fill, on_failure)

    on_failure: Reader = FromDatabase(misses.submit)
    if cache.on_failure == "database":
        direct = Pool("direct reads", read_url, LONE_READS, DIRECT_CONNECTIONS, DIRECT_WAIT_S)
        pools.append(direct)
        on_failure = FromDatabase(direct.submit)
    elif env.gutter_nodes:
        gutter = Modulo([connect(address) for address in env.gutter_nodes])
        on_failure = look_aside(Tier.GUTTER, gutter, min(cache.ttl, cache.gutter_ttl), on_failure)

    async def healthy() -> bool:
        return all(pool.ready for pool in pools) and await cluster.serving()

    return Api(look_aside(Tier.CACHE, cluster, cache.ttl, on_failure), writes.submit, healthy)


async def serve(env: Environment) -> None:
    # The embedded server runs in this process; Granian's usual one would start a second.
    await Server(
        assemble(env),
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
