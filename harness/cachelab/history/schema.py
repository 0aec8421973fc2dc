"""The tables of a run. Every `_ns` time is on the host's monotonic clock."""

from typing import Literal, NamedTuple

ColumnType = Literal["text", "integer", "boolean"]


class Table(NamedTuple):
    """A table's name and columns, in the order that recorders give them."""

    name: str
    columns: dict[str, ColumnType]


HISTORY = Table(
    "history",
    {
        "op": "text",
        "key": "text",
        "value": "text",  # null means absent
        "start_ns": "integer",
        "end_ns": "integer",
        "outcome": "text",
        "region": "text",
        "client": "text",
        "source": "text",
        "lost_ns": "integer",
        "due_ns": "integer",  # when the schedule wanted it sent
        "request": "integer",  # shared by the rows of one multi-get
        "instance": "text",  # the app node that was asked
        "tier": "text",  # what served a read, if known
        "error": "text",  # why the outcome is not ok
    },
)

REQUIRED_COLUMNS = ("op", "key", "value", "start_ns", "end_ns")
CHOICES = {
    "op": ("read", "write", "final"),
    "outcome": ("ok", "fail", "unknown"),
    "source": ("load", "probe", "sweep", "setup"),  # setup: seeding, warm-up, a fault's SQL
    "tier": ("cache", "gutter", "gutter-miss", "database"),
}
TIER_ALIASES = {"hit": "cache", "miss": "database"}

DATABASE_SAMPLES = Table(
    "database_samples",
    {
        "time_ns": "integer",
        "node": "text",
        "region": "text",
        "incarnation": "integer",  # changes whenever the server's counters start again
        "reads": "integer",  # the service's finished read queries, cumulative per incarnation
        "connections": "integer",  # the service's active or waiting backends
        "primary": "boolean",
        "serves_reads": "boolean",  # the region's read address leads here
        "lsn": "integer",  # written on a primary, replayed on a standby
    },
)

UNFINISHED_READS = Table(
    "unfinished_reads",  # cancelled, failed or cut off by a kill: Postgres's counters miss these
    {"time_ns": "integer", "node": "text", "region": "text"},
)

STATEMENTS = Table(
    "statements",  # the service's read queries during the load
    {"node": "text", "region": "text", "query": "text", "calls": "integer"},
)

COMMITS = Table(
    "commits",  # row changes on the surviving timeline
    {"time_ns": "integer", "key": "text", "value": "text", "lsn": "integer"},
)

KEY_SHARDS = Table(
    "key_shards",  # each written key's Postgres shard: log positions compare only within one
    {"key": "text", "shard": "integer"},
)

CACHE_SAMPLES = Table(
    "cache_samples",
    {
        "time_ns": "integer",
        "node": "text",
        "region": "text",
        "incarnation": "integer",
        "hits": "integer",  # cumulative per incarnation
        "misses": "integer",
        "primary": "boolean",
    },
)

SLAB_SAMPLES = Table(
    "slab_samples",  # memcached's slab classes, each whenever its figures have changed
    {
        "time_ns": "integer",
        "node": "text",
        "region": "text",
        "incarnation": "integer",
        "slab_class": "integer",
        "chunk_bytes": "integer",
        "pages": "integer",
        "used_chunks": "integer",
        "evictions": "integer",  # cumulative per incarnation
    },
)

CACHE_EVENTS = Table(
    "cache_events",  # keyspace notifications from every cache node, replicas too
    {
        "time_ns": "integer",
        "node": "text",
        "region": "text",
        "event": "text",  # set, del, expired or evicted
        "key": "text",  # the history's key, not the cache's
    },
)

TABLES = (
    HISTORY,
    DATABASE_SAMPLES,
    UNFINISHED_READS,
    STATEMENTS,
    COMMITS,
    KEY_SHARDS,
    CACHE_SAMPLES,
    SLAB_SAMPLES,
    CACHE_EVENTS,
)
