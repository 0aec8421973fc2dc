"""Finding and signalling a node's processes, and never one that merely reuses an id."""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress

import psutil

from cachelab.lab.runtimes.base import Liveness
from cachelab.lab.state import ProcessIdentity

MARKER_VARIABLE = "CACHELAB_NODE"
_CLOCK_TICK_S = 0.01


def identify(pid: int) -> ProcessIdentity:
    """What tells this process from any later one with the same id."""
    # Linux derives the creation time from the boot time, which moves when the clock is set.
    since_s = psutil.boot_time() if psutil.LINUX else 0
    return ProcessIdentity(pid, psutil.Process(pid).create_time() - since_s)


def find(identity: ProcessIdentity) -> psutil.Process | None:
    """The process, if that very one still exists."""
    with suppress(psutil.Error):
        process = psutil.Process(identity.pid)
        if abs(identify(identity.pid).started_s - identity.started_s) < _CLOCK_TICK_S / 2:
            return process
    return None


def liveness(process: psutil.Process) -> Liveness | None:
    """None once it has died, reaped or not."""
    with suppress(psutil.Error):
        if process.is_running() and (status := process.status()) != psutil.STATUS_ZOMBIE:
            return "paused" if status == psutil.STATUS_STOPPED else "running"
    return None


def family(identity: ProcessIdentity, marker: str) -> list[psutil.Process]:
    """A node's first process, its descendants, and orphans left in its session.

    A signal to the process group would miss Postgres's backends, which call setsid().
    """
    leader = find(identity)
    members = [leader] if leader else []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if pid != identity.pid and os.getsid(pid) == identity.pid:
                process = psutil.Process(pid)
                # Without its leader the session's id may be a reused one.
                if leader or process.environ().get(MARKER_VARIABLE) == marker:
                    members.append(process)
    for member in members[:]:
        with suppress(psutil.Error):
            members.extend(member.children(recursive=True))
    return list(dict.fromkeys(members))


def freeze(identity: ProcessIdentity, marker: str) -> list[psutil.Process]:
    """Stop a whole node, including what it forks meanwhile. Returns its processes."""
    frozen = [leader] if (leader := find(identity)) else []
    send(frozen, signal.SIGSTOP)
    while new := [process for process in family(identity, marker) if process not in frozen]:
        send(new, signal.SIGSTOP)
        frozen.extend(new)
    return frozen


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    """Signal those that still exist. psutil checks each one's start time first."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
