"""What the harness asks of a cache server, whichever kind it is."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from cachelab.lab.nodes import memcached, redis
from cachelab.lab.runtimes.base import Launch
from cachelab.lab.state import LabState


class Engine(Protocol):
    """The modules `redis` and `memcached`."""

    def launch(self, state: LabState, node: str) -> Launch: ...
    def version(self, state: LabState, node: str) -> str | None: ...
    def entries(self, state: LabState, node: str) -> int: ...
    def activity(self, state: LabState, node: str) -> int: ...
    def flush(self, state: LabState, node: str) -> int: ...
    def expire(self, state: LabState, node: str, key: str) -> bool: ...
    def echoing(
        self, state: LabState, endpoint: str
    ) -> AbstractContextManager[Callable[[bytes], object]]: ...


def engine_of(state: LabState) -> Engine:
    """That of a lab's cache and gutter nodes."""
    return memcached if state.topology.cache.engine == "memcached" else redis
