"""A process that imports Locust once, and forks a new load generator for each run.

This imports only the standard library, so that a command can start it before its own imports.
"""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
import threading
from typing import IO

PID_BYTES = 8
_IMPORT_LIMIT_S = 90


class Forker:
    """It never runs a job or a user's code, so no run inherits anything from another."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket, IO[bytes]] | None = None

    def start(self) -> None:
        """Have it import Locust now, without waiting for that."""
        with self._lock:
            if self._running and self._running[0].poll() is None:
                return
            self.stop()
            ours, theirs = socket.socketpair()
            ours.settimeout(_IMPORT_LIMIT_S)
            output = tempfile.TemporaryFile()  # noqa: SIM115
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-u", "-m", "cachelab.traffic.generator"],
                    stdin=theirs.fileno(),
                    stdout=output,
                    stderr=output,
                    env=environment(),
                    start_new_session=True,
                )
            self._running = process, ours, output

    def fork(self, channel: socket.socket, log: IO[bytes]) -> int | None:
        """The id of a generator, which leads a process group. If None, the log says why."""
        with self._lock:
            self.start()
            assert self._running
            _, control, output = self._running
            reply = b""
            try:
                socket.send_fds(control, [b"."], [channel.fileno(), log.fileno()])
                reply = control.recv(PID_BYTES)
            except OSError as error:
                log.write(f"{error}\n".encode())
            finally:
                if not reply:  # also after an interrupt, or the next caller would get this reply
                    output.seek(0)
                    log.write(output.read())
                    self.stop()
            return int.from_bytes(reply) if reply else None

    def stop(self) -> None:
        """Generators that it has forked go on."""
        if running := self._running:
            self._running = None
            process, control, output = running
            process.kill()
            process.wait()
            control.close()
            output.close()


def environment() -> dict[str, str]:
    """Ours, without what would send a client class through a proxy or reconfigure Locust."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.lower().endswith("_proxy") and not name.startswith("LOCUST_")
    }
    # numpy's thread pool is unused, slow to start and unsafe to fork.
    return kept | {"no_proxy": "*", "OPENBLAS_NUM_THREADS": "1"}


FORKER = Forker()
atexit.register(FORKER.stop)
