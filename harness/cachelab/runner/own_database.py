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
_LATE_COUNT_S = 0.3  # Postgres may count a query when its transaction ends, after the reply
_SHORTEST_PAUSE_S = 0.1  # a busy machine can silence a health check for less
_NOT_SEEN = (
    "it answered a read without querying the service's tables in the lab's Postgres, so it may be"
    " using another database (from a .env file?). Nothing was written. Give it ${db.write.url} and"
    " ${db.read.url} in `env`, and see that `tables`, if given, names a table that a read queries"
)


def require_lab_database(
    lab: Lab, traffic: Traffic, observers: Observers, instances: Sequence[str]
) -> None:
    """Raise InputError unless reads through each instance are seen to cause queries."""
    if not instances:
        raise LabError("No instance of the service answers: `cachelab chaos heal` first")
    is_whole = not lab.state.effects

    def read(instance: str) -> None:
        traffic.read_once(is_whole, instance)

    def read_uncached(instance: str) -> None:
        """A service that caches a whole table answers even for a new key from its cache."""
        state = lab.state
        for node in primaries(state) if is_whole else ():
            engine_of(state).flush(state, node)
        read(instance)

    for name in instances:
        if not any(_causes_queries(partial(how, name), observers) for how in (read, read_uncached)):
            raise InputError(str(lab.failure(name, _NOT_SEEN)))


def _causes_queries(read: Callable[[], None], observers: Observers) -> bool:
    """Whether some query comes with every one of a few reads, and stops when they stop.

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
            return False
        after = counts()
        with_each.append(after - before)
        before = after
    time.sleep(max(time.monotonic() - began_s, _SHORTEST_PAUSE_S))
    unprompted = counts() - before
    return any(all(unprompted[query] < seen[query] for seen in with_each) for query in with_each[0])
