"""SQL on each shard's current primary, without blocking the event loop."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic_ns

import gevent
import psycopg2
from gevent.lock import Semaphore
from gevent.socket import wait_read, wait_write
from psycopg2 import extensions

from cachelab.errors import InputError, LabError
from cachelab.lab.truth import bindable, merge_truth, read_truth
from cachelab.spec.tokens import value_of
from cachelab.traffic.call import Call
from cachelab.traffic.job import Job, Primary
from cachelab.traffic.journal import Journal

_CONNECTIONS = 8
# SQLSTATE classes: cardinality violation, bad data, broken constraint, bad syntax or name.
_STATEMENT_MISTAKES = ("21", "22", "23", "42")


class _Pool:
    """A few connections to one primary. Each shard has its own, so a stalled one holds no other."""

    def __init__(self, primary: Primary) -> None:
        self.primary = primary
        self._idle: list[extensions.connection] = []
        self._slots = Semaphore(_CONNECTIONS)

    def follow(self, primary: Primary) -> None:
        self.primary = primary
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def cursor(self, timeout_s: float) -> Iterator[extensions.cursor]:
        with gevent.Timeout(timeout_s, TimeoutError("timed out")), self._slots:
            primary = self.primary
            connection = self._idle.pop() if self._idle else psycopg2.connect(primary.url)
            is_reusable = False
            try:
                connection.autocommit = True
                yield connection.cursor()
                is_reusable = primary is self.primary
            finally:
                if is_reusable:
                    self._idle.append(connection)
                else:
                    connection.close()


class Database:
    """The service's data, through pools that follow a failover."""

    def __init__(self, job: Job, journal: Journal) -> None:
        extensions.set_wait_callback(_wait_cooperatively)
        self.failovers = 0
        self.in_flight = 0
        self._pools = [_Pool(primary) for primary in job.primaries]
        self._api = job.api
        self._cap = job.workload.max_in_flight
        self._timeout_s = job.workload.timeout.total_seconds()
        self._journal = journal

    def follow(self, primaries: Iterable[Primary]) -> None:
        """Use these primaries from now on."""
        self.failovers += 1
        for pool, primary in zip(self._pools, primaries, strict=True):
            pool.follow(primary)

    def region_of(self, key: str | None) -> str:
        """Where a key's primary is or, if its shard is not known, the first shard's."""
        shard = key and self._api.shard_of(key, len(self._pools))
        return self._pools[(shard or 1) - 1].primary.region

    def truth(self, keys: Sequence[str], patience_s: float) -> dict[str, str | None]:
        """True values, from whichever shard has each.

        Raises InputError if the query is wrong or a key misplaced, LabError if Postgres is away.
        """
        by_shard = []
        try:
            for pool in self._pools:
                with pool.cursor(patience_s) as cursor:
                    by_shard.append(read_truth(cursor, self._api, keys))
        except (psycopg2.Error, TimeoutError) as error:
            raise _explain(error, "sql.truth", self._api.sql.truth) from None
        return merge_truth(self._api, by_shard)

    def send(self, call: Call) -> None:
        """Start a write or a delete now. Never blocks."""
        call.start_ns = call.end_ns = monotonic_ns()
        if self.in_flight >= self._cap:
            call.not_sent(f"{self._cap} statements were already in flight")
            self._journal.record(call, self.region_of(call.key), None)
            return
        self.in_flight += 1
        gevent.spawn(self._send, call)

    def apply(self, calls: list[Call], patience_s: float) -> None:
        """Commit each shard's writes together, or raise as `truth` does."""
        by_pool: dict[_Pool, list[Call]] = defaultdict(list)
        for call in calls:
            by_pool[self._pool_of(call)].append(call)
        for batch in by_pool.values():
            start_ns = monotonic_ns()
            for call in batch:
                call.start_ns = start_ns
            if error := self._execute(batch, patience_s):
                raise _explain(error, f"sql.{batch[0].action}", self._statement(batch[0]))

    def _pool_of(self, call: Call) -> _Pool:
        shard = self._api.shard_of(call.key, len(self._pools))
        assert shard, "the topology checks that direct writes can be placed"
        return self._pools[shard - 1]

    def _send(self, call: Call) -> None:
        self._execute([call], self._timeout_s)
        self.in_flight -= 1

    def _execute(self, calls: list[Call], timeout_s: float) -> Exception | None:
        pool = self._pool_of(calls[0])
        region, was_sent, changed, failure = pool.primary.region, False, False, None
        try:
            with pool.cursor(timeout_s) as cursor:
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
