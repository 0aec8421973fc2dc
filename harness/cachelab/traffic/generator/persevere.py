"""Work through many small jobs that may fail for a while, in bounded time."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from time import monotonic
from typing import TypeVar

import gevent
from gevent.pool import Group

Item = TypeVar("Item")
Result = TypeVar("Result")

RETRY_PAUSE_S = 0.05
USUALLY_AT_ONCE = 16


def each_at_once(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Like `map`, with a greenlet per item. The first exception ends the rest and is raised."""
    failures: list[Exception] = []
    results: dict[int, Result] = {}
    group = Group()

    def run(index: int, item: Item) -> None:
        try:
            results[index] = work(item)
        except Exception as error:
            failures.append(error)
            gevent.spawn(group.kill)

    for index, item in enumerate(items):
        group.spawn(run, index, item)
    group.join()
    if failures:
        raise failures[0]
    return [results[index] for index in sorted(results)]


def persevere(
    attempt: Callable[[Item], bool],
    items: Iterable[Item],
    patience_s: float,
    deadline_s: float = math.inf,
    at_once: int = USUALLY_AT_ONCE,
) -> list[Item]:
    """Try each item until it succeeds, and return those that never did.

    Gives up once nothing has succeeded for `patience_s`, or at a `time.monotonic()` deadline.
    """
    waiting = deque(items)
    give_up_s = monotonic() + patience_s

    def work(_: int) -> None:
        nonlocal give_up_s
        while waiting and monotonic() < min(give_up_s, deadline_s):
            item = waiting.popleft()
            if attempt(item):
                give_up_s = monotonic() + patience_s
            else:
                waiting.append(item)
                gevent.sleep(RETRY_PAUSE_S)

    each_at_once(work, range(min(at_once, len(waiting))))
    return list(waiting)
