"""The sweep: once all is quiet, what does each instance serve, and what is true?"""

from functools import partial
from time import monotonic, monotonic_ns

import gevent

from cachelab.errors import LabError
from cachelab.traffic.call import Call
from cachelab.traffic.generator.gateway import Gateway
from cachelab.traffic.generator.persevere import (
    RETRY_PAUSE_S,
    USUALLY_AT_ONCE,
    each_at_once,
    persevere,
)
from cachelab.traffic.generator.service import Service

_BATCH_KEYS = 5000
_QUEUE_S = 0.1
_MOST_AT_ONCE = 64
_ROUNDS = 3
_SETTLE_S = 1
_LIMIT_S = 45
_LIMIT_PER_KEY_S = 0.02


class Sweep:
    """Reads count as `sweep` rows only if the key's true value was the same before and after."""

    def __init__(self, service: Service, keys: list[str]) -> None:
        self._service = service
        self._keys = keys
        self._patience_s = service.job.workload.timeout.total_seconds()
        self._deadline_s = monotonic() + _LIMIT_S + len(keys) * _LIMIT_PER_KEY_S
        self._silent: set[Gateway] = set()
        # A service that pipelines is quicker with a queue, and a slow one must not time out in it.
        queue = round(service.job.workload.rate / len(service.gateways) * _QUEUE_S)
        most = min(_MOST_AT_ONCE, service.job.workload.max_in_flight)
        self._at_once = min(max(queue, USUALLY_AT_ONCE), most)

    def run(self) -> int:
        """Sweep, and return how many keys were missed."""
        missed, keys = 0, self._keys
        for round_number in range(_ROUNDS):
            if round_number and keys:
                gevent.sleep(_SETTLE_S)  # a change needs time to reach the caches
            changed: list[str] = []
            for first in range(0, len(keys), _BATCH_KEYS):
                try:
                    missed += self._sweep(keys[first : first + _BATCH_KEYS], changed)
                except LabError as error:
                    print(f"The sweep gave up: {error}")
                    return missed + len(changed) + len(keys) - first
            keys = changed
        return missed + len(keys)

    def _sweep(self, keys: list[str], changed: list[str]) -> int:
        journal = self._service.journal
        before, _ = self._truth(keys)
        results = each_at_once(partial(self._read_all, keys), self._service.gateways)
        after, start_ns = self._truth(keys)
        end_ns = monotonic_ns()
        unanswered: set[str] = set()
        for gateway, (reads, left) in zip(self._service.gateways, results, strict=True):
            unanswered.update(left)
            for read in reads:
                read.source = "sweep" if before[read.key] == after[read.key] else "setup"
                journal.record(read, gateway.region, gateway.name)
        for key in keys:
            if before[key] == after[key]:
                final = Call("read", key, "sweep", after[key], outcome="ok")
                final.start_ns, final.end_ns = start_ns, end_ns
                journal.add("final", final, None, None)
            else:
                changed.append(key)
                unanswered.discard(key)
        return len(unanswered)

    def _read_all(self, keys: list[str], gateway: Gateway) -> tuple[list[Call], list[str]]:
        reads: list[Call] = []

        def read(key: str) -> bool:
            call = self._service.read(gateway, key, None)
            call.reply = b""
            reads.append(call)
            return call.outcome == "ok"

        if gateway in self._silent:
            return reads, keys
        left = persevere(read, keys, self._patience_s, self._deadline_s, self._at_once)
        if len(left) == len(keys):
            self._silent.add(gateway)
        return reads, left

    def _truth(self, keys: list[str]) -> tuple[dict[str, str | None], int]:
        """True values, and when the query that gave them began."""
        give_up_s = monotonic() + self._patience_s
        while True:
            start_ns = monotonic_ns()
            try:
                return self._service.database.truth(keys, max(self._patience_s, 10)), start_ns
            except LabError:
                if monotonic() > give_up_s:
                    raise
                gevent.sleep(RETRY_PAUSE_S)
