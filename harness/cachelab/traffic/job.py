"""All that the load generator needs to know about one run."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from cachelab.errors import InputError
from cachelab.spec.base import Duration, Model
from cachelab.spec.requests import Api
from cachelab.spec.workload import Workload
from cachelab.traffic.keys import INTEGER_NAMESPACES, Keys, Purpose

MAX_WORKERS = 64


class Instance(Model):
    """An app node, at its host address."""

    name: str
    region: str
    host: str
    port: int

    @property
    def authority(self) -> str:
        """Host and port, as in a URL."""
        return f"{self.host}:{self.port}"


class Primary(Model):
    """A Postgres shard's current primary."""

    region: str
    url: str = Field(repr=False)
    """Direct, past every link."""


class Job(Model):
    """It holds a password, so it never goes into an argument or a file."""

    run_path: Path
    api: Api
    directory: Path
    """What `api.client` and `api.locustfile` are relative to."""
    workload: Workload
    duration: Duration
    seed: int
    workers: int = 1
    namespace: int = Field(0, ge=0)
    """0 on a fresh or reset lab; n for the n-th run on a lab that keeps its data."""
    instances: list[Instance] = Field(min_length=1)
    primaries: list[Primary] = Field(min_length=1)
    """In the order of their shards."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if unmapped := self.api.unmapped(self.workload):
            raise InputError("; ".join(unmapped))
        self.workload.region_shares(self.regions)
        if not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {self.workers}")
        if self.api.keys == "integer" and self.namespace >= INTEGER_NAMESPACES:
            raise InputError(
                f"{INTEGER_NAMESPACES} runs have used up this lab's integer keys: "
                "run `cachelab down` and start it again"
            )
        return self

    @property
    def regions(self) -> list[str]:
        """The regions that have an app instance."""
        return list(dict.fromkeys(instance.region for instance in self.instances))

    def keys(self, purpose: Purpose) -> Keys:
        """This run's keys for the load, the probes or the checks before the load."""
        return Keys(self.api.keys, self.namespace, purpose)
