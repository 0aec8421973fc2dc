"""Where a run happens: regions, servers, and the service on them."""

from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import ByteSize, Field, model_validator

from cachelab.reference.settings import CacheSettings, Settings
from cachelab.spec.base import Duration, Model, Name
from cachelab.spec.service import CALLS, Service

MAX_REGIONS = 5
MAX_SHARDS = 4
SHARED_LINKS_REASON = (
    "clients follow, or hash, each server's one address, so its link cannot add the WAN's"
    " latency for some callers only"
)
LIST_LAYOUTS = ("sharded", "memcached")
_REPLICATED_LAYOUTS = ("replicated", "sentinel")


class Region(Model):
    """What one region runs, besides its cache."""

    databases: int = Field(1, ge=1, le=5)
    """Postgres servers of each shard. The first region's first is the primary; the rest follow."""
    apps: int = Field(1, ge=1, le=16)
    """Instances of the service."""
    reads_from: int = Field(1, ge=1)
    """Which of its Postgres servers the region reads. In the first region, 2 is a standby."""

    @model_validator(mode="after")
    def _has_that_server(self) -> Self:
        if self.reads_from > self.databases:
            raise ValueError(f"`reads_from: {self.reads_from}` needs as many `databases`")
        return self


class Database(Model):
    """How Postgres is split."""

    shards: int = Field(1, ge=1, le=MAX_SHARDS)
    """Replication groups, each with a primary, standbys and a share of the keys."""


class Wan(Model):
    """The network between regions."""

    latency: Duration = Field(timedelta(milliseconds=40), le=timedelta(seconds=5))
    """Added in each direction."""


class CacheServers(Model):
    """Each region's cache servers."""

    layout: Literal["cluster", "single", "replicated", "sentinel", "sharded", "memcached"] = (
        "cluster"
    )
    """Redis Cluster; one Redis; a primary and replicas behind one address; Sentinel; or a list of
    independent servers, Redis (`sharded`) or memcached, over which clients spread the keys."""
    primaries: int = Field(3, ge=1, le=16)
    """Servers that each hold a share of the keys. Default: 3 for cluster, otherwise 1."""
    replicas: int = Field(1, ge=0, le=2)
    """Per primary. Default: 0 for single, sharded and memcached, otherwise 1."""
    gutter: int = Field(1, ge=0, le=4)
    """Spare servers that stand in for a failed one. Default: 1 for cluster, otherwise 0."""
    shared: bool = False
    """One cache in the first region, which the others reach across the WAN."""
    memory: ByteSize = Field(ByteSize(256 * 2**20), ge=4 * 2**20)
    """Per server, such as 256MiB."""
    eviction: Literal["lru", "lfu", "random", "none"] = "lru"
    """What a full server drops. With `none` it refuses new entries."""
    node_timeout: Duration = Field(timedelta(seconds=1), ge=timedelta(milliseconds=100))
    """How long a primary may be silent before its replica is promoted."""

    @model_validator(mode="before")
    @classmethod
    def _default_by_layout(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("layout", "cluster") == "cluster":
            return given
        replicas = int(given["layout"] in _REPLICATED_LAYOUTS)
        return {"primaries": 1, "replicas": replicas, "gutter": 0} | given

    @model_validator(mode="after")
    def _fits_the_layout(self) -> Self:
        if self.layout == "cluster" and self.primaries < 3:
            raise ValueError("a Redis Cluster needs 3 or more `primaries` to fail over")
        if self.layout not in ("cluster", *LIST_LAYOUTS) and self.primaries > 1:
            raise ValueError(f"layout {self.layout} has one primary")
        if self.layout != "cluster" and bool(self.replicas) != (self.layout in _REPLICATED_LAYOUTS):
            raise ValueError(
                f"layout {self.layout} {'has no' if self.replicas else 'needs'} replicas"
            )
        if self.engine == "memcached" and self.eviction not in ("lru", "none"):
            raise ValueError("memcached's `eviction` is lru or none")
        if self.shared and self.has_shared_links:
            raise ValueError(f"this cache cannot be `shared`: {SHARED_LINKS_REASON}")
        return self

    @property
    def engine(self) -> str:
        """The kind of server."""
        return "memcached" if self.layout == "memcached" else "redis"

    @property
    def has_spare(self) -> bool:
        """Whether a further server can join while the lab runs."""
        return self.primaries > 1

    @property
    def has_shared_links(self) -> bool:
        """Whether all callers must reach a server at the same address."""
        return self.layout == "sentinel" or self.primaries > 1


class Cache(CacheServers, CacheSettings):
    """The cache's servers, and how the reference service uses them."""


class Topology(Settings):
    """A lab, and the settings of the service in it."""

    description: str = ""
    regions: dict[Name, Region] = Field(min_length=1, max_length=MAX_REGIONS)
    database: Database = Database()
    wan: Wan = Wan()
    cache: Cache = Cache()
    images: dict[Literal["db", "cache", "gutter", "sentinel", "toxiproxy"], str] = {}
    """Another Docker image for a role. It needs `sh`, and the server on its PATH."""
    service: Service
    """`reference`, or your own service."""

    @model_validator(mode="after")
    def _direct_writes_find_their_shard(self) -> Self:
        sql = self.service.sql
        if self.database.shards > 1 and (sql.write or sql.delete) and not self.service.shard_by:
            raise ValueError(
                "with several shards, `service.sql.write` and `.delete` need to know where a key"
                " lives: give `service.shard_by`, or leave them out"
            )
        return self

    @property
    def home_region(self) -> str:
        """Where each shard's primary starts."""
        return next(iter(self.regions))

    def reference_settings(self) -> dict[str, Any]:
        """The part that the reference service reads, as JSON values."""
        wanted: dict[str, Any] = dict.fromkeys(Settings.model_fields, True)
        wanted["cache"] = set(CacheSettings.model_fields)
        return self.model_dump(mode="json", include=wanted)

    def infrastructure(self) -> object:
        """Topologies that agree on this can share a lab: the rest only restarts services."""
        servers = {name: getattr(self.cache, name) for name in CacheServers.model_fields}
        built_from = {"image", "dockerfile", "directory", "port", "migrate"}
        service = self.service.model_dump(include=built_from)
        workers = {name: (it.image, it.per_shard) for name, it in self.service.workers.items()}
        calls = {role: self.service.placeholders(role, CALLS) for role in ("app", *workers)}
        regions = list(self.regions.items())
        return regions, self.database, servers, self.images, service, workers, calls
