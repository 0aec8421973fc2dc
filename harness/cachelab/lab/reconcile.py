"""The one place that makes nodes, links and server settings match a lab's state."""

from collections.abc import Iterable
from contextlib import suppress

import psycopg2
from redis import RedisError

from cachelab.lab.lab import Lab
from cachelab.lab.links import desired_proxies
from cachelab.lab.nodes import postgres, redis
from cachelab.lab.nodes.toxiproxy import Toxiproxy, ToxiproxySilentError
from cachelab.lab.plan import MIGRATION, TOXIPROXY, Node
from cachelab.lab.state import LabState, Shard
from cachelab.lab.waiting import poll

_TOXIPROXY_START_S = 20


def reconcile(lab: Lab) -> None:
    """Safe to repeat, and to run after a command that died halfway."""
    with lab.store.locked():
        state, alive = lab.state, lab.runtime.alive()
        wanted = state.enrolled - state.killed
        restarting = state.to_restart - state.paused
        doomed = alive.keys() - (wanted - restarting) - {MIGRATION}
        frozen = {node for node, liveness in alive.items() if liveness == "paused"}
        # Resumed first: Toxiproxy can wedge on a link whose end has stopped reading.
        lab.runtime.resume(frozen - state.paused - doomed)
        if leaving := state.started - (wanted - restarting):
            with lab.store.change() as state:
                state.started -= leaving
        if TOXIPROXY in state.started:
            apply_links(lab)
        if doomed or leaving:
            lab.before_kill(doomed)
            lab.runtime.kill(doomed | leaving)  # one that died by itself may have left children
        if missing := wanted - state.started:
            _start(lab, missing, alive.keys() - doomed)
            apply_links(lab)
        _configure_servers(lab)
        lab.runtime.pause((state.paused & wanted) - (frozen - doomed))


def enrol(lab: Lab, nodes: Iterable[Node]) -> None:
    """Have more nodes run, without waiting for them to be ready."""
    with lab.store.locked():
        with lab.store.change() as state:
            state.enrolled |= {node.name for node in nodes}
        reconcile(lab)


def apply_links(lab: Lab) -> None:
    """Lay the proxies and toxics, on a new Toxiproxy if this one is dead or wedged."""
    state = lab.state
    try:
        Toxiproxy(state).apply(desired_proxies(state))
    except ToxiproxySilentError:
        with lab.store.change() as state:
            state.toxiproxy_restarts += 1
        lab.runtime.kill([TOXIPROXY])
        _start(lab, {TOXIPROXY}, set())
        Toxiproxy(state).apply(desired_proxies(state))


def statements_in_force(state: LabState, shard: Shard) -> list[str]:
    """The SQL that a primary should have run: healed faults undone, then active ones done."""
    active = [sql.do for it in state.effects.values() if (sql := it.sql.get(shard.number))]
    return [*shard.undo_sql, *active]


def _start(lab: Lab, nodes: set[str], already_up: set[str]) -> None:
    state = lab.state
    launched = [node for node in state.plan.nodes if node in nodes - already_up]
    # The slowest first: initdb, then a Redis Cluster node, which refuses commands for two seconds.
    launched.sort(key=lambda node: state.plan.nodes[node].role not in (TOXIPROXY, "cache"))
    launched.sort(key=lambda node: node not in state.primaries)
    lab.runtime.start([lab.launch(state, node) for node in launched])
    with lab.store.change() as state:
        state.started |= nodes
        state.to_restart -= nodes
        state.keep_entries -= nodes
        state.configured |= {node: state.settings_of(node) for node in launched}
    if TOXIPROXY in nodes and not poll(Toxiproxy(state).answers, _TOXIPROXY_START_S):
        raise lab.failure(TOXIPROXY, "it did not start")


def _configure_servers(lab: Lab) -> None:
    """A server that cannot answer yet is left for a later pass."""
    state = lab.state
    for node in state.responsive:
        if (settings := state.settings_of(node)) != state.configured.get(node, {}):
            with suppress(psycopg2.OperationalError, RedisError):
                (postgres if state.plan.nodes[node].role == "db" else redis).configure(state, node)
                with lab.store.change() as changed:
                    changed.configured[node] = settings
    for shard in state.shards:
        statements = statements_in_force(state, shard)
        if statements != shard.applied_sql and shard.primary in state.responsive:
            with suppress(psycopg2.OperationalError):
                with postgres.connect(state, shard.primary, postgres.SERVICE_DATABASE) as cursor:
                    cursor.execute(";".join(["select", *statements]))
                with lab.store.change() as changed:
                    changed.shard(shard.number).applied_sql = statements
