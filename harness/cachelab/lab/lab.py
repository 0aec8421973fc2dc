"""A handle on one lab."""

from collections.abc import Callable

from cachelab.errors import LabError
from cachelab.lab.nodes import postgres, sentinel, service, toxiproxy
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.plan import CACHE_ROLES, MIGRATION, TOXIPROXY
from cachelab.lab.runtimes.base import Launch
from cachelab.lab.runtimes.choose import open_runtime
from cachelab.lab.state import LabState
from cachelab.lab.store import Store
from cachelab.spec.secrets import hide_in_log

_LOG_TAIL_LINES = 20


class Lab:
    """Its state file and its runtime. Any number of handles, in any process, can share a lab."""

    def __init__(self, store: Store, progress: Callable[[str], None] = lambda _: None) -> None:
        self.store = store
        self.progress = progress
        self.runtime = open_runtime(store, progress)
        self.before_kill: Callable[[set[str]], None] = lambda _: None
        """Lets a run take a last sample of nodes that are about to die."""

    @property
    def state(self) -> LabState:
        """As it is now."""
        return self.store.read()

    def launch(self, state: LabState, node: str) -> Launch:
        """How to start a node."""
        role = state.plan.nodes[node].role
        if role == TOXIPROXY:
            return toxiproxy.launch(state)
        if role == "db":
            return postgres.launch(state, node)
        if role == "sentinel":
            return sentinel.launch(state, node)
        if role in CACHE_ROLES:
            return engine_of(state).launch(state, node)
        return service.launch(state, node, self.runtime.python)

    def logs(self, node: str) -> str:
        """All that a node has printed, without the lab's password or the service's secrets."""
        state = self.state
        log = self.runtime.logs(node).replace(state.password, "<password>")
        is_service = node == MIGRATION or state.plan.nodes[node].is_service
        return hide_in_log(log, state.topology) if is_service else log

    def failure(self, node: str, problem: str) -> LabError:
        """An error that ends with the end of a node's log."""
        tail = "\n".join(self.logs(node).splitlines()[-_LOG_TAIL_LINES:])
        ending = f" The end of its log:\n{tail}" if tail else " Its log is empty."
        if "\n" in problem:  # it ends in a quoted reply
            return LabError(f"{node}: {problem}\n{ending.lstrip()}")
        return LabError(f"{node}: {problem}.{ending}")

    def died_unasked(self) -> list[str]:
        """The nodes that should be running and are not."""
        with self.store.locked():
            return sorted(self.state.started - self.state.killed - self.runtime.alive().keys())
