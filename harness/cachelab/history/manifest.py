"""`run.json`: what was run, on what, and what happened to the lab meanwhile."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from cachelab.spec.invariant import Invariant

RUN_FORMAT = 1


class Record(BaseModel):
    """Stored data."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class FaultEvent(Record):
    """Something observed while a fault was injected or healed, such as a promotion."""

    time_ns: int
    text: str


class FaultRecord(Record):
    """A fault as it really happened."""

    kind: str
    description: str
    nodes: list[str] = []
    regions: list[str] = []
    start_ns: int
    confirmed_ns: int | None = None
    """When its effect was observed. None means that it did not bite."""
    end_ns: int | None = None
    """When it was healed. None means that it outlasted the run."""
    events: list[FaultEvent] = []


class Failover(Record):
    """A Postgres promotion."""

    shard: int = 1
    old_primary: str
    new_primary: str
    promoted_ns: int
    fork_lsn: int = 0
    """The log position up to which the old primary's commits survive."""
    repointed_ns: int | None = None
    """When the other regions' write addresses had all moved."""
    fenced_ns: int | None = None
    """When the old primary stopped taking writes: after `promoted_ns` in a split brain."""


class NodeRecord(Record):
    """A node of the lab."""

    name: str
    role: str
    """db, cache, gutter, app, invalidator, or a worker's name."""
    region: str
    db_shard: int | None = None
    """The Postgres shard of a server, or of a worker that has one."""


class Machine(Record):
    """What the lab ran on."""

    system: str
    architecture: str
    cores: int


class SweepRecord(Record):
    """How the final sweep went."""

    keys: int
    missed_keys: int
    """Keys that some app instance never answered, or whose true value kept changing."""


class Manifest(Record):
    """Rewritten whole as the run goes on."""

    format: int = RUN_FORMAT
    name: str
    description: str = ""
    started_at: str
    """ISO 8601, UTC."""
    command: list[str]
    """Arguments to `cachelab` that repeat this run."""
    seed: int
    runtime: str
    machine: Machine
    versions: dict[str, str]
    topology: dict[str, Any]
    """Resolved, with secrets left out."""
    workload: dict[str, Any]
    scenario: dict[str, Any]
    invariants: list[Invariant]
    """As the user gave them. The checker adds those that hold unless a scenario says otherwise."""
    regions: list[str]
    nodes: list[NodeRecord]
    cache_ttl_ns: int | None = None
    load_start_ns: int | None = None
    load_end_ns: int | None = None
    faults: list[FaultRecord] = []
    failovers: list[Failover] = []
    sweep: SweepRecord | None = None
    doubts: list[str] = []
    """Reasons that the harness cannot vouch for the run, such as a node that died unasked."""
    notes: list[str] = []
    finished: bool = False
