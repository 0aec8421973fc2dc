"""The fault catalogue, as scenario files and `cachelab chaos` spell it."""

from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, ByteSize, ConfigDict, Field, model_validator

from cachelab.spec.base import Duration, Model

_SECOND = timedelta(seconds=1)
_MILLISECOND = timedelta(milliseconds=1)


class Fault(Model):
    """What every fault has."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)
    holdable: ClassVar[bool] = True
    """False where cachelab has to keep acting for the fault to go on."""
    lasting: ClassVar[bool] = True
    """False where the fault is over once it has been done."""

    do: str
    at: Duration = timedelta(0)
    """When it starts, from the start of the load."""
    length: Duration | None = Field(None, alias="for", gt=timedelta(0))
    """How long until it is healed. Default: until the load ends."""

    @model_validator(mode="after")
    def _length_has_a_meaning(self) -> Self:
        if self.length and not self.lasting:
            raise ValueError(f"{self.do} takes no `for`: it is over once it has been done")
        return self


# Left out when unset, since a baseline is matched to a run by its faults.
ShardNumber = Annotated[int | None, Field(ge=1, exclude_if=lambda number: number is None)]


class ShardFault(Fault):
    """A fault that can be aimed at one Postgres shard."""

    shard: ShardNumber = None
    """Only this Postgres shard, from 1. Default: every shard."""


class NodeFault(ShardFault):
    """A fault aimed at nodes."""

    shard: ShardNumber = None
    """Only nodes of this Postgres shard, from 1. Default for a role without `all`: the first."""
    node: str | None = None
    """A node's name, or a pattern such as virginia-cache-*."""
    role: str | None = None
    """db or cache, alone or with -primary or -replica; gutter, sentinel, app, or a worker."""
    region: str | None = None
    """Only nodes in this region."""
    all: bool = False
    """Every node in the role. Default: one, the busiest in the Postgres primary's region."""


def _split_commas(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


RegionPair = Annotated[
    tuple[str, str], BeforeValidator(_split_commas, json_schema_input_type=str | list[str])
]


class LinkFault(NodeFault):
    """A fault aimed at links. With no target: those between the last region and the others."""

    region: str | None = None
    """Alone, the links between this region and the others. With a role, where to find the node."""
    between: RegionPair | None = None
    """The links between two regions."""
    link: str | None = None
    """A link's name, or a pattern such as *.db-read."""
    direction: Literal["both", "out", "in"] = "both"
    """Seen from the region, the node, the first of `between`, or the link's caller."""

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if sum(map(bool, [self.between, self.link, self.node or self.role or self.region])) > 1:
            raise ValueError("give only one of `between`, `link`, or a node, role or region")
        return self


class Cut(LinkFault):
    """Links that carry nothing."""

    mode: Literal["stall", "drop", "refuse"] = "stall"
    """stall holds bytes until the heal, drop discards them, refuse closes the port."""


class Partition(Cut):
    """Cut the links between regions, of a node, or one link."""

    do: Literal["partition"] = "partition"


class Flap(Cut):
    """Cut and restore links again and again."""

    holdable = False
    do: Literal["flap"] = "flap"
    down: Duration = Field(_SECOND / 2, ge=200 * _MILLISECOND)
    """How long each cut lasts."""
    up: Duration = Field(_SECOND / 2, ge=50 * _MILLISECOND)
    """The time between cuts."""


class Latency(LinkFault):
    """Delay links, on top of their baseline."""

    do: Literal["latency"] = "latency"
    add: Duration = Field(200 * _MILLISECOND, ge=_MILLISECOND, le=10 * _SECOND)
    """Added in each direction that is hit."""
    jitter: Duration = timedelta(0)
    """Each delay varies by up to this much, either way."""

    @model_validator(mode="after")
    def _jitter_leaves_a_delay(self) -> Self:
        if self.jitter >= self.add:
            raise ValueError("`jitter` must be less than `add`")
        return self


class Bandwidth(LinkFault):
    """Cap each connection's throughput."""

    do: Literal["bandwidth"] = "bandwidth"
    per_second: ByteSize = Field(ByteSize(50_000), ge=1000, le=20_000_000)
    """Bytes a second, such as 50KB."""


class Reset(LinkFault):
    """Reset every connection as soon as it carries anything."""

    do: Literal["reset"] = "reset"


class Kill(NodeFault):
    """Kill nodes with SIGKILL. The heal starts them again."""

    do: Literal["kill"] = "kill"


class Pause(NodeFault):
    """Freeze nodes, with their connections left open."""

    do: Literal["pause"] = "pause"


class Restart(NodeFault):
    """Kill nodes and start them again at once."""

    lasting = False
    do: Literal["restart"] = "restart"
    data: Literal["warm", "empty"] = "warm"
    """Whether a cache keeps its entries, and a Postgres standby its files."""


class RollingRestart(NodeFault):
    """Restart every node in a role, one after another."""

    lasting = False
    do: Literal["rolling-restart"] = "rolling-restart"
    all: bool = True
    """Every node in the role."""
    data: Literal["warm", "empty"] = "empty"
    """Whether a cache keeps its entries, and a Postgres standby its files."""
    gap: Duration = timedelta(0)
    """The wait between one node being ready and the next being killed."""


class LoseRegion(Fault):
    """Kill every node of a region. Fail over each Postgres primary that it held."""

    do: Literal["lose-region"] = "lose-region"
    region: str | None = None
    """Default: the last region."""


class KillPrimary(ShardFault):
    """Kill a cache primary, or kill the Postgres primary and promote a standby."""

    do: Literal["kill-primary"] = "kill-primary"
    tier: Literal["cache", "db"] = "cache"
    """Which primary."""
    region: str | None = None
    """For the cache: whose busiest primary dies. Default: the Postgres primary's region."""
    to: str | None = None
    """For db: the standby, or region, to promote. Default: the nearest standby."""
    shard: ShardNumber = None
    """For db: the Postgres shard, from 1. Default: that of the standby in `to`, or the first."""

    @model_validator(mode="after")
    def _options_fit_the_tier(self) -> Self:
        if self.tier == "db" and self.region:
            raise ValueError("a shard has one Postgres primary: use `to` to choose its successor")
        if self.tier == "cache" and self.to:
            raise ValueError("`to` needs tier: db, since the cache elects its own primary")
        if self.tier == "cache" and self.shard:
            raise ValueError("`shard` needs tier: db, since it numbers a Postgres shard")
        return self


class Promote(ShardFault):
    """Promote another region's standby while the old primary still takes its region's writes."""

    do: Literal["promote"] = "promote"
    to: str | None = None
    """The standby, or region, to promote. Default: the first one outside the primary's region."""
    shard: ShardNumber = None
    """The Postgres shard, from 1. Default: that of the standby in `to`, or the first."""


class ReplicaLag(NodeFault):
    """Make a Postgres standby apply each commit late."""

    do: Literal["replica-lag"] = "replica-lag"
    delay: Duration = Field(_SECOND, ge=10 * _MILLISECOND, le=60 * _SECOND)
    """How late."""


class SlowStandby(NodeFault):
    """Make every commit wait for a slow synchronous standby."""

    do: Literal["slow-standby"] = "slow-standby"
    delay: Duration = Field(200 * _MILLISECOND, ge=10 * _MILLISECOND, le=10 * _SECOND)
    """How long a commit waits."""


class Capacity(ShardFault):
    """Make every Postgres server a small one, so that overload has real effects."""

    do: Literal["capacity"] = "capacity"
    query_time: Duration = Field(20 * _MILLISECOND, ge=_MILLISECOND, le=10 * _SECOND)
    """Added to each of the service's queries that touches a row."""
    concurrency: int = Field(4, ge=1, le=1000)
    """Queries that a server works on at once. The rest queue."""
    connections: int | None = Field(None, ge=1)
    """The most connections that the service may have to a server."""


class DropSlot(ShardFault):
    """Drop logical replication slots, with the changes that they still hold."""

    lasting = False
    do: Literal["drop-slot"] = "drop-slot"
    slot: str = "*"
    """A slot's name, or a pattern."""


class Sql(ShardFault):
    """Run any SQL on the primary. The rows that it changes are recorded as writes."""

    lasting = False
    do: Literal["sql"] = "sql"
    sql: str = Field(min_length=1)
    """One or more statements, run in one transaction on each shard."""


class Flush(NodeFault):
    """Empty a region's cache, or some nodes of it."""

    lasting = False
    do: Literal["flush"] = "flush"


class ExpireKey(Fault):
    """Expire one cache entry now."""

    lasting = False
    do: Literal["expire-key"] = "expire-key"
    region: str | None = None
    """Default: every region."""
    key: str | None = None
    """The entry's name in the cache. Default: that of the workload's hottest key."""


class ShrinkMemory(NodeFault):
    """Lower cache servers' memory limit until they evict."""

    do: Literal["shrink-memory"] = "shrink-memory"
    keep: float = Field(0.5, ge=0, lt=1)
    """The share of today's entries that still fits."""


class CutReplica(NodeFault):
    """Stop a cache replica from following its primary, while it can still be promoted."""

    do: Literal["cut-replica"] = "cut-replica"


class ClusterFault(Fault):
    """A change to a Redis Cluster's slots. The heal moves them back."""

    region: str | None = None
    """Default: the Postgres primary's region."""


class AddNode(ClusterFault):
    """Add a server to a list, or a primary with a fair share of the slots to a Redis Cluster."""

    do: Literal["add-node"] = "add-node"


class RemoveNode(ClusterFault):
    """Move the last primary's slots to the others, and remove it and its replicas."""

    do: Literal["remove-node"] = "remove-node"


class Reshard(ClusterFault):
    """Move slots, with their keys, from each primary to the next."""

    do: Literal["reshard"] = "reshard"
    share: float = Field(0.1, ge=0.001, le=0.9)
    """The share of each primary's slots that moves."""


class StallInvalidator(ShardFault):
    """Freeze invalidators, so that changes pile up."""

    do: Literal["stall-invalidator"] = "stall-invalidator"
    region: str | None = None
    """Default: every region."""


class Redeliver(ShardFault):
    """Rewind every logical slot, so that recent changes are delivered again."""

    lasting = False
    do: Literal["redeliver"] = "redeliver"
    window: Duration = Field(_SECOND, ge=100 * _MILLISECOND, le=60 * _SECOND)
    """How far back. The rewind comes this long after `at`."""


class DropEvents(ShardFault):
    """Silently publish no changes. No design survives it, so only a control may use it."""

    do: Literal["drop-events"] = "drop-events"
    refusal: ClassVar[str] = "no design survives drop-events: only a scenario's control has it"


AnyFault = Annotated[
    Partition
    | Latency
    | Bandwidth
    | Reset
    | Flap
    | Kill
    | Pause
    | Restart
    | RollingRestart
    | LoseRegion
    | KillPrimary
    | Promote
    | ReplicaLag
    | SlowStandby
    | Capacity
    | DropSlot
    | Sql
    | Flush
    | ExpireKey
    | ShrinkMemory
    | CutReplica
    | AddNode
    | RemoveNode
    | Reshard
    | StallInvalidator
    | Redeliver
    | DropEvents,
    Field(discriminator="do"),
]

CATALOGUE: dict[str, type[Fault]] = {
    kind.model_fields["do"].default: kind for kind in get_args(get_args(AnyFault)[0])
}
