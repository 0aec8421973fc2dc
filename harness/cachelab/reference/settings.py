"""How the reference service behaves. A topology sets these; they arrive as JSON in `SETTINGS`."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema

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

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True
    )


class CacheSettings(Model):
    """How the app uses its cache."""

    ttl: Duration = Field(timedelta(minutes=10), gt=timedelta(0))
    """How long an entry lives."""
    on_failure: Literal["gutter", "database"] = "gutter"
    """Where a failed node's keys are read from."""
    timeout: Duration = Field(timedelta(milliseconds=200), gt=timedelta(0))
    """How long a node may stay silent before it counts as failed."""
    gutter_ttl: Duration = Field(timedelta(seconds=10), gt=timedelta(0))
    """How long an entry lives in the gutter, if that is shorter than `ttl`."""
    lease_ttl: Duration = Field(timedelta(seconds=3), gt=timedelta(0))
    """How long a reader has to fill a key that it missed."""
    miss_limit: int = Field(8, ge=1, le=1000)
    """How many queries for misses one app runs at once. Further misses share the next query."""
    miss_wait: Duration = Field(timedelta(seconds=1), gt=timedelta(0))
    """How long a miss waits for its query to start before it is shed."""


class InvalidatorSettings(Model):
    """How the invalidator turns Postgres's log into deletes."""

    delay: Duration = timedelta(0)
    """Added to every delete, to stand for a slower pipeline."""


class Settings(Model):
    """The sections of a topology that the reference service reads."""

    cache: CacheSettings = CacheSettings()
    invalidator: InvalidatorSettings = InvalidatorSettings()
