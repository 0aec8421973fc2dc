"""Choosing free ports."""

import secrets
import socket
from collections.abc import Collection
from itertools import islice

from cachelab.errors import LabError
from cachelab.lab.state import LOOPBACK

# Below the ephemeral range of Linux and macOS: while a node is down, no outgoing connection can
# take its port.
_PORTS = range(12000, 32000)


def free_ports(count: int, reserved: Collection[int]) -> list[int]:
    """Ports that nothing listens on. `reserved` covers other labs' nodes that are down."""
    first = secrets.randbelow(len(_PORTS))
    candidates = (*_PORTS[first:], *_PORTS[:first])
    ports = list(islice((p for p in candidates if p not in reserved and _is_free(p)), count))
    if len(ports) < count:
        raise LabError(f"The lab needs {count} free ports from {_PORTS[0]} to {_PORTS[-1]}")
    return ports


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True
