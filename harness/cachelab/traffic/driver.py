"""The runner's handle on the load generator, which is a Locust subprocess."""

import itertools
import json
import os
import signal
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from cachelab.errors import CachelabError, InputError, LabError
from cachelab.history.manifest import SweepRecord
from cachelab.traffic.channel import Channel
from cachelab.traffic.forker import FORKER, environment
from cachelab.traffic.job import Job, Primary

# The generator bounds each step itself. These limits catch a generator that has hung.
_SLACK_S = 90
_SLACK_PER_KEY_S = 0.05
_EXIT_S = 3
_LOG_TAIL_LINES = 15


class Traffic:
    """Call in order: `read_once`, `preflight`, `seed`, `warm`, `start`, `wait`, `sweep`.

    Each step's rows are on disk when it returns.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._log_path = job.run_path / "logs" / "locust.log"
        self._ids = itertools.count()
        self._changed = threading.Condition()
        self._results: dict[int, Any] = {}
        self._failures: dict[int | None, CachelabError] = {}  # under None, the fatal one
        self._slack_s = _SLACK_S + 10 * job.workload.timeout.total_seconds()
        self._load: tuple[int, float] | None = None  # the call that ends with it, and by when

    def __enter__(self) -> Self:
        """Fork the generator. It sends nothing until asked."""
        self._log_path.parent.mkdir(parents=True, exist_ok=True)
        ours, theirs = socket.socketpair()
        with theirs, self._log_path.open("ab") as log:
            pid = FORKER.fork(theirs, log)
        if pid is None:
            ours.close()
            raise self._broken("did not start")
        self._pid = pid
        self._channel = Channel(ours)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        self._channel.send(
            job=self._job.model_dump_json(),
            surroundings=json.dumps([str(Path.cwd()), environment()]),
        )
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._channel.hang_up()
            with suppress(psutil.Error):
                psutil.Process(self._pid).wait(_EXIT_S)
        finally:
            # macOS answers EPERM for a group of zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
            self._listener.join()
            self._channel.close()

    def read_once(self, patient: bool = True, instance: str | None = None) -> list[str]:
        """Read a key that no cache has through one instance or each. Returns those that answered.

        Nothing is written or recorded.
        """
        return sorted(self._call("read_once", patient=patient, instance=instance))

    def preflight(self, patient: bool) -> None:
        """Check the mapping in each region. Unless `patient`, skip what cannot be reached."""
        self._call("preflight", patient=patient)

    def seed(self) -> None:
        """Write the workload's keys and the prober's."""
        self._call("seed")

    def warm(self) -> None:
        """Read the hottest seeded keys through each instance."""
        self._call("warm")

    def start(self) -> int:
        """Begin load and probes, and return `load_start_ns`."""
        start_ns: int = self._call("start")
        lasts = self._job.duration + self._job.workload.probes.grace
        self._load = self._send("finish"), time.monotonic() + lasts.total_seconds() + self._slack_s
        return start_ns

    def set_primaries(self, primaries: list[Primary]) -> None:
        """Follow a failover. Safe from any thread, at any time, and it does not block."""
        self._send("set_primaries", primaries=[primary.model_dump() for primary in primaries])

    def wait(self, timeout_s: float) -> int | None:
        """`load_end_ns`, the schedule's end, once nothing is in flight. None until then."""
        assert self._load, "the load has not been started"
        call, deadline_s = self._load
        if self._has_ended(call, min(timeout_s, deadline_s - time.monotonic())):
            return int(self._results[call])
        if time.monotonic() >= deadline_s:
            raise self._broken("did not finish the load")
        return None

    def sweep(self) -> SweepRecord:
        """Read every written key through every instance, and record the true values."""
        return SweepRecord.model_validate(self._call("sweep"))

    def _send(self, command: str, **arguments: object) -> int:
        call = next(self._ids)
        self._channel.send(call=call, command=command, arguments=arguments)
        return call

    def _call(self, command: str, **arguments: object) -> Any:
        limit_s = self._slack_s
        if command in ("seed", "sweep"):
            inserts = self._job.workload.rate * self._job.duration.total_seconds()
            keys = self._job.workload.keys + (inserts if self._job.workload.mix.insert else 0)
            limit_s += keys * _SLACK_PER_KEY_S
        call = self._send(command, **arguments)
        if not self._has_ended(call, limit_s):
            raise self._broken(f"did not finish its {command} step in {limit_s:.0f} s")
        return self._results[call]

    def _has_ended(self, call: int, timeout_s: float) -> bool:
        with self._changed:
            self._changed.wait_for(
                lambda: call in self._results or self._failures.keys() & {call, None}, timeout_s
            )
            if failure := self._failures.get(call) or self._failures.get(None):
                raise failure
            return call in self._results

    def _listen(self) -> None:
        for message in self._channel:
            with self._changed:
                if "error" in message:
                    kind = InputError if message["bad_input"] else LabError
                    self._failures.setdefault(message["call"], kind(message["error"]))
                else:
                    self._results[message["call"]] = message["result"]
                self._changed.notify_all()
        with self._changed:
            self._failures.setdefault(None, self._broken("stopped unasked"))
            self._changed.notify_all()

    def _broken(self, how: str) -> LabError:
        lines: list[str] = []
        with suppress(OSError):
            lines = self._log_path.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
        return LabError(
            "\n".join([f"the load generator {how}; its log is {self._log_path}", *lines])
        )
