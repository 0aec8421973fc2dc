"""Faults of a cache's contents, memory, replication and slots."""

from cachelab.errors import InputError, LabError
from cachelab.faults import targets
from cachelab.faults.strike import Strike
from cachelab.lab.caches import cluster, standalone
from cachelab.lab.caches.layout import primaries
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
    if not {node.role for node in aimed} <= {*(["cache"] if needs_replica else CACHE_ROLES)}:
        raise InputError(f"{fault.do} needs a cache node")
    if needs_replica and (fault.role == "cache-primary" or not plan.cache.replicas):
        raise InputError("cut-replica needs a cache replica")


def check_list_can_grow(plan: Plan) -> None:
    """Refuse `add-node` outside a cluster, unless the service would use the new server."""
    if not plan.cache.has_spare:
        raise InputError("add-node needs a cluster, or a list of two or more servers")
    if not plan.service.placeholders("app", ("cache.spare",)):
        raise InputError("add-node needs a service that is given ${cache.spare}, and no proxy")


def flush(strike: Strike, fault: faults.Flush) -> None:
    nodes = _primaries(strike.state, fault)
    strike.begin(f"flush {', '.join(nodes)}", nodes=nodes)
    dropped = sum(engine_of(strike.state).flush(strike.state, node) for node in nodes)
    strike.note(f"{dropped:,} entries dropped")
    strike.confirm(lambda: dropped, timeout_s=0)


def expire_key(strike: Strike, fault: faults.ExpireKey) -> None:
    state = strike.state
    template = state.topology.service.cache_key
    key = fault.key or (template and strike.hot_key and fill(template, {"key": strike.hot_key}))
    if not key:
        raise InputError("with no load there is no hottest key: give `key`")
    nodes, engine = primaries(state, fault.region), engine_of(state)
    strike.begin(f"expire {key}", regions=[state.plan.nodes[node].region for node in nodes])
    strike.confirm(lambda: [it for it in nodes if engine.expire(state, it, key)], timeout_s=1)


def shrink_memory(strike: Strike, fault: faults.ShrinkMemory) -> None:
    nodes = _primaries(strike.state, fault)

    def evicted() -> int:
        return sum(redis.info(strike.state, node, "stats").get("evicted_keys", 0) for node in nodes)

    evicted_before = evicted()
    limits = {node: {"maxmemory": str(_limit(strike.state, node, fault.keep))} for node in nodes}
    description = f"shrink {', '.join(nodes)} to {fault.keep:.0%} of the entries"
    strike.begin(description, Effects(settings=limits), nodes)
    strike.confirm(lambda: evicted() > evicted_before)


def cut_replica(strike: Strike, fault: faults.CutReplica) -> None:
    nodes = targets.resolve(strike.state, fault, "cache-replica")
    # The replication stream shares the primary's client link, so it is cut at the login instead.
    wrong_password = {node: {"masterauth": "cut-off"} for node in nodes}
    description = f"cut {', '.join(nodes)} from its primary"
    strike.begin(description, Effects(settings=wrong_password), nodes)
    for node in nodes:
        redis.ask(strike.state, node, "CLIENT", "KILL", "TYPE", "master")
    links = (redis.info(strike.state, node, "replication") for node in nodes)
    strike.confirm(lambda: all(it.get("master_link_status") == "down" for it in links), timeout_s=0)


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


def _primaries(state: LabState, fault: faults.NodeFault) -> list[str]:
    """With no node or role: all of a region's."""
    if not (fault.node or fault.role):
        fault = fault.model_copy(update={"all": True, "region": fault.region or state.cache_region})
    nodes = targets.resolve(state, fault, "cache-primary")
    gutters = {node.name for node in state.plan.having("gutter")} & state.responsive
    leading = [node for node in nodes if node in {*primaries(state), *gutters}]
    if not leading:
        raise LabError(f"{fault.do} needs a cache primary that answers, unlike {', '.join(nodes)}")
    return leading


def _limit(state: LabState, node: str, keep: float) -> int:
    with redis.connect(state, node) as client:
        sample = client.scan(count=200)[1]
        entry_bytes = sum(client.memory_usage(key) or 0 for key in sample) / max(len(sample), 1)
        surplus_bytes = entry_bytes * client.dbsize() * (1 - keep)
        memory = client.info("memory")
    return max(int(memory["used_memory"] - memory["mem_not_counted_for_evict"] - surplus_bytes), 1)
