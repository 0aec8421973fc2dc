"""Observing a link from outside, through its host address."""

import socket
import struct
import time

from cachelab.lab.nodes import postgres, redis
from cachelab.lab.plan import Link
from cachelab.lab.state import LabState

# A connection proves nothing, since Toxiproxy accepts before it dials. Both servers answer these
# at once, with no login.
_POSTGRES_SSL_REQUEST = struct.pack("!II", 8, 80877103)
_REDIS_PING = b"PING\r\n"


def round_trip_s(state: LabState, link: Link, timeout_s: float) -> float | None:
    """How long the far end takes to answer, or None if nothing comes back in time."""
    try:
        with socket.create_connection(state.host_address(link.name), timeout_s) as connection:
            started_s = time.monotonic()
            connection.sendall(_REDIS_PING if link.kind == "cache" else _POSTGRES_SSL_REQUEST)
            answered = connection.recv(64)
            return time.monotonic() - started_s if answered else None
    except OSError:
        return None


def echo_s(state: LabState, link: Link, size_bytes: int) -> float:
    """How long the far end takes to receive and send back this much."""
    payload = "x" * size_bytes
    if link.kind == "cache":
        with redis.connect(state, link.name, timeout_s=30) as client:
            client.ping()
            started_s = time.monotonic()
            client.echo(payload)
    else:
        with postgres.connect(state, link.name) as cursor:
            started_s = time.monotonic()
            cursor.execute("select %s", [payload])
    return time.monotonic() - started_s
