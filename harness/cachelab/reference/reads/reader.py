"""Readers stack: each cache tier names the reader that takes over when one of its nodes fails."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from enum import IntEnum
from typing import Protocol

from cachelab.reference.cache import entry
from cachelab.reference.cache.store import Found, Store

Values = dict[bytes, bytes | None]
Load = Callable[[Sequence[bytes]], Awaitable[Mapping[bytes, bytes | None]]]
"""Reads the database. The result has every code asked for, and may have more."""


class Tier(IntEnum):
    """From fastest to slowest."""

    CACHE = 0
    GUTTER = 1
    DATABASE = 2


class Reader(Protocol):
    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        """Put every code into `values`, and return the slowest tier used."""


class Fill(Protocol):
    async def fill(self, codes: Sequence[bytes], values: Values) -> bool:
        """Put missed codes into `values`, except any whose node fails. True if it took a query."""


class FromDatabase:
    def __init__(self, load: Load) -> None:
        self._load = load

    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        rows = await self._load(codes)
        values.update({code: rows[code] for code in codes})
        return Tier.DATABASE


class LookAside:
    def __init__(self, tier: Tier, store: Store, fill: Fill, on_failure: Reader) -> None:
        self._tier = tier
        self._store = store
        self._fill = fill
        self._on_failure = on_failure

    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        tier = self._tier
        missed = take_answers(codes, await self._store.get(codes), values)
        if missed and await self._fill.fill(list(missed), values):
            tier = Tier.DATABASE
        if failed := [code for code in codes if code not in values]:
            tier = max(tier, await self._on_failure.read(failed, values))
        return tier


def take_answers(codes: Sequence[bytes], found: Found, values: Values) -> dict[bytes, bytes | None]:
    """Put the hits into `values`, and return the misses, each with the lease on it, if any."""
    missed: dict[bytes, bytes | None] = {}
    for code, held in zip(codes, found, strict=True):
        if isinstance(held, bytes) and entry.is_answer(held):
            values[code] = entry.decode(held)
        elif not isinstance(held, Exception):
            missed[code] = held
    return missed
