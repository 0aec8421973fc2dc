"""Waiting on a condition, and doing things side by side."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from cachelab.errors import LabError

T = TypeVar("T")
R = TypeVar("R")

_FIRST_POLL_S = 0.005
_SLOWEST_POLL_S = 0.04


def poll(condition: Callable[[], T], timeout_s: float) -> T:
    """The condition's first true value, or its last one when time is up."""
    deadline = time.monotonic() + timeout_s
    pause_s = _FIRST_POLL_S
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, _SLOWEST_POLL_S)
    return value


def wait_for(condition: Callable[[], T | None], what: str, timeout_s: float) -> T:
    """The condition's first true value. `what` completes "waiting for"."""
    if value := poll(condition, timeout_s):
        return value
    raise LabError(f"Gave up after {timeout_s:g} s of waiting for {what}")


def in_parallel(action: Callable[[T], R], items: Iterable[T], most: int = 32) -> list[R]:
    """Results in order. Whatever has begun ends before an error or Ctrl-C is passed on."""
    pool, is_over = ThreadPoolExecutor(most), threading.Event()
    # The pool does not wait for a thread that it was starting when Ctrl-C came.
    endings: list[threading.Event] = []

    def act(item: T) -> R:
        endings.append(ending := threading.Event())
        try:
            if is_over.is_set():
                raise CancelledError
            return action(item)
        finally:
            ending.set()

    try:
        return list(pool.map(act, items))
    finally:
        is_over.set()
        pool.shutdown(cancel_futures=True)
        for ending in endings:
            ending.wait()


def side_by_side(*steps: Callable[[], object]) -> None:
    """`in_parallel`, for steps that differ."""
    in_parallel(lambda step: step(), steps)
