"""Before any write: does each instance read the lab's Postgres, and not one of its own?"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from cachelab.errors import InputError, LabError
from cachelab.lab.caches.layout import primaries
from cachelab.lab.lab import Lab
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.waiting import poll
from cachelab.traffic.driver import Traffic
from cachelab.traffic.observers.watch import Observers

_READS = 3
_READS_PER_SHARD = 20  # evenly spread keys then miss one of four shards once in a billion
_LATE_COUNT_S = 0.3  # Postgres may count a query when its transaction ends, after the reply
_SHORTEST_PAUSE_S = 0.1  # a busy machine can silence a health check for less
_NOT_SEEN = (
    "it answered a read without querying the service's tables in the lab's Postgres, so it may be"
    " using another database (from a .env file?). Nothing was written. Give it ${db.write.url} and"
    " ${db.read.url} in `env`, and see that `tables`, if given, names a table that a read queries"
)
_SHARD_NOT_SEEN = (
    "its reads of {reads} new keys never queried shard {shard}, so it may be using another database"
    " for that shard, or none. Nothing was written. Give it ${{db.write.urls}} and"
    " ${{db.read.urls}} in `env`, and have it spread keys over all of them"
)


def require_lab_database(
    lab: Lab, traffic: Traffic, observers: Observers, instances: Sequence[str]
) -> None:
    """Raise InputError unless reads through each instance are seen to query each shard."""
    if not instances:
        raise LabError("No instance of the service answers: `cachelab chaos heal` first")
    is_whole, shards = not lab.state.effects, lab.state.plan.db_shards
    most_reads = _READS_PER_SHARD * len(shards)

    def read(instance: str) -> None:
        # A held fault may cut off some shards' keys and leave the rest.
        any(traffic.read_once(is_whole, instance) for _ in range(1 + 4 * (len(shards) - 1)))

    def read_uncached(instance: str) -> None:
        """A service that caches a whole table answers even for a new key from its cache."""
        state = lab.state
        for node in primaries(state) if is_whole else ():
            engine_of(state).flush(state, node)
        read(instance)

    for name in instances:
        for how in (partial(read, name), partial(read_uncached, name)):
            if queries := _caused_queries(how, observers):
                break
        else:
            raise InputError(str(lab.failure(name, _NOT_SEEN)))
        can_tell = is_whole and len(shards) > 1
        if can_tell and (unread := _unread_shards(how, most_reads, queries, observers)):
            problem = _SHARD_NOT_SEEN.format(reads=most_reads, shard=unread[0])
            raise InputError(str(lab.failure(name, problem)))


def _unread_shards(
    read: Callable[[], None], most_reads: int, queries: list[str], observers: Observers
) -> list[int | None]:
    """Those that get none of these queries, however many keys are read."""

    def counts() -> Counter[int | None]:
        observers.sample_databases()
        calls: Counter[int | None] = Counter()
        for observer in observers.databases:
            calls[observer.node.db_shard] += sum(observer.statements[it] for it in queries)
        return calls

    before = counts()

    def unread() -> list[int | None]:
        return [shard for shard, calls in counts().items() if calls == before[shard]]

    for _ in range(most_reads):
        read()
        if not unread():
            return []
    poll(lambda: not unread(), _LATE_COUNT_S)
    return unread()


def _caused_queries(read: Callable[[], None], observers: Observers) -> list[str]:
    """The queries that come with every one of a few reads, and stop when they stop.

    A health check on a timer that is frequent enough for the first goes on in the pause.
    """

    def counts() -> Counter[str]:
        observers.sample_databases()
        return sum((observer.statements.copy() for observer in observers.databases), Counter())

    before = counts()
    began_s = time.monotonic()
    with_each: list[Counter[str]] = []
    for _ in range(_READS):
        read()
        if not poll(lambda: counts() - before, _LATE_COUNT_S):  # noqa: B023
            return []
        after = counts()
        with_each.append(after - before)
        before = after
    time.sleep(max(time.monotonic() - began_s, _SHORTEST_PAUSE_S))
    unprompted = counts() - before
    return [it for it in with_each[0] if all(unprompted[it] < seen[it] for seen in with_each)]
