"""One firing of a fault: recording it, putting its effects in force, and confirming them."""

import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from cachelab.faults.server_errors import NO_ANSWER
from cachelab.history.manifest import FaultEvent, FaultRecord
from cachelab.lab.effects import Effects
from cachelab.lab.lab import Lab
from cachelab.lab.nodes import postgres
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.reconcile import reconcile
from cachelab.lab.state import LabState
from cachelab.lab.waiting import poll

NO_EFFECTS = Effects()
_START_WAIT_S = 5
_START_POLL_S = 0.02


class Strike:
    """Handed to a fault's injector, which calls `begin` once and then `confirm`."""

    def __init__(self, lab: Lab, kind: str, hot_key: str | None = None) -> None:
        self.lab = lab
        self.id = secrets.token_hex(4)
        self.hot_key = hot_key
        """The workload's hottest key, if there is load."""
        self.ending = threading.Event()
        """Set when the fault is due to be healed. Whatever goes on over time stops then."""
        self._kind = kind

    @property
    def state(self) -> LabState:
        """The lab's, as it is now."""
        return self.lab.state

    @contextmanager
    def reaching(
        self, servers: Collection[str], enough: Callable[[list[bool]], bool] = all
    ) -> Iterator[LabState]:
        """Keep other faults from changing the lab, once servers that they have started answer.

        The lock is let go while waiting, since a standby may need another fault's heal to start.
        """
        deadline_s = time.monotonic() + _START_WAIT_S
        while True:
            with self.lab.store.locked():
                state = self.state
                answers = [_answers(state, it) for it in state.responsive.intersection(servers)]
                is_late = self.ending.is_set() or time.monotonic() > deadline_s
                if not answers or enough(answers) or is_late:
                    yield state
                    return
            time.sleep(_START_POLL_S)

    def begin(
        self,
        description: str,
        effects: Effects = NO_EFFECTS,
        nodes: Iterable[str] = (),
        regions: Iterable[str] = (),
    ) -> None:
        """Record the fault, then put it in force."""
        with self.lab.store.locked():
            with self.lab.store.change() as state:
                hit = list(nodes)
                state.faults[self.id] = FaultRecord(
                    kind=self._kind,
                    description=description,
                    nodes=hit,
                    regions=sorted({*regions, *(state.plan.nodes[node].region for node in hit)}),
                    start_ns=time.monotonic_ns(),
                )
                state.effects[self.id] = effects
            reconcile(self.lab)

    def change(self, effects: Effects) -> None:
        """Replace the fault's effects, unless another command has healed it."""
        with self.lab.store.locked():
            with self.lab.store.change() as state:
                if self.id in state.effects:
                    state.effects[self.id] = effects
            reconcile(self.lab)

    def confirm(self, observed: Callable[[], object], timeout_s: float = 5) -> bool:
        """Record that the fault bit, once its effect is observed."""

        def is_seen() -> object:
            with suppress(*NO_ANSWER):  # another fault may be restarting the server
                return observed()
            return False

        if not poll(is_seen, timeout_s):
            return False
        if self.state.faults[self.id].confirmed_ns is None:
            amend(self.lab, self.id, confirmed_ns=time.monotonic_ns())
        return True

    def note(self, text: str) -> None:
        """Record something that was seen just now."""
        note(self.lab, self.id, text)


def _answers(state: LabState, server: str) -> bool:
    if state.plan.nodes[server].role == "db":
        return postgres.position(state, server) is not None
    return engine_of(state).version(state, server) is not None


def amend(lab: Lab, fault_id: str, **fields: object) -> None:
    """Change a fault's record."""
    with lab.store.change() as state:
        state.faults[fault_id] = state.faults[fault_id].model_copy(update=fields)


def note(lab: Lab, fault_id: str, text: str) -> None:
    """Add an event to a fault's record."""
    event = FaultEvent(time_ns=time.monotonic_ns(), text=text)
    with lab.store.locked():
        amend(lab, fault_id, events=[*lab.state.faults[fault_id].events, event])
