"""What an active fault asks of the lab. The reconciler makes it so."""

from typing import Literal

from cachelab.history.manifest import Record


class LinkScope(Record):
    """Which links are hit. Matched against current endpoints, so it follows a failover."""

    regions: list[str] = []
    peers: list[str] = []
    """With `regions`: the links between the two groups."""
    nodes: list[str] = []
    links: list[str] = []
    direction: Literal["both", "out", "in"] = "both"


class LinkEffect(Record):
    """What is done to some links."""

    scope: LinkScope
    cut: Literal["stall", "drop", "refuse", "reset"] | None = None
    latency_ms: int = 0
    jitter_ms: int = 0
    kilobytes_per_s: int | None = None


class SlotChange(Record):
    """A change to which Redis Cluster shard owns which slots."""

    region: str
    action: Literal["add", "remove", "shift"]
    share: float = 0


class PrimarySql(Record):
    """Statements kept in force on whichever server is a shard's primary. Both are idempotent."""

    do: str
    undo: str


class Effects(Record):
    """Overlapping faults compose because the lab is a function of all their effects."""

    killed: list[str] = []
    paused: list[str] = []
    links: list[LinkEffect] = []
    settings: dict[str, dict[str, str]] = {}
    """Server settings, by node."""
    slots: SlotChange | None = None
    sql: dict[int, PrimarySql] = {}
    """By Postgres shard."""
    split_shard: int | None = None
    """Keeps this shard's deposed primary from being fenced."""
