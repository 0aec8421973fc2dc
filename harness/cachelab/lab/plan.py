"""The nodes and links that a topology calls for, whatever the runtime."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from cachelab.spec.service import CALLS
from cachelab.spec.topology import Topology

TOXIPROXY = "toxiproxy"
MIGRATION = "migrate"
CACHE_ROLES = ("cache", "gutter")
SERVER_ROLES = ("db", *CACHE_ROLES, "sentinel", TOXIPROXY)
_SENTINELS = 3

LinkKind = Literal["db-write", "db-read", "replication", "cache", "bus", "http", "tcp"]


class Node(NamedTuple):
    """A process or container."""

    name: str
    role: str
    region: str
    shard: int | None = None
    """For a cache node: which primary it starts as, or starts following."""
    spare: bool = False
    """Planned, so that it has addresses, but only started by `add-node`."""
    db_shard: int | None = None
    """The Postgres shard, from 1, of a server or of a worker that serves only one."""

    @property
    def is_service(self) -> bool:
        """Whether it runs the code under test."""
        return self.role not in SERVER_ROLES


class Link(NamedTuple):
    """A Toxiproxy proxy."""

    name: str
    kind: LinkKind
    region: str
    """Where its callers are."""
    caller: str | None
    """None if shared: clients and replicas all use the node's one address."""
    target: str | None = None
    """None if it follows a role."""
    cache_region: str | None = None
    """It leads to whichever node is this region's cache primary."""
    db_shard: int | None = None
    """The Postgres shard that it leads to."""


class Plan:
    """Every node and link, by name."""

    def __init__(self, topology: Topology) -> None:
        self.cache = topology.cache
        self.service = topology.service
        self.cache_regions = list(topology.regions)[: 1 if topology.cache.shared else None]
        self.regions = topology.regions
        self.db_shards = range(1, topology.database.shards + 1)
        nodes = [Node(TOXIPROXY, TOXIPROXY, "")]
        for region in topology.regions:
            nodes.extend(_region_nodes(topology, region, region in self.cache_regions))
        self.nodes = {node.name: node for node in nodes}
        self.links = {link.name: link for node in nodes for link in self._links_of(node)}

    def having(
        self, *roles: str, region: str | None = None, db_shard: int | None = None
    ) -> list[Node]:
        """The nodes with one of these roles."""
        return [
            n
            for n in self.nodes.values()
            if n.role in roles and region in (None, n.region) and db_shard in (None, n.db_shard)
        ]

    def readers(self, db_shard: int) -> dict[str, str]:
        """Where each region's reads of a shard go until a failover."""
        return {
            name: self.having("db", region=name, db_shard=db_shard)[region.reads_from - 1].name
            for name, region in self.regions.items()
        }

    @property
    def services(self) -> list[Node]:
        """Apps and workers."""
        return [node for node in self.nodes.values() if node.is_service]

    @property
    def endpoints(self) -> list[str]:
        """Everything that needs a port."""
        buses = [bus_endpoint(it.target or "") for it in self.links.values() if it.kind == "bus"]
        return [*self.nodes, *buses, *self.links]

    @property
    def probed_links(self) -> list[str]:
        """Those that the harness connects to, to see a fault bite."""
        return [name for name, link in self.links.items() if link.kind != "bus"]

    def shares_links(self, node: Node) -> bool:
        """Whether some of its traffic runs on links that other nodes use too."""
        uses_cache = node.is_service or node.role in ("cache", "sentinel")
        return uses_cache and self.cache.has_shared_links

    def callees(self, node: Node, placeholder: str) -> list[Node]:
        """The nodes that `${workers.NAME}` or `${apps.elsewhere}` names for a service's node."""
        if placeholder == "apps.elsewhere":
            firsts = {app.region: app for app in reversed(self.having("app"))}
            return [app for app in reversed(firsts.values()) if app.region != node.region]
        role = placeholder.removeprefix("workers.")
        is_other_worker = role in self.service.workers and role != node.role
        return self.having(role, region=node.region) if is_other_worker else []

    def _links_of(self, node: Node) -> Iterator[Link]:
        name, region = node.name, node.region
        if node.role == "db":
            yield Link(f"{name}.replication", "replication", region, name, db_shard=node.db_shard)
        elif node.role in ("cache", "sentinel") and self.cache.has_shared_links:
            yield Link(f"{name}.client", "cache", region, None, name)
            if self.cache.layout == "cluster":
                yield Link(f"{name}.bus", "bus", region, None, name)
        elif node.role == "cache" and self.cache.replicas:
            yield Link(f"{name}.replication", "cache", region, name, cache_region=region)
        elif node.is_service:
            yield from self._database_links(node)
            for far in [] if self.cache.has_shared_links else self.cache_regions:
                yield Link(f"{name}.cache-{far}", "cache", region, name, cache_region=far)
            for gutter in self.having("gutter", region=region):
                yield Link(link_name(node, gutter), "cache", region, name, gutter.name)
            for placeholder in sorted(self.service.placeholders(node.role, CALLS)):
                for callee in self.callees(node, placeholder):
                    is_http = self.service.workers.get(callee.role, self.service).ready
                    kind: LinkKind = "http" if is_http else "tcp"
                    yield Link(link_name(node, callee), kind, region, name, callee.name)

    def _database_links(self, node: Node) -> Iterator[Link]:
        shards = [node.db_shard] if node.db_shard else self.db_shards
        for shard in shards:
            stem = f"{node.name}.shard{shard}" if len(shards) > 1 else node.name
            yield Link(f"{stem}.db-write", "db-write", node.region, node.name, db_shard=shard)
            yield Link(f"{stem}.db-read", "db-read", node.region, node.name, db_shard=shard)


def link_name(caller: Node, target: Node) -> str:
    """That of the link from a service's node to one fixed node."""
    return f"{caller.name}.{target.name.removeprefix(f'{caller.region}-')}"


def bus_endpoint(node: str) -> str:
    """The name of a cluster node's second port."""
    return f"{node}:bus"


def _region_nodes(topology: Topology, region: str, has_cache: bool) -> Iterator[Node]:
    def numbered(role: str, count: int) -> Iterator[Node]:
        return (Node(f"{region}-{role}-{number + 1}", role, region) for number in range(count))

    def in_each_shard(*nodes: Node) -> Iterator[Node]:
        for shard in range(1, topology.database.shards + 1):
            suffix = f"-shard{shard}" if topology.database.shards > 1 else ""
            yield from (node._replace(name=node.name + suffix, db_shard=shard) for node in nodes)

    cache = topology.cache
    yield from in_each_shard(*numbered("db", topology.regions[region].databases))
    if has_cache:
        *members, spare = numbered("cache", cache.primaries * (1 + cache.replicas) + 1)
        for index, member in enumerate(members):
            yield member._replace(shard=index % cache.primaries)
        if cache.has_spare:
            yield spare._replace(shard=cache.primaries, spare=True)
        yield from numbered("sentinel", _SENTINELS if cache.layout == "sentinel" else 0)
    yield from numbered("gutter", cache.gutter)
    yield from numbered("app", topology.regions[region].apps)
    for role, worker in topology.service.workers.items():
        node = Node(f"{region}-{role}", role, region)
        yield from in_each_shard(node) if worker.per_shard else [node]
