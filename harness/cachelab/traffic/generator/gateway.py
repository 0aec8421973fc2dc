"""The way to one app instance: it caps, times and records every call."""

from abc import ABC, abstractmethod
from functools import lru_cache
from time import monotonic_ns
from typing import get_args

from gevent.event import AsyncResult

from cachelab.spec.base import to_ns
from cachelab.spec.requests import Requests
from cachelab.spec.tokens import value_of
from cachelab.traffic.call import READS, Action, Call
from cachelab.traffic.generator.connection import ConnectionPool
from cachelab.traffic.job import Instance, Job
from cachelab.traffic.journal import Journal
from cachelab.traffic.mapping import Endpoint, Headers

_QUOTED_BYTES = 300
_RENDERED_READS = 20_000


class Gateway(ABC):
    """Each instance has its own cap, so that a stalled one takes no load from the others."""

    actions: set[str]
    """What the service can be asked to do."""

    def __init__(self, job: Job, instance: Instance, journal: Journal) -> None:
        self.name = instance.name
        self.region = instance.region
        self.in_flight = 0
        self._cap = job.workload.max_in_flight
        self._journal = journal

    def send(self, call: Call) -> None:
        """Start a call now. Never blocks; `call.then` runs when it has ended."""
        call.start_ns = monotonic_ns()
        self.in_flight += 1
        if self.in_flight > self._cap:
            call.not_sent(f"{self._cap} requests were already in flight")
            self._end(call)
            return
        if call.action not in READS:
            self._journal.announce([call], self.region, self.name)
        self._begin(call)

    def ask(self, call: Call) -> Call:
        """Send a call and wait for its end."""
        ended: AsyncResult[Call] = AsyncResult()
        call.then = ended.set
        self.send(call)
        ended.wait()
        call.then = None
        return call

    def open_sessions(self) -> None:  # noqa: B027
        """Do now whatever would otherwise delay the load's first requests."""

    def quote(self, call: Call) -> str:
        """A call and its reply, for a message."""
        request, reply = self._quote_request(call), self._quote_reply(call)
        return f"\n  to:      {self.name}\n  request: {request}\n  reply:   {reply}"

    @abstractmethod
    def _quote_request(self, call: Call) -> str: ...

    @abstractmethod
    def _quote_reply(self, call: Call) -> str: ...

    @abstractmethod
    def _begin(self, call: Call) -> None: ...

    def _end(self, call: Call) -> None:
        call.end_ns = monotonic_ns()
        self.in_flight -= 1
        if call.source:
            self._journal.record(call, self.region, self.name)
        if call.then:
            call.then(call)


def excerpt(data: bytes) -> str:
    """The start of a body, safe to print."""
    more = "..." if len(data) > _QUOTED_BYTES else ""
    return repr(data[:_QUOTED_BYTES].decode(errors="replace")) + more


class HttpGateway(Gateway):
    """For a service that is mapped in `requests`."""

    def __init__(self, job: Job, instance: Instance, journal: Journal, requests: Requests) -> None:
        super().__init__(job, instance, journal)
        if not requests.insert:  # `write` then creates keys, so "no such key" is an error
            upsert = requests.write.model_copy(update={"absent": []})
            requests = requests.model_copy(update={"write": upsert})
        self._endpoints: dict[Action, Endpoint] = {
            action: Endpoint(action, request, instance.authority, job.api.keys == "integer")
            for action in get_args(Action)
            if (request := getattr(requests, action))
        }
        self.actions = set(self._endpoints)
        self._render_read = lru_cache(_RENDERED_READS)(self._endpoints["read"].render)
        timeout_ns = to_ns(job.workload.timeout)
        self._pool = ConnectionPool(instance.host, instance.port, timeout_ns, self._answered)

    def _begin(self, call: Call) -> None:
        self._pool.send(call, self._render(call))

    def _answered(self, call: Call, headers: Headers | None) -> None:
        if headers is not None:
            self._endpoints[call.action].interpret(call, headers)
        self._end(call)

    def _render(self, call: Call) -> bytes:
        if call.action == "read":
            return self._render_read(call.key)
        return self._endpoints[call.action].render(
            call.key, value_of(call.token) if call.token else ""
        )

    def _quote_reply(self, call: Call) -> str:
        return f"{call.status} {excerpt(call.reply)}" if call.status else f"none ({call.error})"

    def _quote_request(self, call: Call) -> str:
        # Headers may hold secrets.
        head, _, body = self._render(call).partition(b"\r\n\r\n")
        line = head.partition(b" HTTP/")[0][:_QUOTED_BYTES].decode()
        return f"{line} {excerpt(body)}" if body else line
