"""Every pair of fault and target that a topology admits, with the options worth trying."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

from cachelab.errors import InputError
from cachelab.explore.aims import (
    Aim,
    Names,
    database_primaries,
    in_each_shard,
    link_aims,
    names,
    node_aims,
)
from cachelab.faults import catalogue, invalidator
from cachelab.lab.plan import Plan
from cachelab.spec.faults import CATALOGUE
from cachelab.spec.suggest import suggestion
from cachelab.spec.topology import Topology

KINDS = [kind for kind in CATALOGUE if kind != "drop-events"]  # no design survives that one

_CUT = {"mode": ["stall", "drop", "refuse"], "direction": ["both", "both", "in", "out"]}
# Strong enough to outlast a request or a usual timeout, and short enough to fit in a trial.
_OPTIONS: dict[str, dict[str, list[Any]]] = {
    "partition": _CUT,
    "flap": {"mode": _CUT["mode"], "down": ["300ms", "600ms"], "up": ["200ms"]},
    "latency": {"add": ["150ms", "400ms"], "jitter": [None, "100ms"]},
    "bandwidth": {"per_second": [2000, 3000]},
    "restart": {"data": ["warm", "empty"]},
    "rolling-restart": {"data": ["warm", "empty"]},
    "replica-lag": {"delay": ["300ms", "1s"]},
    "slow-standby": {"delay": ["100ms", "300ms"]},
    "capacity": {"query_time": ["10ms", "20ms"], "connections": [None, 10]},
    "redeliver": {"window": ["500ms"]},
    "shrink-memory": {"keep": [0.0, 0.5]},
    "reshard": {"share": [0.02, 0.1]},
}
_CHANGES = "the flow of changes"
_REDELIVERY_MS = 900
_RESTART_MS = 1500
_CLUSTER_RESTART_MS = 3500
_SLACK_MS = 1000
_LONGEST_ROLL_MS = 9000


@dataclass(frozen=True)
class Move:
    """A kind of fault on a target. `needs` and `takes` hold the names of nodes and links."""

    kind: str
    target: str
    variants: Sequence[dict[str, Any]] = field(compare=False, repr=False)
    """Each is the whole fault but for its timing."""
    nodes: Names = frozenset()
    """What it is aimed at."""
    needs: Names = frozenset()
    """What must work for it to be seen to bite."""
    takes: Names = frozenset()
    """What it may put out of action."""
    runs_ms: int = 0
    """How long it takes to play out."""
    is_aside: bool = False

    @property
    def is_lasting(self) -> bool:
        return CATALOGUE[self.kind].lasting

    @property
    def is_delay(self) -> bool:
        """Whether it only makes something late, and so widens races."""
        return self.kind in ("latency", "bandwidth", "replica-lag", "slow-standby")

    def __str__(self) -> str:
        return f"{self.kind} {self.target}"


def find_moves(topology: Topology) -> list[Move]:
    """All that the catalogue accepts on this topology."""
    plan = Plan(topology)
    offered = (
        *_link_moves(plan),
        *_node_moves(plan),
        *_rolling_restarts(plan),
        *_cache_moves(plan),
    )
    moves = []
    for move in (*offered, *_database_moves(plan), *_change_stream_moves(plan, topology)):
        if variants := [it for it in move.variants if _is_accepted(topology, it)]:
            moves.append(replace(move, variants=variants))
    return moves


def restrict(
    moves: Sequence[Move],
    plan: Plan,
    kinds: Collection[str] = (),
    skipped: Collection[str] = (),
    targets: Collection[str] = (),
) -> list[Move]:
    """Those that `--fault`, `--skip` and `--target` leave."""
    for option, given in (("--fault", kinds), ("--skip", skipped)):
        for kind in given:
            if kind not in KINDS:
                raise InputError(f"{option}: {kind!r} cannot be drawn. {suggestion(kind, KINDS)}")
    for kind in kinds:
        if all(move.kind != kind for move in moves):
            raise InputError(f"--fault {kind}: this topology has nothing for it to hit")
    for pattern in targets:
        if not any(_is_aimed_at(move, plan, [pattern]) for move in moves):
            known = dict.fromkeys(move.target for move in moves)
            raise InputError(f"--target: nothing matches {pattern!r}. {suggestion(pattern, known)}")
    left = [it for it in moves if it.kind in (kinds or KINDS) and it.kind not in skipped]
    if left := [move for move in left if not targets or _is_aimed_at(move, plan, targets)]:
        return left
    raise InputError("--fault, --skip and --target together leave no fault to draw")


def _is_aimed_at(move: Move, plan: Plan, patterns: Collection[str]) -> bool:
    def matches(*words: str) -> bool:
        return any(fnmatchcase(word, pattern) for word in words for pattern in patterns)

    nodes = [plan.nodes[name] for name in move.nodes]
    return matches(move.target) or all(matches(it.name, it.role, it.region) for it in nodes)


def _move(kind: str, aim: Aim, needs: Names, takes: Iterable[str] = (), runs_ms: int = 0) -> Move:
    options = _OPTIONS.get(kind, {})
    choices = [dict(zip(options, values, strict=True)) for values in product(*options.values())]
    variants = [
        {"do": kind} | {k: v for k, v in (spelling | choice).items() if v not in (None, "both")}
        for spelling in aim.spellings
        for choice in choices
    ]
    return Move(
        kind, aim.label, variants, aim.nodes, needs, frozenset(takes), runs_ms, aim.is_aside
    )


def _is_accepted(topology: Topology, variant: dict[str, Any]) -> bool:
    try:
        catalogue.check(topology, CATALOGUE[variant["do"]].model_validate(variant))
    except InputError:
        return False
    return True


def _link_moves(plan: Plan) -> Iterator[Move]:
    for aim in link_aims(plan):
        for kind in ("partition", "flap", "reset"):
            yield _move(kind, aim, aim.nodes | aim.links, aim.links)
        for kind in ("latency", "bandwidth"):
            yield _move(kind, aim, aim.nodes | aim.links)


def _node_moves(plan: Plan) -> Iterator[Move]:
    for aim in node_aims(plan):
        for kind in ("kill", "pause", "partition"):
            runs_ms = _election_ms(plan) if aim.spellings[0]["role"] == "cache-primary" else 0
            yield _move(kind, aim, aim.nodes, aim.nodes, runs_ms)
        for kind in ("restart", "flap"):
            yield _move(kind, aim, aim.nodes, aim.nodes)
    regions = list(plan.regions)
    databases = names(plan.having("db"))
    for region in regions if len(regions) > 1 else ():
        nodes = names([node for node in plan.nodes.values() if node.region == region])
        hit = nodes | databases if region == regions[0] else nodes
        yield _move("lose-region", Aim(region, [{"region": region}], nodes), hit, hit)


def _rolling_restarts(plan: Plan) -> Iterator[Move]:
    """Of each region's cache, and of every other role across the regions."""
    rolls: list[tuple[Aim, int]] = []
    for role in dict.fromkeys(it.role for it in plan.nodes.values() if it.region):
        nodes = names(plan.having(role))
        if role != "cache":
            rolls.append((Aim(role, [{"role": role}], nodes), (len(nodes) - 1) * _RESTART_MS))
    cache = plan.cache
    counts = {"cache-replica": cache.primaries * cache.replicas}
    each_ms = _CLUSTER_RESTART_MS if cache.layout == "cluster" else _RESTART_MS
    for aim in node_aims(plan):
        if (role := aim.spellings[0]["role"]) in ("cache", "cache-primary", "cache-replica"):
            rolls.append((aim, (counts.get(role, cache.primaries) - 1) * each_ms))
    for aim, runs_ms in rolls:
        if runs_ms <= _LONGEST_ROLL_MS:
            yield _move("rolling-restart", aim, aim.nodes, aim.nodes, runs_ms + _SLACK_MS)


def _cache_moves(plan: Plan) -> Iterator[Move]:
    for region in plan.cache_regions:
        nodes = names(plan.having("cache", region=region))
        aim = Aim(f"{region} cache", [{"region": region}], nodes)
        links = (
            it for it in plan.links.values() if it.target in nodes or it.cache_region == region
        )
        calm = nodes | {link.name for link in links}
        yield _move("kill-primary", aim, nodes, nodes, _election_ms(plan))
        # With no app there is nobody to put entries in.
        filled = calm | names(plan.having("app", "db", region=region))
        for kind in ("flush", "expire-key", "shrink-memory"):
            yield _move(kind, aim, filled)
        # Slots refuse to move while a fault has changed a cache server's settings.
        yield _move("cut-replica", aim, nodes, [f"{region} slots"])
        for kind in ("add-node", "remove-node", "reshard"):
            yield _move(kind, aim, calm | {f"{region} slots"}, [f"{region} slots"])


def _database_moves(plan: Plan) -> Iterator[Move]:
    leaders = database_primaries(plan)
    servers, primaries = names(plan.having("db")), names(leaders)
    yield _move("capacity", Aim("db", [{}], servers), servers, [_CHANGES])
    for aim in node_aims(plan):
        if aim.spellings[0]["role"] != "db-replica":
            continue
        region = aim.spellings[0]["region"]
        streams = {it.name for it in plan.links.values() if it.caller in aim.nodes}
        standby = aim._replace(spellings=in_each_shard({"region": region}, leaders))
        for kind in ("replica-lag", "slow-standby"):
            yield _move(kind, standby, aim.nodes | primaries | streams)
        failovers = in_each_shard({"tier": "db", "to": region}, leaders)
        yield _move("kill-primary", Aim(f"db to {region}", failovers, primaries), servers, servers)
        if region != leaders[0].region:
            promoted = aim._replace(spellings=in_each_shard({"to": region}, leaders))
            yield _move("promote", promoted, servers, servers)


def _change_stream_moves(plan: Plan, topology: Topology) -> Iterator[Move]:
    primaries, workers = names(database_primaries(plan)), plan.having(invalidator.ROLE)
    # The fault locks the service's tables for as long as its statement takes.
    yield _move("sql", Aim("db lock", [{"sql": "select pg_sleep(0.3)"}], primaries), primaries)
    if not workers:
        return
    for aim in node_aims(plan):
        if aim.spellings[0]["role"] == invalidator.ROLE:
            stalled = aim._replace(spellings=[{"region": aim.spellings[0]["region"]}])
            yield _move("stall-invalidator", stalled, aim.nodes, aim.nodes)
    readers = names(workers)
    needs = readers | primaries | {it.name for it in plan.links.values() if it.caller in readers}
    yield _move("drop-slot", Aim("db slots", [{}], primaries), needs, readers)
    needs |= {_CHANGES, *names(plan.having("app"))}
    yield _move("redeliver", Aim("db slots", [{}], readers), needs, readers, _REDELIVERY_MS)
    service = topology.service
    words = re.findall(r"[\w.]+", service.sql.truth)
    for table in [it for it in service.tables if it in words and service.sql.delete][:1]:
        statements = [{"sql": f"truncate {table} cascade"}, {"sql": f"delete from {table}"}]
        yield _move("sql", Aim("db rows", statements, primaries), primaries)


def _election_ms(plan: Plan) -> int:
    """About how long a cache primary must be away for its replica to have served."""
    timeout_ms = plan.cache.node_timeout // timedelta(milliseconds=1)
    return 2 * timeout_ms + 1500 if plan.cache.replicas and plan.cache.has_shared_links else 0
