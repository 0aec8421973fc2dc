"""JSON messages between two related processes, over an anonymous socket pair."""

import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

Message = dict[str, Any]


class Channel:
    """One end. Iteration stops when the other process closes its end or dies."""

    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        self._lines = end.makefile("rb")
        self._sending = threading.Lock()

    def send(self, **message: object) -> None:
        """Send from any thread. If the other end is gone, the reader will notice."""
        with self._sending, suppress(OSError):
            self._socket.sendall(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))

    def __iter__(self) -> Iterator[Message]:
        with suppress(ConnectionError):
            for line in self._lines:
                if line.endswith(b"\n"):
                    yield orjson.loads(line)

    def hang_up(self) -> None:
        """End iteration at both ends."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Release this process's copy of the socket."""
        self._lines.close()
        self._socket.close()
