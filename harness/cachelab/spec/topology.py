"""Where a run happens: regions, servers, and the service on them."""

from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import ByteSize, Field, model_validator

from cachelab.reference.settings import CacheSettings, Settings
from cachelab.spec.base import Duration, Model, Name
from cachelab.spec.service import Service

MAX_REGIONS = 5


class Region(Model):
    """What one region runs, besides its cache."""

    databases: int = Field(1, ge=1, le=5)
    """Postgres servers. The first one of the first region is the primary; the rest follow it."""
    apps: int = Field(1, ge=1, le=16)
    """Instances of the service."""


class Wan(Model):
    """The network between regions."""

    latency: Duration = Field(timedelta(milliseconds=40), le=timedelta(seconds=5))
    """Added in each direction."""


class CacheServers(Model):
    """Each region's cache servers."""

    layout: Literal["cluster"] = "cluster"
    """How the servers are arranged."""
    primaries: int = Field(3, ge=1, le=16)
    """Servers that each hold a share of the keys."""
    replicas: int = Field(1, ge=0, le=2)
    """Per primary."""
    gutter: int = Field(1, ge=0, le=4)
    """Spare servers that stand in for a failed one."""
    memory: ByteSize = Field(ByteSize(256 * 2**20), ge=4 * 2**20)
    """Per server, such as 256MiB."""
    node_timeout: Duration = Field(timedelta(seconds=1), ge=timedelta(milliseconds=100))
    """How long a primary may be silent before its replica is promoted."""


class Cache(CacheServers, CacheSettings):
    """The cache's servers, and how the reference service uses them."""


class Topology(Settings):
    """A lab, and the settings of the service in it."""

    description: str = ""
    regions: dict[Name, Region] = Field(min_length=1, max_length=MAX_REGIONS)
    wan: Wan = Wan()
    cache: Cache = Cache()
    images: dict[Literal["db", "cache", "gutter", "toxiproxy"], str] = {}
    """Another Docker image for a role. It needs `sh`, and the server on its PATH."""
    service: Service
    """`reference`, or your own service."""

    @model_validator(mode="after")
    def _cluster_can_fail_over(self) -> Self:
        if self.cache.layout == "cluster" and self.cache.primaries < 3:
            raise ValueError("a Redis Cluster needs cache.primaries of 3 or more to fail over")
        return self

    @property
    def home_region(self) -> str:
        """Where the Postgres primary starts."""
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
        workers = {name: worker.image for name, worker in self.service.workers.items()}
        return list(self.regions.items()), servers, self.images, service, workers
