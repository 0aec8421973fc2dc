"""Faults of nodes: kill, pause, restart and the loss of a region."""

import time

from cachelab.errors import LabError
from cachelab.faults import postgres_roles, targets
from cachelab.faults.election import Election
from cachelab.faults.healing import await_nodes
from cachelab.faults.strike import NO_EFFECTS, Strike
from cachelab.lab.caches import cluster, standalone
from cachelab.lab.effects import Effects
from cachelab.lab.nodes import redis
from cachelab.lab.plan import CACHE_ROLES
from cachelab.lab.waiting import poll
from cachelab.spec import faults

_CLUSTER_WAIT_S = 10


def kill(strike: Strike, fault: faults.Kill) -> None:
    _kill(strike, fault)


def kill_primary(strike: Strike, fault: faults.KillPrimary) -> None:
    if fault.tier == "db":
        postgres_roles.kill_and_fail_over(strike, fault)
    else:
        _kill(strike, faults.Kill(role="cache-primary", region=fault.region), fail_over=True)


def pause(strike: Strike, fault: faults.Pause) -> None:
    with targets.aiming(strike, fault) as nodes:
        election = Election(strike, nodes)
        freeze(strike, nodes, "pause")
    election.watch()


def freeze(strike: Strike, nodes: list[str], verb: str) -> None:
    """Begin a fault that pauses nodes, and confirm it."""
    strike.begin(f"{verb} {', '.join(nodes)}", Effects(paused=nodes), nodes)
    alive = strike.lab.runtime.alive
    strike.confirm(lambda: set(nodes) <= {node for node, it in alive().items() if it == "paused"})


def restart(strike: Strike, fault: faults.Restart) -> None:
    with targets.aiming(strike, fault) as nodes:
        strike.begin(f"restart {', '.join(nodes)} ({fault.data})", nodes=nodes)
    _restart(strike, nodes, fault.data)


def rolling_restart(strike: Strike, fault: faults.RollingRestart) -> None:
    with targets.aiming(strike, fault) as nodes:
        strike.begin(f"restart {len(nodes)} nodes in turn ({fault.data})", nodes=nodes)
    for node in nodes:
        _restart(strike, [node], fault.data)
        planned = strike.state.plan.nodes[node]
        if planned.role == "cache" and strike.state.topology.cache.layout == "cluster":
            _await_cluster(strike, planned.region)
        if node != nodes[-1] and strike.ending.wait(fault.gap.total_seconds()):
            raise LabError(f"the load ended after {nodes.index(node) + 1} of {len(nodes)} nodes")


def lose_region(strike: Strike, fault: faults.LoseRegion) -> None:
    state = strike.state
    region = fault.region or list(state.topology.regions)[-1]
    planned = [node.name for node in state.plan.nodes.values() if node.region == region]
    heirs = {name for it in state.shards if it.primary in planned for name in it.upstreams}
    with strike.reaching(heirs.difference(planned), enough=any) as state:
        nodes = [name for name in planned if name in state.enrolled]
        successors = [
            postgres_roles.choose_successor(state, shard, elsewhere)
            for shard in state.shards
            if shard.primary in nodes
            and (elsewhere := [name for name in shard.upstreams if name not in nodes])
        ]
        strike.begin(f"lose all of {region}", Effects(killed=nodes), nodes)
        fenced_ns = time.monotonic_ns()
        for successor in successors:
            postgres_roles.promote_successor(strike, successor, fenced_ns)
    _confirm_dead(strike, nodes)


def _kill(strike: Strike, fault: faults.Kill, fail_over: bool = False) -> None:
    title = "the cache primary " if fail_over else ""
    with targets.aiming(strike, fault) as nodes:
        election = Election(strike, nodes)
        were_alive = strike.lab.runtime.alive().keys() & nodes
        strike.begin(f"kill {title}{', '.join(nodes)}", Effects(killed=nodes), nodes)
        if were_alive:
            _confirm_dead(strike, nodes)
        able = [heir for heir in election.heirs if heir in strike.state.responsive]
        if fail_over and able and strike.state.topology.cache.layout == "replicated":
            standalone.promote(strike.lab, able[0])
    election.watch()


def _confirm_dead(strike: Strike, nodes: list[str]) -> None:
    strike.confirm(lambda: strike.lab.runtime.alive().keys().isdisjoint(nodes))


def _restart(strike: Strike, nodes: list[str], data: str) -> None:
    lab = strike.lab
    caches = [node for node in nodes if lab.state.plan.nodes[node].role in CACHE_ROLES]
    with strike.reaching(caches) as state:
        saved = [node for node in caches if data == "warm" and redis.ask(state, node, "SAVE")]
        strike.change(Effects(killed=nodes))
        _confirm_dead(strike, nodes)
        with lab.store.change() as state:
            state.keep_entries.update(saved)
            for standby in set(state.standbys) & set(nodes) if data == "empty" else ():
                state.discard_data(standby)
        strike.change(NO_EFFECTS)
    if await_nodes(lab, nodes):
        strike.note(f"{', '.join(nodes)} back up")


def _await_cluster(strike: Strike, region: str) -> None:
    poll(
        lambda: (
            cluster.is_disturbed(strike.state, region) or not cluster.problem(strike.state, region)
        ),
        _CLUSTER_WAIT_S,
    )
