"""Turning a fault's names into nodes. Roles are resolved when the fault fires."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

from cachelab.errors import InputError, LabError
from cachelab.faults.strike import Strike
from cachelab.lab.caches.layout import layout_of, primaries
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.plan import CACHE_ROLES, TOXIPROXY, Node, Plan
from cachelab.lab.state import LabState, Shard
from cachelab.spec.faults import NodeFault, ShardFault
from cachelab.spec.suggest import suggestion

_CHANGING_ROLES = {
    "db-primary": "db",
    "db-replica": "db",
    "cache-primary": "cache",
    "cache-replica": "cache",
}


def matching(pattern: str, names: Iterable[str], noun: str) -> list[str]:
    """The names that a name or pattern stands for."""
    known = list(names)
    if found := [name for name in known if fnmatchcase(name, pattern)]:
        return found
    raise InputError(f"there is no {noun} {pattern!r}. {suggestion(pattern, known)}")


def candidates(plan: Plan, fault: NodeFault, default_role: str | None = None) -> list[Node]:
    """The nodes that a fault could come to mean, whatever their roles are by then."""
    nodes = [node for node in plan.nodes.values() if node.role != TOXIPROXY]
    roles = dict.fromkeys([*_CHANGING_ROLES, *(node.role for node in nodes)])
    role = fault.role or default_role
    if fault.node:
        names = matching(fault.node, (node.name for node in nodes), "node")
        nodes = [node for node in nodes if node.name in names]
    elif role is None:
        raise InputError(f"{fault.do} needs a `node` or a `role`")
    if role and (fault.role or not fault.node):
        if role not in roles:
            raise InputError(f"there is no role {role!r}. {suggestion(role, roles)}")
        nodes = [node for node in nodes if node.role == _CHANGING_ROLES.get(role, role)]
    nodes = [node for node in nodes if fault.region in (None, node.region)]
    if not nodes:
        raise InputError(f"no node fits this {fault.do}")
    if fault.shard and not (nodes := [node for node in nodes if node.db_shard == fault.shard]):
        raise InputError(f"none of this {fault.do}'s nodes is of Postgres shard {fault.shard}")
    return nodes


@contextmanager
def aiming(
    strike: Strike, fault: NodeFault, default_role: str | None = None
) -> Iterator[list[str]]:
    """The nodes that a fault means. No other fault changes them until the block ends."""
    possible = candidates(strike.state.plan, fault, default_role)
    with strike.reaching([node.name for node in possible if node.role in CACHE_ROLES]) as state:
        yield resolve(state, fault, default_role)


@contextmanager
def aiming_at_shards(strike: Strike, fault: ShardFault) -> Iterator[list[Shard]]:
    """The Postgres shards that a fault means. Their primaries stay up until the block ends."""
    with strike.reaching([it.primary for it in strike.state.shard_or_all(fault.shard)]) as state:
        shards = state.shard_or_all(fault.shard)
        if down := [shard.primary for shard in shards if shard.primary not in state.responsive]:
            raise LabError(f"the Postgres primary {down[0]} is down")
        yield shards


def resolve(state: LabState, fault: NodeFault, default_role: str | None = None) -> list[str]:
    """The nodes that a fault means now."""
    nodes = [n for n in candidates(state.plan, fault, default_role) if n.name in state.enrolled]
    role = fault.role or (None if fault.node else default_role)
    shard = state.shard(fault.shard)
    if not (fault.node or fault.all):
        nodes = [node for node in nodes if node.db_shard in (None, shard.number)]
    if role:
        nodes = _playing(state, role, [node for node in nodes if node.name not in state.killed])
    if not nodes:
        raise LabError(f"no running node fits this {fault.do}")
    if fault.node or fault.all:
        return [node.name for node in nodes]
    local = [node for node in nodes if node.region == state.region_of(shard)]
    return [_busiest(state, local or nodes).name]


def on_shard(fault: ShardFault) -> str:
    """The end of a description that names no node."""
    return f" on shard {fault.shard}" if fault.shard else ""


def _playing(state: LabState, role: str, nodes: list[Node]) -> list[Node]:
    if role in ("db-primary", "db-replica"):
        return [node for node in nodes if (node.name in state.standbys) == (role == "db-replica")]
    if role in ("cache-primary", "cache-replica"):
        answering = [node for node in nodes if node.name in state.responsive]
        leads = role == "cache-primary"
        return [n for n in answering if layout_of(state).is_primary(state, n.name) == leads]
    return nodes


def _busiest(state: LabState, nodes: list[Node]) -> Node:
    """For a cache replica that is its primary's load, so that faults by role meet in one shard."""
    if nodes[0].role != "cache" or len(nodes) == 1:
        return nodes[0]
    leaders = [state.plan.nodes[name] for name in primaries(state)]
    activity = {(it.region, it.shard): engine_of(state).activity(state, it.name) for it in leaders}
    return max(nodes, key=lambda node: activity.get((node.region, node.shard), -1))
