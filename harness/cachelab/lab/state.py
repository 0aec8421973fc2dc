"""All that is known about a lab: what it should look like, and how to find its parts."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from cachelab.history.manifest import Failover, FaultRecord
from cachelab.lab.effects import Effects
from cachelab.lab.plan import TOXIPROXY, Node, Plan
from cachelab.spec.topology import Topology

LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    """A host and a port."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class ProcessIdentity(NamedTuple):
    """A process id is reused; together with its start time it is not."""

    pid: int
    started_s: float


class Succession(NamedTuple):
    """A Postgres failover that has begun."""

    successor: str
    fenced_ns: int | None


class Shard(BaseModel):
    """One Postgres replication group."""

    model_config = ConfigDict(defer_build=True)

    number: int
    primary: str
    upstreams: dict[str, str | None]
    """Whom each standby follows. None while it is detached."""
    writers: dict[str, str]
    """Where each region's write address leads."""
    readers: dict[str, str]
    succession: Succession | None = None
    deposed: str | None = None
    """An old primary that still takes its own region's writes."""
    undo_sql: list[str] = []
    applied_sql: list[str] = []


class LabState(BaseModel):
    """Stored as `state.json`. Intent is recorded here before it is acted on."""

    model_config = ConfigDict(defer_build=True)

    name: str
    id: str
    """Random. Everything that the lab makes carries it."""
    runtime: str
    topology: Topology
    password: str
    directory: Path
    """The nodes' files and logs."""
    ports: dict[str, int]
    hosts: dict[str, str] = {}
    """Each node's address inside the lab, where that is not the loopback."""
    images: dict[str, str] = {}
    processes: dict[str, ProcessIdentity] = {}
    ready: bool = False
    """False while it is set up or reset. Until then there is no WAN latency to wait for."""

    enrolled: set[str] = set()
    """The nodes that run unless a fault has killed them."""
    started: set[str] = set()
    to_restart: set[str] = set()
    keep_entries: set[str] = set()
    """Cache nodes that load their snapshot at their next start."""
    generations: dict[str, int] = {}
    """Raising a node's number discards its data at its next start."""
    configured: dict[str, dict[str, str]] = {}
    """The fault settings that each running server has."""

    shards: list[Shard]
    cache_primaries: dict[str, str]
    """Where each region's cache address leads, in the layouts that have just one."""
    failovers: list[Failover] = []

    faults: dict[str, FaultRecord] = {}
    """Active and healed, since the last reset."""
    effects: dict[str, Effects] = {}
    """Of the active faults."""
    reshaped: set[str] = set()
    """Regions whose cache slots may be away from home."""
    toxiproxy_restarts: int = 0

    runs: int = 0
    """Loads since the data was last reset. Each uses keys of its own."""
    run_path: Path | None = None
    """The folder of the latest run that has not ended."""
    log_marks: dict[str, int] = {}
    """How much of each node's log earlier runs have saved."""

    @cached_property
    def plan(self) -> Plan:
        """The nodes and links."""
        return Plan(self.topology)

    @property
    def killed(self) -> set[str]:
        """The nodes that faults hold down."""
        return {node for effects in self.effects.values() for node in effects.killed}

    @property
    def paused(self) -> set[str]:
        """The nodes that faults hold frozen."""
        frozen = {node for effects in self.effects.values() for node in effects.paused}
        return frozen - self.killed

    @property
    def responsive(self) -> set[str]:
        """The nodes that should answer."""
        return self.started - self.paused - self.killed

    @property
    def primaries(self) -> list[str]:
        """Each shard's Postgres primary."""
        return [shard.primary for shard in self.shards]

    @property
    def standbys(self) -> list[str]:
        """The Postgres standbys of every shard."""
        return [node for shard in self.shards for node in shard.upstreams]

    @property
    def primary_region(self) -> str:
        """Where faults aim by default: where the first shard's primary is now."""
        return self.region_of(self.shards[0])

    @property
    def cache_region(self) -> str:
        """Where a cache fault aims by default."""
        regions = self.plan.cache_regions
        return self.primary_region if self.primary_region in regions else regions[0]

    def shard(self, number: int | None) -> Shard:
        """A Postgres shard. Default: the first."""
        return self.shards[(number or 1) - 1]

    def shard_or_all(self, number: int | None) -> list[Shard]:
        """One Postgres shard or, by default, all."""
        return [shard for shard in self.shards if number in (None, shard.number)]

    def shard_of(self, server: str) -> Shard:
        """The one that a Postgres server belongs to."""
        return self.shard(self.plan.nodes[server].db_shard)

    def region_of(self, shard: Shard) -> str:
        """Where a shard's primary is now."""
        return self.plan.nodes[shard.primary].region

    def cache_members(self, region: str | None) -> list[Node]:
        """The nodes that belong to a region's cache now, up or not."""
        return [n for n in self.plan.having("cache", region=region) if n.name in self.enrolled]

    def settings_of(self, node: str) -> dict[str, str]:
        """What faults have set on a server. The latest wins."""
        layers = (effects.settings.get(node, {}) for effects in self.effects.values())
        return {name: value for layer in layers for name, value in layer.items()}

    def discard_data(self, node: str) -> None:
        """Have a node start again with nothing."""
        self.generations[node] = self.generations.get(node, 0) + 1
        self.to_restart.add(node)

    def host_address(self, endpoint: str) -> Address:
        """How the harness reaches a node or link."""
        return Address(LOOPBACK, self.ports[endpoint])

    def lab_address(self, endpoint: str) -> Address:
        """How nodes reach a node or link."""
        node = TOXIPROXY if endpoint in self.plan.links else endpoint.partition(":")[0]
        return Address(self.hosts.get(node, LOOPBACK), self.ports[endpoint])

    def listen_address(self, endpoint: str) -> Address:
        """What a node binds. With an address of its own, it can take every interface."""
        return Address("0.0.0.0" if self.hosts else LOOPBACK, self.ports[endpoint])
