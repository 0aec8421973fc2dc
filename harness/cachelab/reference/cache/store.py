"""All that the service asks of a cache engine."""

from collections.abc import Awaitable, Iterable, Sequence
from typing import NamedTuple, Protocol

from cachelab.reference.cache.node import CacheError, Dialect, Node, Reply
from cachelab.reference.cache.router import Run

Found = list[bytes | CacheError | None]
"""For each code: its entry, its node's failure, or None if there was no entry."""


class Put(NamedTuple):
    code: bytes
    entry: bytes
    ttl_s: float


class Swap(NamedTuple):
    """None stands for no entry, on either side."""

    code: bytes
    expected: bytes | None
    entry: bytes | None
    ttl_s: float = 0


class Store(Protocol):
    """Keeps entries under link codes. A failure is a reply, never an exception."""

    def get(self, codes: Sequence[bytes]) -> Awaitable[Found]: ...

    def put(self, puts: Iterable[Put]) -> Awaitable[list[Reply]]: ...

    def delete(self, codes: Iterable[bytes]) -> Awaitable[list[Reply]]: ...

    def swap(self, swaps: Sequence[Swap]) -> Awaitable[Found]:
        """Change each entry only if it is the one expected, and return what was there."""


class Engine(Protocol):
    """Its methods that take a node raise `CacheError`."""

    dialect: Dialect

    def store(self, run: Run, run_reads: Run | None = None) -> Store: ...

    async def flush(self, node: Node) -> None: ...

    async def history(self, node: Node) -> bytes:
        """While this stays the same, no delete on the node was undone."""

    async def read_mark(self, node: Node, key: bytes) -> bytes | None: ...

    async def write_mark(self, node: Node, key: bytes, mark: bytes, history: bytes) -> None:
        """Fails if the node's history is another by now. A full node may go without."""
