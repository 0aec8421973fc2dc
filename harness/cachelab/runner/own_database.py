"""Before any write: does each instance read the lab's Postgres, and not one of its own?"""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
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

    ways = {name: partial(read, name) for name in instances}
    caused = _caused_queries(ways, observers)
    retried = {name: partial(read_uncached, name) for name in instances if not caused[name]}
    if retried:
        ways |= retried
        caused |= _caused_queries(retried, observers)
    can_tell = is_whole and len(shards) > 1
    for name, queries in caused.items():
        if not queries:
            raise InputError(str(lab.failure(name, _NOT_SEEN)))
        if can_tell and (unread := _unread_shards(ways[name], most_reads, queries, observers)):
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


def _caused_queries(
    ways: Mapping[str, Callable[[], None]], observers: Observers
) -> dict[str, list[str]]:
    """By instance: the queries that come with every one of a few reads, and stop when they stop.

    A health check on a timer that is frequent enough for the first goes on in the pause.
    """

    def counts() -> Counter[str]:
        observers.sample_databases()
        return sum((observer.statements.copy() for observer in observers.databases), Counter())

    def queries_with(read: Callable[[], None]) -> Counter[str]:
        before = counts()
        read()
        return counts() - before if poll(lambda: counts() - before, _LATE_COUNT_S) else Counter()

    pause_s = _SHORTEST_PAUSE_S
    least: dict[str, Counter[str]] = {}
    for name, read in ways.items():
        began_s = time.monotonic()
        least[name] = queries_with(read)
        for _ in range(_READS - 1):
            least[name] = least[name] and least[name] & queries_with(read)
        pause_s = max(pause_s, time.monotonic() - began_s)
    before = counts()
    time.sleep(pause_s)
    unprompted = counts() - before
    return {name: list(seen - unprompted) for name, seen in least.items()}
