"""Finding and signalling a node's processes, and never one that merely reuses an id."""

import os
import signal
from collections import defaultdict
from collections.abc import Iterable, Mapping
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


def families(nodes: Mapping[str, ProcessIdentity]) -> list[psutil.Process]:
    """For nodes by marker: each first process, its descendants, and orphans in its session.

    A signal to the process group would miss Postgres's backends, which call setsid().
    """
    members = [leader for identity in nodes.values() if (leader := find(identity))]
    leaders = {leader.pid for leader in members}
    sessions = {identity.pid: marker for marker, identity in nodes.items()}
    children = defaultdict(list)
    for pid in set(psutil.pids()) - leaders if nodes else ():
        with suppress(psutil.Error, OSError):
            process, session = psutil.Process(pid), os.getsid(pid)
            # Without its leader the session's id may be a reused one.
            if session in leaders or (
                session in sessions and process.environ().get(MARKER_VARIABLE) == sessions[session]
            ):
                members.append(process)
            else:
                children[process.ppid()].append(process)
    for member in members:  # grows as it goes
        members.extend(children.pop(member.pid, ()))
    return members


def freeze(nodes: Mapping[str, ProcessIdentity]) -> set[psutil.Process]:
    """Stop whole nodes, including what they fork meanwhile. Returns their processes."""
    new = [leader for identity in nodes.values() if (leader := find(identity))]
    send(new, signal.SIGSTOP)
    frozen = set(new)
    while new := [process for process in families(nodes) if process not in frozen]:
        send(new, signal.SIGSTOP)
        frozen.update(new)
    return frozen


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    """Signal those that still exist. psutil checks each one's start time first."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
