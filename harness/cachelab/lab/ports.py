"""Choosing free ports, and noticing when one has been taken since."""

import secrets
import socket
from collections.abc import Collection
from itertools import islice

from cachelab.errors import LabError
from cachelab.lab.state import LOOPBACK
from cachelab.lab.waiting import poll

# Below the ephemeral range of Linux and macOS: while a node is down, no outgoing connection can
# take its port.
_PORTS = range(12000, 32000)
_RELEASE_S = 1  # the threads of a server that was just killed hold its port until the last ends


def free_ports(count: int, reserved: Collection[int]) -> list[int]:
    """Ports that nothing listens on. `reserved` covers other labs' nodes that are down."""
    first = secrets.randbelow(len(_PORTS))
    candidates = (*_PORTS[first:], *_PORTS[:first])
    ports = list(islice((p for p in candidates if p not in reserved and _is_free(p)), count))
    if len(ports) < count:
        raise LabError(f"The lab needs {count} free ports from {_PORTS[0]} to {_PORTS[-1]}")
    return ports


def require_vacant(port: int, node: str) -> None:
    """Before a node starts: whatever listens on its port would be taken for it."""
    if not poll(lambda: not _is_listened_on(port), _RELEASE_S):
        raise LabError(f"{node} cannot start: its port, {port}, is in use by another program")


def _is_listened_on(port: int) -> bool:
    """A bind would also fail for the closed connections of the node's last life."""
    with socket.socket() as probe:
        probe.settimeout(_RELEASE_S)
        return probe.connect_ex((LOOPBACK, port)) == 0


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True
