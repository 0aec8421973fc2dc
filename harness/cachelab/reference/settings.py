"""How the reference service behaves. A topology sets these; they arrive as JSON in `SETTINGS`."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WithJsonSchema,
    model_validator,
)

_DURATION = r"^\s*(\d{1,9}(?:\.\d+)?)\s*(ms|s|m|h)\s*$"
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def parse_duration(text: object) -> timedelta:
    """Read `25ms`, `1.5s`, `10m` or `1h`. A bare number other than 0 is ambiguous."""
    if isinstance(text, timedelta):
        return text
    if str(text) == "0":
        return timedelta(0)
    if match := re.match(_DURATION, str(text)):
        return timedelta(seconds=float(match[1]) * _SECONDS_PER_UNIT[match[2]])
    raise ValueError(f"{text!r} is not a duration: give a number and ms, s, m or h, such as 250ms")


def format_duration(duration: timedelta) -> str:
    """The inverse of `parse_duration`."""
    if duration.microseconds:
        return f"{duration / timedelta(milliseconds=1):.3f}".rstrip("0").rstrip(".") + "ms"
    return f"{duration.total_seconds():.0f}s"


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": "string", "pattern": _DURATION}),
]


class Model(BaseModel):
    """Frozen, and strict about names, so that a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Pool(Model):
    """Servers set aside for one kind of traffic, taken from the end of the list."""

    servers: int = Field(1, ge=1)
    """How many."""
    multi_gets: bool = False
    """It takes the reads of several keys at once."""
    prefix: str | None = Field(None, min_length=1)
    """It takes the keys that begin with this."""

    @model_validator(mode="after")
    def _takes_one_kind(self) -> Self:
        if self.multi_gets == bool(self.prefix):
            raise ValueError("a pool needs either `multi_gets: true` or a `prefix`")
        return self


class L1(Model):
    """Copies in each app's own memory, which the invalidator removes too."""

    entries: int = Field(0, ge=0, le=1_000_000)
    """How many each app keeps. 0 turns it off."""
    ttl: Duration = Field(timedelta(minutes=1), gt=timedelta(0))
    """How long a copy lives."""
    on_disconnect: Literal["clear", "keep"] = "clear"
    """What becomes of the copies while the app cannot hear the invalidator."""


class CacheSettings(Model):
    """How the app uses its cache."""

    routing: Literal["ring", "modulo", "proxy"] = "ring"
    """How keys are spread over a list of servers: by the app in either way, or by twemproxy."""
    virtual_nodes: int = Field(160, ge=1, le=1000)
    """Points on the ring for each server."""
    read_from: Literal["primaries", "replicas"] = "primaries"
    """Which nodes of a Redis Cluster answer reads."""
    follow_redirects: bool = True
    """Whether the app follows a cluster's MOVED and ASK, and keeps its slot map current."""
    pools: dict[str, Pool] = {}
    """By name. Other traffic uses the servers that are left."""
    batch_gets: bool = True
    """Whether a multi-get is one batch for each node, or one round trip for each key."""

    reads: Literal["look-aside", "look-through"] = "look-aside"
    """Who loads a miss: the app, or a cache service that it calls."""
    writes: Literal["around", "through", "behind"] = "around"
    """A write goes to the database; to it and then the cache; or to the cache first."""
    fill_before_commit: bool = False
    """Writing through, put the value in the cache before its transaction has committed."""
    write_behind_delay: Duration = Field(timedelta(milliseconds=500), gt=timedelta(0))
    """Writing behind, how often changed entries are saved to the database."""

    fill: Literal["lease", "versioned", "blind"] = "lease"
    """What keeps an old value from being stored after its key was invalidated."""
    lease_ttl: Duration = Field(timedelta(seconds=3), gt=timedelta(0))
    """How long a reader has to fill a key that it missed."""
    lease_wait: Duration = timedelta(milliseconds=80)
    """How long a reader waits for another's lease before it queries for itself."""
    coalesce: bool = True
    """Whether one app's misses share queries."""
    ttl: Duration = Field(timedelta(minutes=10), gt=timedelta(0))
    """How long an entry lives, at most."""
    ttl_jitter: float = Field(0.1, ge=0, lt=1)
    """Each entry's life is cut at random by up to this share, so that they do not end together."""
    keep_not_found: bool = True
    """Whether the absence of a key is cached."""

    on_failure: Literal["gutter", "database", "rehash"] = "gutter"
    """Where a failed node's keys are read from."""
    timeout: Duration = Field(timedelta(milliseconds=200), gt=timedelta(0))
    """How long a node may stay silent before it counts as failed."""
    gutter_ttl: Duration = Field(timedelta(seconds=10), gt=timedelta(0))
    """How long an entry lives in the gutter, if that is shorter than `ttl`."""
    miss_limit: int = Field(8, ge=1, le=1000)
    """How many queries for misses one app runs at once on each shard."""
    miss_wait: Duration = Field(timedelta(seconds=1), gt=timedelta(0))
    """How long a miss waits for its query to start before it is shed."""
    query_timeout: Duration = Field(timedelta(seconds=3), ge=timedelta(milliseconds=1))
    """How long Postgres may work on a miss before it cancels the query."""
    retries: int = Field(0, ge=0, le=10)
    """How often a miss tries again after its query failed."""

    l1: L1 = L1()
    copies: int = Field(1, ge=1, le=32)
    """A hot key is cached under this many names, so on several nodes."""
    hot_above: float = Field(100, gt=0)
    """Reads a second through one app that make a key hot."""

    invalidation: Literal["region-log", "primary-log", "app", "ttl"] = "region-log"
    """What removes changed keys: the log, as the region's database shows it or at once; the app
    that wrote; or nothing."""
    warm_from: str | None = None
    """A region whose cache the others fill theirs from."""
    hold_off: Duration = timedelta(seconds=2)
    """How long after a delete a key is not warmed from there."""
    remote_markers: bool = False
    """Whether a region reads a key from the primary for a while after it wrote it."""
    marker_ttl: Duration = Field(timedelta(seconds=5), gt=timedelta(0))
    """For how long."""
    staleness_bound: Duration | None = Field(None, ge=timedelta(milliseconds=100))
    """A region that may be further behind than this reads from the primary, or refuses."""

    @property
    def follows_log(self) -> bool:
        return self.invalidation in ("region-log", "primary-log")

    @property
    def listens_to_invalidators(self) -> bool:
        return bool(self.l1.entries or self.staleness_bound)


class InvalidatorSettings(Model):
    """How the invalidator turns Postgres's log into deletes."""

    delay: Duration = timedelta(0)
    """Added to every delete, to stand for a slower pipeline."""
    batch: Duration = timedelta(0)
    """Deletes are gathered for this long, and each key's are sent as one."""
    delivery: Literal["per-node", "routed", "at-most-once"] | None = None
    """At least once to each node, which catches up after an absence; at least once to whichever
    node has the key; or with no retry. Default: per-node, but routed with `on_failure: rehash`."""
    action: Literal["delete", "update"] = "delete"
    """Whether a changed key is removed, or set to the value in the log."""
    ignores: list[Literal["insert", "truncate", "lost-slot"]] = []
    """Events that invalidate nothing."""


class Settings(Model):
    """The sections of a topology that the reference service reads."""

    cache: CacheSettings = CacheSettings()
    invalidator: InvalidatorSettings = InvalidatorSettings()
