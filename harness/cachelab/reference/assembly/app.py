"""The app and the cache service: readers stacked from the database up, and the way of writing."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from cachelab.reference.api import Api
from cachelab.reference.assembly.servers import Servers
from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.cache.router import Router
from cachelab.reference.cache.store import Store
from cachelab.reference.changes.eviction import HOLD_OFF_MARKER
from cachelab.reference.database import links
from cachelab.reference.database.links import Load, Save, Write
from cachelab.reference.database.pool import Pool, UnavailableError
from cachelab.reference.database.shards import load_from_shards, save_to_shards
from cachelab.reference.environment import Environment, refuse_to_start
from cachelab.reference.reads import loads
from cachelab.reference.reads.hot_copies import HotCopies
from cachelab.reference.reads.l1 import InProcess
from cachelab.reference.reads.leases import LeasedFill
from cachelab.reference.reads.reader import (
    ByPrefix,
    Either,
    Fill,
    FromDatabase,
    LookAside,
    OneByOne,
    Reader,
)
from cachelab.reference.reads.subscription import Subscription
from cachelab.reference.reads.unleased import UnleasedFill, keep_blindly, keep_if_current
from cachelab.reference.writes import around, through
from cachelab.reference.writes.behind import WriteBehind
from cachelab.reference.writes.places import Places

WRITE_CONNECTIONS = 16
WRITE_WAIT_S = 5
DIRECT_CONNECTIONS = 16
DIRECT_WAIT_S = 30
# A node that returns, or a promoted replica, lacks deletes until the invalidator finds it.
REJOIN_WAIT_S = 0.25


def assemble_app(env: Environment) -> Api:
    if missing := _missing_callees(env):
        refuse_to_start(f"{name}: lacks an address that these settings need" for name in missing)
    parts = _Parts(env)
    return Api(parts.reader(), parts.save(), parts.healthy)


def assemble_loader(env: Environment) -> Api:
    async def refuse(write: Write) -> None:
        raise UnavailableError("the cache service takes no writes")

    parts = _Parts(env)
    return Api(parts.cache_reader(), refuse, parts.healthy)


def _missing_callees(env: Environment) -> list[str]:
    """Without one the app would be another design, such as an L1 that nothing invalidates."""
    cache = env.settings.cache
    is_missing = {
        "INVALIDATORS": cache.listens_to_invalidators and not env.invalidators,
        "LOADER": cache.reads == "look-through" and not env.loader,
        "PROXY": cache.routing == "proxy" and not env.proxy,
        "OTHER_APPS": cache.warm_from not in (None, env.region, *env.other_apps),
    }
    return [name for name in is_missing if is_missing[name]]


class _Parts:
    def __init__(self, env: Environment) -> None:
        self._env, self._cache = env, env.settings.cache
        self._servers = Servers(
            env, self._cache.timeout.total_seconds(), REJOIN_WAIT_S, self._cache.follow_redirects
        )
        self._pools: list[Pool[Any, Any]] = []
        self._routers: list[Router] = []
        heard = env.invalidators if self._cache.listens_to_invalidators else ()
        self._feeds = [*map(Subscription, heard)]

    async def healthy(self) -> bool:
        is_connected = all(it.ready for it in self._pools) and all(
            it.connected for it in self._feeds
        )
        return is_connected and all([await router.serving() for router in self._routers])

    def reader(self) -> Reader:
        if self._env.loader:
            reader = self._remote(self._env.loader[0], FromDatabase(self._uncached))
        else:
            reader = self.cache_reader()
        if self._cache.l1.entries:
            reader = self._in_process(reader)
        if bound := self._cache.staleness_bound:
            bound_s = bound.total_seconds()

            def is_within_bound(codes: Sequence[bytes]) -> bool:
                return time.monotonic() - min(it.fresh_as_of_s for it in self._feeds) <= bound_s

            reader = Either(is_within_bound, reader, FromDatabase(self._from_primary))
        return reader

    def cache_reader(self) -> Reader:
        cache, servers, on_failure = self._cache, self._servers, self._failure_policy()
        self._routers += servers.routers
        reader, *pooled = (
            self._look_aside(router, servers.keeping, on_failure) for router in servers.routers
        )
        for pool, own in zip(cache.pools.values(), pooled, strict=True):
            if pool.prefix:
                reader = ByPrefix(pool.prefix.encode(), own, reader)
            else:
                reader = Either(lambda codes: len(codes) > 1, own, reader)
        return HotCopies(reader, cache.copies, cache.hot_above) if cache.copies > 1 else reader

    def save(self) -> Save:
        cache, servers = self._cache, self._servers
        pools = [
            Pool("writes", url, links.WRITES, WRITE_CONNECTIONS, WRITE_WAIT_S)
            for url in self._env.database_write_url
        ]
        self._pools += pools
        save = save_to_shards([pool.submit for pool in pools])
        if cache.writes == "around" and cache.invalidation != "app" and not cache.remote_markers:
            return save
        self._routers += servers.routers
        places = Places([servers.store(it) for it in servers.every_router], cache.copies)
        if cache.remote_markers:
            save = around.marking(save, places, cache.marker_ttl.total_seconds())
        if cache.writes == "behind":
            delay_s = cache.write_behind_delay.total_seconds()
            return WriteBehind(save, places, servers.keeping, delay_s).write
        if cache.writes == "around":
            return around.deleting(save, places)
        if cache.fill_before_commit:
            return through.before_commit(save, places, servers.keeping)
        return through.after_commit(save, places, servers.keeping, cache.lease_ttl.total_seconds())

    def _failure_policy(self) -> Reader:
        cache, servers = self._cache, self._servers
        if cache.on_failure == "database":
            env = self._env
            urls = env.database_write_url if cache.remote_markers else env.database_read_url
            direct = self._load("direct reads", urls, False, DIRECT_CONNECTIONS, DIRECT_WAIT_S)
            return FromDatabase(self._for_copies(direct))
        database = FromDatabase(self._for_copies(self._uncached))
        if not servers.gutter:
            return database
        brief = replace(servers.keeping, ttl_s=min(cache.ttl, cache.gutter_ttl).total_seconds())
        return self._look_aside(servers.gutter, brief, database)

    def _look_aside(self, router: Router, keeping: Keeping, on_failure: Reader) -> Reader:
        store = self._servers.store(router)
        is_gutter = router is self._servers.gutter
        reader = LookAside(store, self._fill(store, keeping), on_failure, is_gutter)
        return reader if self._cache.batch_gets else OneByOne(reader)

    def _fill(self, store: Store, keeping: Keeping) -> Fill:
        cache, load = self._cache, self._for_copies(self._from_region)
        if self._from_warm_region:
            warm = self._for_copies(self._from_warm_region)
            load = loads.by_marker(store, HOLD_OFF_MARKER, load, warm)
        if cache.remote_markers:
            primary = self._for_copies(self._from_primary)
            load = loads.by_marker(store, around.REMOTE_MARKER, primary, load)
        if cache.fill == "lease":
            ttl_s, wait_s = cache.lease_ttl.total_seconds(), cache.lease_wait.total_seconds()
            return LeasedFill(store, load, keeping, ttl_s, wait_s, cache.coalesce)
        keep = keep_blindly if cache.fill == "blind" else keep_if_current
        return UnleasedFill(store, load, keeping, keep, cache.coalesce)

    def _in_process(self, reader: Reader) -> Reader:
        settings, feeds = self._cache.l1, self._feeds
        clears = settings.on_disconnect == "clear"

        def is_trusted() -> bool:
            return not clears or all(feed.connected for feed in feeds)

        keeping = replace(self._servers.keeping, ttl_s=settings.ttl.total_seconds())
        l1 = InProcess(reader, settings.entries, keeping, is_trusted)
        for feed in feeds:
            feed.on_change = l1.forget
            if clears:
                feed.on_connect = lambda: l1.forget(None)
        return l1

    def _remote(self, address: str, on_failure: Reader) -> Reader:
        from cachelab.reference.reads.remote import Remote  # aiohttp is slow to import

        patience = self._cache.miss_wait + self._cache.query_timeout
        return Remote(address, patience.total_seconds(), on_failure)

    def _for_copies(self, load: Load) -> Load:
        return loads.for_copies(load) if self._cache.copies > 1 else load

    @property
    def _uncached(self) -> Load:
        """Where no marker can be read, any key may have one."""
        return self._from_primary if self._cache.remote_markers else self._from_region

    @cached_property
    def _from_region(self) -> Load:
        return self._limited("misses", self._env.database_read_url)

    @cached_property
    def _from_primary(self) -> Load:
        return self._limited("reads from the primary", self._env.database_write_url)

    @cached_property
    def _from_warm_region(self) -> Load | None:
        """None in that region itself."""
        if address := self._env.other_apps.get(self._cache.warm_from or ""):
            return loads.through(self._remote(address, FromDatabase(self._from_region)))
        return None

    def _limited(self, name: str, urls: Sequence[str]) -> Load:
        cache = self._cache
        return self._load(
            name, urls, cache.coalesce, cache.miss_limit, cache.miss_wait.total_seconds()
        )

    def _load(self, name: str, urls: Sequence[str], shared: bool, size: int, wait_s: float) -> Load:
        work = links.reads(shared, self._cache.query_timeout.total_seconds())
        pools = [Pool(name, url, work, size, wait_s) for url in urls]
        self._pools += pools
        return loads.retrying(load_from_shards([it.submit for it in pools]), self._cache.retries)
