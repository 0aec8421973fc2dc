"""How to talk to a service: its requests, or a class that makes them, and its SQL."""

import re
import zlib
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, StringConstraints, model_validator

from cachelab.spec.base import Model

if TYPE_CHECKING:  # commands that send no load are spared its models
    from cachelab.spec.workload import Workload

Status = Annotated[int, Field(ge=200, le=599)]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
HeaderValue = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x08\x0a-\x1f\x7f]*$")]

# Wider than a valid placeholder, so that `${Key}` is an error and not literal text.
_ANY_PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")


def _check_placeholders(where: str, template: str, needed: set[str]) -> None:
    used = set(_ANY_PLACEHOLDER.findall(template))
    wanted = " and ".join(f"${{{name}}}" for name in sorted(needed))
    if unknown := sorted(used - needed):
        raise ValueError(f"`{where}` has no placeholder ${{{unknown[0]}}}: it takes {wanted}")
    if used != needed:
        raise ValueError(f"`{where}` must use {wanted}")


class ValuePlace(Model):
    """Where the value sits in a reply. With nothing set, it is the whole body."""

    model_config = ConfigDict(serialize_by_alias=True)

    json_path: str | None = Field(None, alias="json")
    """A dotted path into a JSON body, such as `data.links.0.url`. A null means absent.
    For a multi-get it leads to an object by key, or to an array in the order asked."""
    each: str | None = None
    """For a multi-get: a dotted path to the value inside each entry."""
    header: HeaderName | None = None
    """A header that holds the value, such as `location`."""
    pattern: re.Pattern[str] | None = None
    """A regular expression whose one group is the value, applied after the above."""

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if self.header and self.json_path is not None:
            raise ValueError("give `json` or `header`, not both")
        if self.pattern and self.pattern.groups != 1:
            raise ValueError("`pattern` needs exactly one group in parentheses")
        return self


class Request(Model):
    """One HTTP request, and how to understand its reply."""

    model_config = ConfigDict(serialize_by_alias=True)

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    """The HTTP method."""
    path: str = Field(pattern=r"^/")
    """Path and query, such as `/links/${key}`."""
    headers: dict[HeaderName, HeaderValue] = Field({})
    """Extra headers."""
    body: str | None = None
    """A plain text body."""
    json_body: JsonValue = Field(None, alias="json")
    """A JSON body. `${key}` alone is a number if keys are integers; `${keys}` alone, an array."""
    form: dict[str, str] | None = None
    """A URL-encoded form body."""
    value: ValuePlace = ValuePlace()
    """Where a read's value sits in the reply."""
    status: list[Status] = Field([])
    """Statuses that mean it did as asked. Empty means any 2xx."""
    absent: list[Status] = Field([404])
    """Statuses that mean there is no such key."""
    not_applied: list[Status] = Field([])
    """Statuses that mean it certainly had no effect. After any other, that is unknown."""
    tier_header: HeaderName | None = None
    """A header that says what served a read: cache (or hit), gutter, database (or miss)."""

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if sum(body is not None for body in (self.body, self.json_body, self.form)) > 1:
            raise ValueError("give only one of `body`, `json` and `form`")
        statuses = [*set(self.status), *set(self.absent), *set(self.not_applied)]
        if twice := [status for status in statuses if statuses.count(status) > 1]:
            raise ValueError(
                f"{twice[0]} is in more than one of `status`, `absent` and `not_applied`"
            )
        if {"content-length", "transfer-encoding"} & {name.lower() for name in self.headers}:
            raise ValueError("leave out content-length and transfer-encoding: cachelab sets them")
        return self


class Requests(Model):
    """The service's HTTP API."""

    read: Request
    """Read `${key}`."""
    write: Request
    """Set `${key}` to `${value}`. Unless `insert` is given, it also creates the key."""
    insert: Request | None = None
    """Create `${key}` with `${value}`."""
    delete: Request | None = None
    """Delete `${key}`."""
    multi_get: Request | None = None
    """Read `${keys}`, joined by commas. Without it, a multi-get becomes single reads."""
    abort: Request | None = None
    """Write `${value}` to `${key}` and roll back. Its `status` is the reply that says so."""

    @model_validator(mode="after")
    def _use_their_placeholders(self) -> Self:
        needs = {"read": {"key"}, "delete": {"key"}, "multi_get": {"keys"}}
        for name, request in self:
            if request:
                parts = (request.path, request.headers, request.body, request.json_body)
                templates = repr((*parts, request.form))
                _check_placeholders(name, templates, needs.get(name, {"key", "value"}))
        if self.abort and not self.abort.status:
            raise ValueError("`abort` needs `status`: the reply that means it was rolled back")
        if self.multi_get and self.multi_get.value.header:
            raise ValueError("`multi_get` takes its values from a JSON body, not from a header")
        return self


class Sql(Model):
    """Statements run directly on the primary. Placeholders are bound, so do not quote them."""

    truth: str
    """One query for one key's true value: `select url from links where code = ${key}`."""
    write: str | None = None
    """Create or replace `${key}` with `${value}`."""
    delete: str | None = None
    """Delete `${key}`."""

    @model_validator(mode="after")
    def _use_their_placeholders(self) -> Self:
        for name, statement in self:
            if statement is None:
                continue
            _check_placeholders(name, statement, {"key", "value"} if name == "write" else {"key"})
            literals = re.findall(r"--[^\n]*|('[^']*')", statement)
            if any(_ANY_PLACEHOLDER.search(literal) for literal in literals):
                raise ValueError(
                    f"`{name}` has a placeholder inside quotes: "
                    "write ${key}, or 'prefix' || ${key}, since it is bound as a value"
                )
        return self


class Api(Model):
    """All that load, probes and sweep know about a service."""

    keys: Literal["text", "integer"] = "text"
    """What the service's keys are."""
    requests: Requests | None = None
    """Its HTTP API. Give this or `client`."""
    client: str | None = Field(None, pattern=r"^.+\.py:[A-Za-z_]\w*$")
    """`file.py:Class`, a class with `login`, `read` and `write`, for what `requests` cannot say."""
    locustfile: str | None = None
    """A locustfile to run beside the load, as background traffic that is not judged."""
    locustfile_users: int = Field(10, ge=1, le=10_000)
    """How many of that file's users to run, spread over the app instances."""
    sql: Sql
    """Its data, as Postgres holds it."""
    seed: Literal["sql", "api"] = "api"
    """Whether the starting keys are written with `sql.write` or through the service."""
    shard_by: Literal["crc32"] | None = None
    """How it places keys on Postgres shards. crc32: the CRC-32 of the key's text, modulo their
    number, is the shard's index in `${db.write.urls}`."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.requests is None) == (self.client is None):
            raise ValueError("give either `requests` or `client`")
        if self.seed == "sql" and not self.sql.write:
            raise ValueError("`seed: sql` needs `sql.write`")
        return self

    def shard_of(self, key: str, shards: int) -> int | None:
        """The number, from 1, of the shard where a key belongs. None if only the service knows."""
        if shards == 1:
            return 1
        return zlib.crc32(key.encode()) % shards + 1 if self.shard_by else None

    def unmapped(self, workload: "Workload") -> list[str]:
        """What the workload needs and this service lacks, a sentence each.

        A client class is asked for its methods later, when the generator loads it.
        """
        needs: dict[str, tuple[str, object]] = {
            "sql_write": ("sql.write", self.sql.write),
            "sql_delete": ("sql.delete", self.sql.delete),
        }
        if self.requests:
            needs["delete"] = ("requests.delete", self.requests.delete)
            needs["aborted_write"] = ("requests.abort", self.requests.abort)
        return [
            f"the workload has `mix.{kind}`, which needs `service.{field}`"
            for kind, (field, mapped) in needs.items()
            if getattr(workload.mix, kind) and not mapped
        ]
