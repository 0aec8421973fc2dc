"""A region's cache servers, and the routers over them."""

from functools import cached_property

from cachelab.reference.cache.cluster import Cluster
from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.cache.memcached import Memcached
from cachelab.reference.cache.node import Node
from cachelab.reference.cache.redis import Redis
from cachelab.reference.cache.ring import ServerList, modulo, ring
from cachelab.reference.cache.router import Router
from cachelab.reference.cache.store import Engine, Store
from cachelab.reference.environment import Environment


class Servers:
    """Connects to each part when it is first asked for."""

    def __init__(
        self,
        env: Environment,
        timeout_s: float,
        rejoin_wait_s: float = 0,
        follows_redirects: bool = True,
    ) -> None:
        cache = env.settings.cache
        self.engine: Engine = (
            Memcached() if env.cache_layout == "memcached" else Redis(env.cache_password)
        )
        self.keeping = Keeping(cache.ttl.total_seconds(), cache.ttl_jitter, cache.keep_not_found)
        self._env, self._cache = env, cache
        self._timeout_s, self._rejoin_wait_s = timeout_s, rejoin_wait_s
        self._follows_redirects = follows_redirects

    @cached_property
    def cluster(self) -> Cluster | None:
        if self._env.cache_layout != "cluster":
            return None
        engine = Redis(self._env.cache_password, self._cache.read_from == "replicas")
        return Cluster(
            self._env.cache_nodes,
            lambda address: Node(address, engine.dialect, self._timeout_s, self._rejoin_wait_s),
            self._rejoin_wait_s,
            learns=self._follows_redirects,
        )

    @cached_property
    def listed(self) -> list[Node]:
        """Outside a cluster, the servers that are always meant to be there."""
        return [] if self.cluster else [*map(self._connect, self._env.cache_nodes)]

    @cached_property
    def spares(self) -> list[Node]:
        return [] if self.cluster else [*map(self._connect, self._env.spare_nodes)]

    @cached_property
    def lists(self) -> list[ServerList]:
        """The main list, and then each pool's. None where a cluster or a proxy does the routing."""
        if self.cluster or self._env.proxy:
            return []
        cache, left, pools = self._cache, self.listed, []
        for pool in cache.pools.values():
            pools.append(left[-pool.servers :])
            left = left[: -pool.servers]
        place = modulo if cache.routing == "modulo" else ring(cache.virtual_nodes)
        optional = self.spares + (self.listed if cache.on_failure == "rehash" else [])
        return [ServerList(nodes, place, optional) for nodes in (left + self.spares, *pools)]

    @cached_property
    def routers(self) -> list[Router]:
        """The main one, and then each pool's."""
        if self._env.proxy:
            return [ServerList([*map(self._connect, self._env.proxy)])]
        return [self.cluster] if self.cluster else [*self.lists]

    @cached_property
    def gutter(self) -> ServerList | None:
        is_used = self._env.gutter_nodes and self._cache.on_failure == "gutter"
        return ServerList([*map(self._connect, self._env.gutter_nodes)]) if is_used else None

    @property
    def every_router(self) -> list[Router]:
        return [*self.routers, *([self.gutter] if self.gutter else [])]

    def store(self, router: Router) -> Store:
        if isinstance(router, Cluster) and self._cache.read_from == "replicas":
            return self.engine.store(router.run, router.run_on_replicas)
        return self.engine.store(router.run)

    def _connect(self, address: str) -> Node:
        return Node(address, self.engine.dialect, self._timeout_s, self._rejoin_wait_s)
