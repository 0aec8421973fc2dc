"""Faults of a cache's contents, memory, replication and slots."""

from collections.abc import Iterator
from contextlib import contextmanager

from cachelab.errors import InputError, LabError
from cachelab.faults import targets
from cachelab.faults.strike import Strike
from cachelab.lab.caches import cluster, standalone
from cachelab.lab.caches.layout import layout_of, primaries
from cachelab.lab.effects import Effects, SlotChange
from cachelab.lab.nodes import redis
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.plan import CACHE_ROLES, Plan
from cachelab.lab.state import LabState
from cachelab.spec import faults
from cachelab.spec.template import fill


def check(plan: Plan, fault: faults.NodeFault) -> None:
    """Refuse a target that is not a cache server of the right kind."""
    if plan.cache.engine != "redis" and not isinstance(fault, faults.Flush):
        raise InputError(f"{fault.do} needs Redis")
    needs_replica = isinstance(fault, faults.CutReplica)
    aimed = targets.candidates(plan, fault, "cache")
    if not {node.role for node in aimed} <= set(["cache"] if needs_replica else CACHE_ROLES):
        raise InputError(f"{fault.do} needs a cache node")
    if needs_replica and (fault.role == "cache-primary" or not plan.cache.replicas):
        raise InputError("cut-replica needs a cache replica")


def check_region(plan: Plan, fault: faults.ClusterFault | faults.ExpireKey) -> None:
    """Refuse a region that only uses another's cache."""
    if fault.region and fault.region not in plan.cache_regions:
        raise InputError(f"{fault.region} has no cache: it shares that of {plan.cache_regions[0]}")


def check_list_can_grow(plan: Plan) -> None:
    """Refuse `add-node` outside a cluster, unless the service would use the new server."""
    if not plan.cache.has_spare:
        raise InputError("add-node needs a cluster, or a list of two or more servers")
    if not plan.service.placeholders("app", ("cache.spare",)):
        raise InputError("add-node needs a service that is given ${cache.spare}, and no proxy")


def flush(strike: Strike, fault: faults.Flush) -> None:
    with _aiming_at_primaries(strike, fault) as nodes:
        strike.begin(f"flush {', '.join(nodes)}", nodes=nodes)
        dropped = sum(engine_of(strike.state).flush(strike.state, node) for node in nodes)
    strike.note(f"{dropped:,} entries dropped")
    strike.confirm(lambda: dropped, timeout_s=0)


def expire_key(strike: Strike, fault: faults.ExpireKey) -> None:
    plan, engine = strike.state.plan, engine_of(strike.state)
    template = plan.service.cache_key
    key = fault.key or (template and strike.hot_key and fill(template, {"key": strike.hot_key}))
    if not key:
        raise InputError("with no load there is no hottest key: give `key`")
    servers = [node.name for node in plan.having("cache", region=fault.region)]

    def expire_where_cached() -> list[str]:
        with strike.reaching(servers) as state:
            return [it for it in primaries(state, fault.region) if engine.expire(state, it, key)]

    strike.begin(f"expire {key}", regions=[fault.region] if fault.region else plan.cache_regions)
    strike.confirm(expire_where_cached, timeout_s=1)


def shrink_memory(strike: Strike, fault: faults.ShrinkMemory) -> None:
    def evicted() -> int:
        return sum(redis.info(strike.state, node, "stats").get("evicted_keys", 0) for node in nodes)

    with _aiming_at_primaries(strike, fault) as nodes:
        evicted_before = evicted()
        limits = {
            it: {"maxmemory": str(_limit_bytes(strike.state, it, fault.keep))} for it in nodes
        }
        description = f"shrink {', '.join(nodes)} to {fault.keep:.0%} of the entries"
        strike.begin(description, Effects(settings=limits), nodes)
    strike.confirm(lambda: evicted() > evicted_before)


def cut_replica(strike: Strike, fault: faults.CutReplica) -> None:
    def is_cut(node: str) -> bool:
        return redis.info(strike.state, node, "replication").get("master_link_status") == "down"

    with targets.aiming(strike, fault.model_copy(update={"role": "cache-replica"})) as nodes:
        # The replication stream shares the primary's client link, so it is cut at the login.
        wrong_password = {node: {"masterauth": "cut-off"} for node in nodes}
        description = f"cut {', '.join(nodes)} from its primary"
        strike.begin(description, Effects(settings=wrong_password), nodes)
        for node in nodes:
            redis.ask(strike.state, node, "CLIENT", "KILL", "TYPE", "master")
        strike.confirm(lambda: all(map(is_cut, nodes)), timeout_s=0)


def add_node(strike: Strike, fault: faults.AddNode) -> None:
    region = fault.region or strike.state.cache_region
    reshape = _reshape if strike.state.topology.cache.layout == "cluster" else _lengthen_list
    reshape(strike, f"add a cache primary in {region}", SlotChange(region=region, action="add"))


def remove_node(strike: Strike, fault: faults.RemoveNode) -> None:
    region = fault.region or strike.state.cache_region
    change = SlotChange(region=region, action="remove")
    _reshape(strike, f"remove a cache primary in {region}", change)


def reshard(strike: Strike, fault: faults.Reshard) -> None:
    region = fault.region or strike.state.cache_region
    change = SlotChange(region=region, action="shift", share=fault.share)
    _reshape(strike, f"move {fault.share:.0%} of the slots in {region}", change)


def _reshape(strike: Strike, description: str, change: SlotChange) -> None:
    region = change.region
    with strike.lab.store.locked():
        if cluster.is_disturbed(strike.state, region):
            raise LabError(f"slots cannot move while another fault has the cache in {region}")
        cluster.await_agreement(strike.state, region)
        with strike.lab.store.change() as state:
            state.reshaped.add(region)
        strike.begin(description, Effects(slots=change), regions=[region])
        moved = cluster.form(strike.lab, region)
        strike.note(f"{moved:,} slots moved")
        strike.confirm(lambda: moved and cluster.slots_are_placed(strike.state, region))


def _lengthen_list(strike: Strike, description: str, change: SlotChange) -> None:
    """Nothing moves: clients take the spare in once it answers."""
    spare = strike.state.plan.having("cache", region=change.region)[-1].name
    with strike.lab.store.locked():
        with strike.lab.store.change() as state:
            state.reshaped.add(change.region)
        strike.begin(description, Effects(slots=change), regions=[change.region])
        standalone.form(strike.lab, change.region)
    strike.confirm(lambda: standalone.is_primary(strike.state, spare))


@contextmanager
def _aiming_at_primaries(strike: Strike, fault: faults.NodeFault) -> Iterator[list[str]]:
    """With no node or role: all of a region's."""
    if not (fault.node or fault.role):
        region = fault.region or strike.state.cache_region
        fault = fault.model_copy(update={"all": True, "region": region})
    with targets.aiming(strike, fault, "cache-primary") as nodes:
        state = strike.state
        gutters = {node.name for node in state.plan.having("gutter")} & state.responsive
        leading = [it for it in nodes if it in gutters or layout_of(state).is_primary(state, it)]
        if not leading:
            names = ", ".join(nodes)
            raise LabError(f"{fault.do} needs a cache primary that answers, unlike {names}")
        yield leading


def _limit_bytes(state: LabState, node: str, keep: float) -> int:
    with redis.connect(state, node) as client:
        sample = client.scan(count=200)[1]
        entry_bytes = sum(client.memory_usage(key) or 0 for key in sample) / max(len(sample), 1)
        surplus_bytes = entry_bytes * client.dbsize() * (1 - keep)
        memory = client.info("memory")
    return max(int(memory["used_memory"] - memory["mem_not_counted_for_evict"] - surplus_bytes), 1)
