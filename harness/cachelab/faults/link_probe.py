"""Observing a link from outside, through its host address."""

import socket
import struct
import time

from cachelab.lab.nodes import postgres
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.plan import Link
from cachelab.lab.state import LabState

# A connection proves nothing, since Toxiproxy accepts before it dials. The servers answer these
# at once, with no login.
_POSTGRES_SSL_REQUEST = struct.pack("!II", 8, 80877103)
_GREETINGS = {"cache": b"PING\r\n", "http": b"OPTIONS /cachelab-probe HTTP/1.0\r\n\r\n"}

SILENT_KINDS = ("bus", "tcp")
"""Links whose far end cannot be made to answer."""
ECHOLESS_KINDS = (*SILENT_KINDS, "http")


def round_trip_s(state: LabState, link: Link, timeout_s: float) -> float | None:
    """How long the far end takes to answer, or None if nothing comes back in time."""
    try:
        with socket.create_connection(state.host_address(link.name), timeout_s) as connection:
            started_s = time.monotonic()
            connection.sendall(_GREETINGS.get(link.kind, _POSTGRES_SSL_REQUEST))
            answered = connection.recv(64)
            return time.monotonic() - started_s if answered else None
    except OSError:
        return None


def echo_s(state: LabState, link: Link, size_bytes: int) -> float:
    """How long the far end takes to receive and send back this much."""
    payload = "x" * size_bytes
    if link.kind == "cache":
        with engine_of(state).echoing(state, link.name) as echo:
            started_s = time.monotonic()
            echo(payload.encode())
    else:
        with postgres.connect(state, link.name) as cursor:
            started_s = time.monotonic()
            cursor.execute("select %s", [payload])
    return time.monotonic() - started_s
