"""Readers stack: each cache tier names the reader that takes over when one of its nodes fails."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Protocol

from cachelab.reference.cache import entry
from cachelab.reference.cache.store import Found, Store
from cachelab.reference.database.links import Load

Values = dict[bytes, bytes | None]
Missed = dict[bytes, bytes | None]
"""Codes with no answer in the cache, each with the lease or tombstone in its place, if any."""


class Tier(IntEnum):
    """From fastest to slowest."""

    CACHE = 0
    GUTTER = 1
    DATABASE = 2
    GUTTER_MISS = 3

    @property
    def word(self) -> str:
        return self.name.lower().replace("_", "-")


class Reader(Protocol):
    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        """Put every code into `values`, and return the slowest tier used."""


class Fill(Protocol):
    async def fill(self, missed: Missed, values: Values) -> bool:
        """Put missed codes into `values`, except any whose node fails. True if it took a query."""


class FromDatabase:
    def __init__(self, load: Load) -> None:
        self._load = load

    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        rows = await self._load(codes)
        values.update({code: rows[code].value for code in codes})
        return Tier.DATABASE


class LookAside:
    def __init__(
        self, store: Store, fill: Fill, on_failure: Reader, is_gutter: bool = False
    ) -> None:
        self._hit = Tier.GUTTER if is_gutter else Tier.CACHE
        self._miss = Tier.GUTTER_MISS if is_gutter else Tier.DATABASE
        self._store = store
        self._fill = fill
        self._on_failure = on_failure

    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        tier = self._hit
        missed = take_answers(codes, await self._store.get(codes), values)
        if missed and await self._fill.fill(missed, values):
            tier = self._miss
        if failed := [code for code in codes if code not in values]:
            tier = max(tier, await self._on_failure.read(failed, values))
        return tier


class Either:
    """Chooses a reader for each request."""

    def __init__(
        self, prefers_first: Callable[[Sequence[bytes]], bool], first: Reader, second: Reader
    ) -> None:
        self._prefers_first = prefers_first
        self._first = first
        self._second = second

    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        reader = self._first if self._prefers_first(codes) else self._second
        return await reader.read(codes, values)


class ByPrefix:
    """Chooses a reader for each key."""

    def __init__(self, prefix: bytes, matching: Reader, others: Reader) -> None:
        self._prefix = prefix
        self._matching = matching
        self._others = others

    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        tier = Tier.CACHE
        for reader, matches in ((self._matching, True), (self._others, False)):
            if own := [code for code in codes if code.startswith(self._prefix) == matches]:
                tier = max(tier, await reader.read(own, values))
        return tier


class OneByOne:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        return max([await self._reader.read((code,), values) for code in codes])


def take_answers(codes: Sequence[bytes], found: Found, values: Values) -> Missed:
    """Put the hits into `values`, and return the misses."""
    missed: Missed = {}
    for code, held in zip(codes, found, strict=True):
        if isinstance(held, bytes) and entry.is_answer(held):
            values[code] = entry.decode(held)
        elif not isinstance(held, Exception):
            missed[code] = held
    return missed
