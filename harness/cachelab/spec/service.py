"""The service under test: how to start it, and how to talk to it."""

import shlex
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from cachelab.spec.base import Duration, Model, Name, parse_duration
from cachelab.spec.requests import Api
from cachelab.spec.template import placeholders

LAB_IMAGE = "cachelab"
"""As an `image`, the one that cachelab builds."""
CALLS = ("workers.", "apps.elsewhere")
"""The placeholders that ask for links between a service's own nodes."""


def _split_words(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


def _as_text(value: object) -> object:
    """`PORT: 8000` and `DEBUG: true` mean the text that was typed."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | bool | float)]
Command = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(_split_words, json_schema_input_type=str | list[Text]),
]


class Worker(Model):
    """A process that runs once in each region, from the service's folder or image."""

    command: Command
    image: str | None = None
    """Another image than the service's, on the Docker runtime."""
    env: dict[str, Text] = {}
    """Added to the service's environment."""
    ready: str | None = Field(None, pattern="^/")
    """A path that answers 2xx on `${listen.port}` once the worker works."""
    per_shard: bool = False
    """One for each Postgres shard in each region, which is given only that shard's addresses."""


class Service(Api):
    """An app, and the workers beside it."""

    command: Command | None = None
    """Starts the app, with no shell. On Docker it replaces the image's own command."""
    image: str | None = None
    """The app's image, for the Docker runtime."""
    dockerfile: Path | None = None
    """Built with `directory` as its context, for the Docker runtime."""
    directory: Path = Path()
    """Where commands run. Relative to the topology file's folder."""
    port: int | None = Field(None, ge=1, le=65535)
    """The port that the image listens on, if it cannot be told `${listen.port}`."""
    env: dict[str, Text] = {}
    """The app's environment, with placeholders such as `${db.write.url}`."""
    inherit: list[str] = []
    """Variables passed on from cachelab's own environment. They are never saved."""
    ready: str = Field("/", pattern="^/")
    """A path that answers 2xx once the app can serve."""
    start_timeout: Duration = parse_duration("60s")
    """How long the migration, and then the app, may take to be ready."""
    migrate: Command | None = None
    """Run once against each shard's empty database."""
    workers: dict[Name, Worker] = {}
    """By role. The one named `invalidator` is the target of the invalidator faults."""
    tables: list[str] = []
    """Count only reads of these tables as database load. Default: every table."""
    cache_key: str | None = Field(None, pattern=r"\$\{key\}")
    """The name in the cache of `${key}`, for `expire-key` and `explain`."""

    @model_validator(mode="after")
    def _can_start(self) -> Self:
        if not (self.command or self.image or self.dockerfile):
            raise ValueError("give a `command`, an `image` or a `dockerfile`")
        if self.image and self.dockerfile:
            raise ValueError("give an `image` or a `dockerfile`, not both")
        return self

    def placeholders(self, role: str, prefixes: tuple[str, ...]) -> set[str]:
        """Those with these beginnings in the command and environment of the app or a worker."""
        worker = self.workers.get(role)
        env = self.env | (worker.env if worker else {})
        templates = [*((worker or self).command or []), *env.values()]
        return {it for text in templates for it in placeholders(text) if it.startswith(prefixes)}

    @property
    def runtimes(self) -> list[str]:
        """Those that can start this service, the preferred one first."""
        able = {"docker": self.image or self.dockerfile, "process": self.command}
        return [runtime for runtime, means in able.items() if means]
