"""A router sends each command to the node that holds its key."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from cachelab.reference.cache.node import Command, Node, Reply

Request = tuple[bytes, Command]
"""A key, and a command that touches only that key."""
Run = Callable[[Sequence[Request]], Awaitable[list[Reply]]]
"""One reply per request, in order, with one write per node."""


class Router(Protocol):
    async def run(self, requests: Sequence[Request]) -> list[Reply]: ...

    @property
    def nodes(self) -> Sequence[Node]:
        """Those that hold keys now."""

    async def serving(self) -> bool:
        """Whether every key has a node that answers."""
