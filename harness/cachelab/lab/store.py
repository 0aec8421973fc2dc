"""Where labs' state files live, and the locks around them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from cachelab.errors import InputError, LabError
from cachelab.history.atomic import write_atomically
from cachelab.lab.state import LabState

DEFAULT_LAB = "default"
_LOCK_TIMEOUT_S = 120


def home() -> Path:
    """Private, since state files hold passwords."""
    labs = Path(os.environ.get("CACHELAB_HOME") or user_state_path("cachelab")) / "labs"
    labs.mkdir(mode=0o700, parents=True, exist_ok=True)
    return labs


def lab_names() -> list[str]:
    """The labs that exist."""
    return sorted(file.stem for file in home().glob("*.json"))


@contextmanager
def _holding(lock: FileLock, timeout_s: float, busy: str) -> Iterator[None]:
    try:
        lock.acquire(timeout=timeout_s, poll_interval=0.002)
    except Timeout:
        raise LabError(busy) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def creating_a_lab() -> Iterator[None]:
    """Held while a name and ports are chosen, so that no two labs choose the same."""
    with _holding(FileLock(home() / ".create.lock"), _LOCK_TIMEOUT_S, "Another lab is being made"):
        yield


class Store:
    """One lab's state file."""

    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", name):
            raise InputError(f"A lab's name has up to 40 of a-z, 0-9 and '-', unlike {name!r}")
        self.name = name
        self._file = home() / f"{name}.json"
        self._change_lock = FileLock(home() / f".{name}.change.lock")
        self._use_lock = FileLock(home() / f".{name}.use.lock")
        self._parsed: tuple[bytes, LabState] | None = None

    def exists(self) -> bool:
        """Whether the lab has been made, even in part."""
        return self._file.exists()

    def read(self) -> LabState:
        """The current state, shared between callers: only `change` may modify it."""
        stored = self._stored()
        if (parsed := self._parsed) is None or parsed[0] != stored:
            parsed = self._parsed = stored, LabState.model_validate_json(stored)
        return parsed[1]

    def write(self, state: LabState) -> None:
        """Replace the state."""
        write_atomically(self._file, state.model_dump_json())

    @contextmanager
    def change(self) -> Iterator[LabState]:
        """Modify the state. Nothing is stored if the block raises."""
        with self.locked():
            state = LabState.model_validate_json(self._stored())
            yield state
            self.write(state)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and commands from changing the lab. Re-entrant."""
        busy = f"Another command has kept lab {self.name!r} locked for {_LOCK_TIMEOUT_S} s"
        with _holding(self._change_lock, _LOCK_TIMEOUT_S, busy):
            yield

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Held by whatever starts the lab or drives load on it. Re-entrant."""
        busy = f"Another command is using lab {self.name!r}: wait for it, or use another --lab"
        with _holding(self._use_lock, 0, busy):
            yield

    def current_run(self) -> Path | None:
        """The folder of the run in progress. One whose command was killed no longer is."""
        with suppress(Timeout), FileLock(self._use_lock.lock_file, timeout=0):
            return None
        return self.read().run_path

    def delete(self) -> None:
        """Forget the lab."""
        self._file.unlink(missing_ok=True)
        for lock in (self._change_lock, self._use_lock):
            Path(lock.lock_file).unlink(missing_ok=True)

    def _stored(self) -> bytes:
        try:
            return self._file.read_bytes()
        except FileNotFoundError:
            others = f" Labs that are up: {', '.join(names)}." if (names := lab_names()) else ""
            raise InputError(
                f"There is no lab named {self.name!r}: start one with `cachelab up`.{others}"
            ) from None
