"""A router sends each command to the node that holds its key."""

from collections.abc import Sequence
from typing import Protocol

from cachelab.reference.cache.node import Command, Node, Reply
from cachelab.reference.cache.slots import key_slot

Request = tuple[bytes, Command]
"""A key, and a command that touches only that key."""


class Router(Protocol):
    async def run(self, requests: Sequence[Request]) -> list[Reply]:
        """One reply per request, in order, with one write per node."""


class Modulo:
    """Spreads keys over a fixed list of independent servers."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes

    async def run(self, requests: Sequence[Request]) -> list[Reply]:
        nodes = self._nodes
        sent = [nodes[key_slot(key) % len(nodes)].send(command) for key, command in requests]
        return [await reply for reply in sent]
