"""Whether a lab is whole, and waiting until it is."""

import time
from collections.abc import Callable, Collection, Iterator

from cachelab.errors import LabError
from cachelab.lab.caches.layout import layout_of
from cachelab.lab.lab import Lab
from cachelab.lab.links import desired_proxies
from cachelab.lab.nodes import postgres, service
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.nodes.toxiproxy import Toxiproxy
from cachelab.lab.plan import CACHE_ROLES, TOXIPROXY
from cachelab.lab.reconcile import reconcile, statements_in_force
from cachelab.lab.state import LabState
from cachelab.lab.waiting import poll

_SERVER_TIMEOUT_S = 60
_LIVENESS_CHECK_S = 0.5


def node_problem(state: LabState, node: str) -> str | None:
    """Why a node cannot do its work, or None if it can."""
    role = state.plan.nodes[node].role
    if node not in state.responsive:
        return "it is down"
    if role == TOXIPROXY:
        return None if Toxiproxy(state).answers() else "it does not answer"
    if role in (*CACHE_ROLES, "sentinel"):
        return None if engine_of(state).version(state, node) else "it does not answer"
    if role != "db":
        return service.readiness_problem(state, node)
    streaming = "exists (select from pg_stat_wal_receiver where status = 'streaming')"
    rows = postgres.ask(state, node, f"select pg_is_in_recovery(), {streaming}")
    if rows is None:
        return "it does not answer"
    if node in state.standbys:
        return None if rows == [(True, True)] else "it is not following the primary"
    return "it is still in recovery" if rows[0][0] else None


def wait_until_ready(lab: Lab, nodes: Collection[str]) -> None:
    """Fails at once if a node has died, with the end of its log."""
    for node in nodes:
        state = lab.state
        patience = state.topology.service.start_timeout.total_seconds()
        timeout_s = patience if state.plan.nodes[node].is_service else _SERVER_TIMEOUT_S
        if found := _outlast(lab, lambda: node_problem(lab.state, node), timeout_s):  # noqa: B023
            raise lab.failure(node, f"not ready after {timeout_s:g} s: {found}")


def problems(state: LabState) -> Iterator[str]:
    """All that keeps the lab from being what its state calls for."""
    for node in state.plan.nodes:
        if node in state.enrolled and (found := node_problem(state, node)):
            yield f"{node}: {found}"
        if node in state.responsive and state.settings_of(node) != state.configured.get(node, {}):
            yield f"{node}: it has a fault's settings"
    for shard in state.shards:
        if statements_in_force(state, shard) != shard.applied_sql:
            yield f"{shard.primary}: a fault's SQL is not undone"
    for region in state.plan.cache_regions:
        if found := layout_of(state).problem(state, region):
            yield found
    actual = Toxiproxy(state).proxies()
    for name, wanted in desired_proxies(state).items():
        if name not in actual or actual[name][1:] != wanted[1:]:  # it respells `listen`
            yield f"link {name} is not as it should be"


def wait_until_whole(lab: Lab) -> None:
    """After the last heal: every node ready, every replica following, every slot at home.

    Returns early if another fault begins, since its heal will wait in turn.
    """

    def first_problem() -> str | None:
        if lab.state.effects:
            return None
        if found := next(problems(lab.state), None):
            reconcile(lab)
        return found

    def wait() -> None:
        if found := _outlast(lab, first_problem, _SERVER_TIMEOUT_S):
            raise LabError(f"The lab is not whole after {_SERVER_TIMEOUT_S} s: {found}")

    wait()
    with lab.store.locked():
        state = lab.state
        reshaped = [] if state.effects else sorted(state.reshaped)
        for region in reshaped:
            layout_of(state).form(lab, region)
        if not state.effects:
            with lab.store.change() as state:
                state.reshaped = set()
                for shard in state.shards:
                    shard.undo_sql, shard.applied_sql = [], []
    if reshaped:
        wait()


def wait_for_replicas(lab: Lab, timeout_s: float = _SERVER_TIMEOUT_S) -> bool:
    """Whether every standby has replayed, in time, all that its primary has written by now."""
    state = lab.state
    written = {primary: postgres.position(state, primary) for primary in state.primaries}
    behind = {node: written[state.shard_of(node).primary] or 0 for node in state.standbys}

    def caught_up() -> bool:
        for node, goal in behind.copy().items():
            if (postgres.position(state, node) or 0) >= goal:
                del behind[node]
        return not behind

    return None not in written.values() and poll(caught_up, timeout_s)


def _outlast(lab: Lab, problem: Callable[[], str | None], timeout_s: float) -> str | None:
    """The problem that remains when time is up."""
    deadline = time.monotonic() + timeout_s
    while not poll(lambda: problem() is None, _LIVENESS_CHECK_S):
        if dead := lab.died_unasked():
            raise lab.failure(dead[0], "it stopped by itself")
        if time.monotonic() > deadline:
            return problem()
    return None
