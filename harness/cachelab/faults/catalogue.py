"""Every fault by name: refusing those that cannot work, and injecting the rest."""

from collections.abc import Callable
from typing import Any

from cachelab.errors import InputError
from cachelab.faults import (
    cache,
    invalidator,
    links,
    nodes,
    postgres_capacity,
    postgres_replication,
    postgres_roles,
    postgres_sql,
    targets,
)
from cachelab.faults.server_errors import as_lab_errors
from cachelab.faults.strike import Strike
from cachelab.lab.plan import CACHE_ROLES, Plan
from cachelab.spec import faults
from cachelab.spec.suggest import suggestion
from cachelab.spec.topology import Topology

INJECTORS: dict[type[faults.Fault], Callable[[Strike, Any], None]] = {
    faults.Partition: links.partition,
    faults.Latency: links.latency,
    faults.Bandwidth: links.bandwidth,
    faults.Reset: links.reset,
    faults.Flap: links.flap,
    faults.Kill: nodes.kill,
    faults.Pause: nodes.pause,
    faults.Restart: nodes.restart,
    faults.RollingRestart: nodes.rolling_restart,
    faults.LoseRegion: nodes.lose_region,
    faults.KillPrimary: nodes.kill_primary,
    faults.Promote: postgres_roles.promote,
    faults.ReplicaLag: postgres_replication.replica_lag,
    faults.SlowStandby: postgres_replication.slow_standby,
    faults.Capacity: postgres_capacity.capacity,
    faults.DropSlot: invalidator.drop_slot,
    faults.Sql: postgres_sql.run_sql,
    faults.Flush: cache.flush,
    faults.ExpireKey: cache.expire_key,
    faults.ShrinkMemory: cache.shrink_memory,
    faults.CutReplica: cache.cut_replica,
    faults.AddNode: cache.add_node,
    faults.RemoveNode: cache.remove_node,
    faults.Reshard: cache.reshard,
    faults.StallInvalidator: invalidator.stall,
    faults.Redeliver: invalidator.redeliver,
    faults.DropEvents: invalidator.drop_events,
}


def check(topology: Topology, fault: faults.Fault) -> None:
    """Raise InputError if the fault names something that this topology lacks."""
    plan = Plan(topology)
    for region in (getattr(fault, "region", None), *(getattr(fault, "between", None) or ())):
        if region is not None and region not in topology.regions:
            raise InputError(
                f"there is no region {region!r}. {suggestion(region, topology.regions)}"
            )
    if isinstance(fault, faults.ClusterFault | faults.ExpireKey):
        cache.check_region(plan, fault)
    if isinstance(fault, faults.ShardFault) and fault.shard:
        _check_shard(plan, fault)
    match fault:
        case faults.LinkFault():
            links.check(plan, fault)
        case faults.ReplicaLag() | faults.SlowStandby():
            postgres_replication.check(plan, fault)
        case faults.Flush() | faults.ShrinkMemory() | faults.CutReplica():
            cache.check(plan, fault)
        case faults.Restart(data="warm") | faults.RollingRestart(data="warm") if (
            plan.cache.engine == "memcached"
            and any(node.role in CACHE_ROLES for node in targets.candidates(plan, fault))
        ):
            raise InputError("memcached cannot keep its entries: use `data: empty`")
        case faults.AddNode() if plan.cache.layout != "cluster":
            cache.check_list_can_grow(plan)
        case faults.ClusterFault() if plan.cache.layout != "cluster":
            raise InputError(f"{fault.do} needs `cache.layout: cluster`")
        case faults.KillPrimary(tier="cache"):
            targets.candidates(plan, faults.Kill(role="cache", region=fault.region))
        case faults.NodeFault():
            targets.candidates(plan, fault)
        case faults.KillPrimary(tier="db") | faults.Promote():
            postgres_roles.check(plan, fault)
        case faults.StallInvalidator() | faults.Redeliver():
            invalidator.check(plan, fault)
        case faults.ExpireKey(key=None) if not topology.service.cache_key:
            raise InputError("expire-key needs a `key`, or the service's `cache_key`")


def _check_shard(plan: Plan, fault: faults.ShardFault) -> None:
    if fault.shard not in plan.db_shards:
        raise InputError(
            f"there is no Postgres shard {fault.shard}: `database.shards` is {len(plan.db_shards)}"
        )
    if isinstance(fault, faults.LinkFault) and not (fault.node or fault.role):
        raise InputError(
            f"on {fault.do}, `shard` needs a `role`, such as db-primary:"
            " for a shard's links, give `link` a pattern"
        )


@as_lab_errors()
def inject(strike: Strike, fault: faults.Fault) -> None:
    """Returns once the fault is confirmed, or has had its chance; one that goes on, at its end."""
    INJECTORS[type(fault)](strike, fault)
