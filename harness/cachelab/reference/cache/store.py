"""A store keeps entries under link codes, in the commands of one cache engine."""

from collections.abc import Awaitable, Mapping, Sequence
from datetime import timedelta
from math import ceil
from typing import Protocol

from cachelab.reference.cache.entry import cache_key
from cachelab.reference.cache.node import CacheError
from cachelab.reference.cache.router import Router

Found = list[bytes | CacheError | None]
"""For each code: its entry, its node's failure, or None if there was no entry."""


class Store(Protocol):
    def get(self, codes: Sequence[bytes]) -> Awaitable[Found]: ...

    def add(self, codes: Sequence[bytes], entry: bytes, ttl: timedelta) -> Awaitable[Found]:
        """Put the entry wherever there is none, and return what was there before."""

    def replace(
        self, entries: Mapping[bytes, bytes], expected: bytes, ttl: timedelta
    ) -> Awaitable[object]:
        """Put each entry only if `expected` is still there."""

    def remove(self, codes: Sequence[bytes], expected: bytes) -> Awaitable[object]:
        """Delete each entry only if it is still `expected`."""


_IF_EXPECTED = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call({}) end"
_REPLACE = _IF_EXPECTED.format("'SET', KEYS[1], ARGV[2], 'PX', ARGV[3]")
_REMOVE = _IF_EXPECTED.format("'DEL', KEYS[1]")


class RedisStore:
    def __init__(self, router: Router) -> None:
        self._run = router.run

    def get(self, codes: Sequence[bytes]) -> Awaitable[Found]:
        return self._run([(key, (b"GET", key)) for key in map(cache_key, codes)])

    def add(self, codes: Sequence[bytes], entry: bytes, ttl: timedelta) -> Awaitable[Found]:
        options = ("NX", "GET", "PX", _milliseconds(ttl))
        return self._run([(key, ("SET", key, entry, *options)) for key in map(cache_key, codes)])

    def replace(
        self, entries: Mapping[bytes, bytes], expected: bytes, ttl: timedelta
    ) -> Awaitable[object]:
        return self._run(
            [
                (key, ("EVAL", _REPLACE, 1, key, expected, entry, _milliseconds(ttl)))
                for key, entry in zip(map(cache_key, entries), entries.values(), strict=True)
            ]
        )

    def remove(self, codes: Sequence[bytes], expected: bytes) -> Awaitable[object]:
        keys = map(cache_key, codes)
        return self._run([(key, ("EVAL", _REMOVE, 1, key, expected)) for key in keys])


def _milliseconds(ttl: timedelta) -> int:
    return ceil(ttl / timedelta(milliseconds=1))
