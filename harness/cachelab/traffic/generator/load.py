"""Open-loop load: each request goes out when it is due, whatever became of the others."""

from functools import lru_cache, partial
from time import monotonic_ns

import gevent

from cachelab.spec.base import to_ns
from cachelab.traffic.call import Action, Call
from cachelab.traffic.generator.gateway import Gateway
from cachelab.traffic.generator.service import Service
from cachelab.traffic.schedule import KINDS, Schedule

_READS = (KINDS.index("read"), KINDS.index("absent_read"))
_ACTIONS: dict[str, Action] = {
    "update": "write",
    "insert": "insert",
    "delete": "delete",
    "aborted_write": "abort",
    "sql_write": "write",
    "sql_delete": "delete",
}
_SENDS_PER_TURN = 64
_CATCH_UP_NS = 1_000_000_000
_NAMED_KEYS = 100_000


def sleep_until(time_ns: int) -> None:
    """Always lets the event loop take a turn."""
    # gevent.sleep(0) would run callbacks without polling sockets.
    gevent.sleep(max((time_ns - monotonic_ns()) / 1e9, 1e-9))
    while (left_ns := time_ns - monotonic_ns()) > 0:
        gevent.sleep(left_ns / 1e9)


class Load:
    """One worker's share."""

    def __init__(self, service: Service, worker: int) -> None:
        job = service.job
        self._service = service
        self._schedule = Schedule(job.workload, job.regions, job.seed)
        self._worker = worker
        self._key = lru_cache(_NAMED_KEYS)(job.keys("load").name)
        self._sessions = [
            (f"{region}-{number}", gateways)
            for region in job.regions
            for gateways in [service.gateways_in(region)]
            for number in range(job.workload.sessions)
        ]

    def run(self, start_ns: int) -> int:
        """Send it all, and return how many load keys now exist."""
        job = self._service.job
        give_up_ns = start_ns + to_ns(job.duration) + _CATCH_UP_NS
        key_count, sent, unbroken, key_of = job.workload.keys, 0, 0, self._key
        for part in self._schedule.slices(job.duration, self._worker, job.workers):
            key_count, several = part.key_count, iter(part.multi_get_keys)
            for offset_ns, kind, key, session in zip(
                part.offsets_ns, part.kinds, part.keys, part.sessions, strict=True
            ):
                due_ns = start_ns + offset_ns
                unbroken += 1
                if unbroken > _SENDS_PER_TURN or due_ns > monotonic_ns():
                    unbroken = 0
                    sleep_until(due_ns)
                client, gateways = self._sessions[session]
                sent += 1
                gateway = gateways[sent % len(gateways)]
                if kind in _READS:
                    gateway.send(Call("read", key_of(key), "load", None, client, due_ns))
                elif KINDS[kind] == "multi_get":
                    self._multi_get(gateway, next(several), client, due_ns)
                else:
                    self._change(gateway, KINDS[kind], key_of(key), client, due_ns)
            # Only after sending: those late rows are how the checker learns that we fell behind.
            if part.offsets_ns and monotonic_ns() > give_up_ns:
                break
        return key_count

    def _multi_get(self, gateway: Gateway, indexes: list[int], client: str, due_ns: int) -> None:
        keys = list(map(self._key, dict.fromkeys(indexes)))
        if "multi_get" in gateway.actions:
            gateway.send(Call("multi_get", ",".join(keys), "load", None, client, due_ns))
        else:
            for key in keys:
                gateway.send(Call("read", key, "load", None, client, due_ns))

    def _change(self, gateway: Gateway, kind: str, key: str, client: str, due_ns: int) -> None:
        action = _ACTIONS[kind]
        token = None if action == "delete" else next(self._service.tokens)
        call = Call(action, key, "load", token, client, due_ns)
        if kind in ("sql_write", "sql_delete"):
            call.client = None  # no session made it, so none is owed a read of it
            self._service.database.send(call)
            return
        if "insert" not in gateway.actions:
            call.action = "write" if action == "insert" else action
        elif action == "write":
            call.then = partial(self._insert_if_absent, gateway)
        gateway.send(call)

    def _insert_if_absent(self, gateway: Gateway, update: Call) -> None:
        """Or else deletes would leave, in time, no keys at all."""
        if update.outcome == "fail" and not update.error and update.client:
            self._change(gateway, "insert", update.key, update.client, update.end_ns)
