"""SQL on the current primary, without blocking the event loop."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic_ns

import gevent
import psycopg2
from gevent.lock import Semaphore
from gevent.socket import wait_read, wait_write
from psycopg2 import extensions

from cachelab.errors import InputError, LabError
from cachelab.lab.truth import bindable, read_truth
from cachelab.spec.tokens import value_of
from cachelab.traffic.call import Call
from cachelab.traffic.job import Job
from cachelab.traffic.journal import Journal

_CONNECTIONS = 8
# SQLSTATE classes: cardinality violation, bad data, broken constraint, bad syntax or name.
_STATEMENT_MISTAKES = ("21", "22", "23", "42")


class Database:
    """A small pool of connections that follows a failover."""

    def __init__(self, job: Job, journal: Journal) -> None:
        extensions.set_wait_callback(_wait_cooperatively)
        self.region = job.primary_region
        self.failovers = 0
        self.in_flight = 0
        self._url = job.database_url
        self._api = job.api
        self._cap = job.workload.max_in_flight
        self._timeout_s = job.workload.timeout.total_seconds()
        self._journal = journal
        self._idle: list[extensions.connection] = []
        self._slots = Semaphore(_CONNECTIONS)

    def follow(self, region: str, url: str) -> None:
        """Use another primary from now on."""
        self.region, self._url = region, url
        self.failovers += 1
        while self._idle:
            self._idle.pop().close()

    def truth(self, keys: Sequence[str], patience_s: float) -> dict[str, str | None]:
        """True values. Raises InputError if the query is wrong, LabError if Postgres is away."""
        try:
            with self._cursor(patience_s) as cursor:
                return read_truth(cursor, self._api, keys)
        except (psycopg2.Error, TimeoutError) as error:
            raise _explain(error, "sql.truth", self._api.sql.truth) from None

    def send(self, call: Call) -> None:
        """Start a write or a delete now. Never blocks."""
        call.start_ns = call.end_ns = monotonic_ns()
        if self.in_flight >= self._cap:
            call.not_sent(f"{self._cap} statements were already in flight")
            self._journal.record(call, self.region, None)
            return
        self.in_flight += 1
        gevent.spawn(self._send, call)

    def apply(self, calls: list[Call], patience_s: float) -> None:
        """Commit writes together, or raise as `truth` does."""
        start_ns = monotonic_ns()
        for call in calls:
            call.start_ns = start_ns
        if error := self._execute(calls, patience_s):
            raise _explain(error, f"sql.{calls[0].action}", self._statement(calls[0]))

    def _send(self, call: Call) -> None:
        self._execute([call], self._timeout_s)
        self.in_flight -= 1

    def _execute(self, calls: list[Call], timeout_s: float) -> Exception | None:
        region, was_sent, changed, failure = self.region, False, False, None
        try:
            with self._cursor(timeout_s) as cursor:
                statement = bindable(self._statement(calls[0]))
                values = [{"key": c.key, "value": c.token and value_of(c.token)} for c in calls]
                batch = b";".join(cursor.mogrify(statement, each) for each in values)
                self._journal.announce(calls, region, None)
                was_sent = True
                cursor.execute(batch)
                changed = len(calls) > 1 or cursor.rowcount != 0
        except (psycopg2.Error, TimeoutError) as error:
            failure = error
        end_ns = monotonic_ns()
        for call in calls:
            call.end_ns = end_ns
            if failure is None:
                call.outcome = "ok" if changed else "fail"
            elif was_sent:
                call.outcome = "fail" if _is_mistake(failure) else "unknown"
                call.error = _first_line(failure)
            else:
                call.not_sent(_first_line(failure))
            self._journal.record(call, region, None)
        return failure

    def _statement(self, call: Call) -> str:
        statement = self._api.sql.delete if call.action == "delete" else self._api.sql.write
        assert statement, "the job checks what the workload needs"
        return statement

    @contextmanager
    def _cursor(self, timeout_s: float) -> Iterator[extensions.cursor]:
        with gevent.Timeout(timeout_s, TimeoutError("timed out")), self._slots:
            failovers = self.failovers
            connection = self._idle.pop() if self._idle else psycopg2.connect(self._url)
            is_reusable = False
            try:
                connection.autocommit = True
                yield connection.cursor()
                is_reusable = failovers == self.failovers
            finally:
                if is_reusable:
                    self._idle.append(connection)
                else:
                    connection.close()


def _wait_cooperatively(connection: extensions.connection) -> None:
    while (state := connection.poll()) != extensions.POLL_OK:
        (wait_read if state == extensions.POLL_READ else wait_write)(connection.fileno())


def _is_mistake(error: Exception) -> bool:
    return (getattr(error, "pgcode", None) or "").startswith(_STATEMENT_MISTAKES)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


def _explain(error: Exception, field: str, statement: str) -> InputError | LabError:
    if _is_mistake(error):
        return InputError(
            f"Postgres refused `{field}`\n  query: {statement}\n  reply: {_first_line(error)}"
        )
    return LabError(f"`{field}` could not run on the primary: {_first_line(error)}")
