"""The recent commits of one stream, kept so that each cache node can go at its own pace."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cachelab.reference.cache.entry import cache_key, copies_of
from cachelab.reference.cache.slots import key_slot
from cachelab.reference.changes.commit import MAX_KEYS, Commit

CAPACITY_KEYS = 2 * MAX_KEYS
BATCH_COMMITS = 1000


Changes = dict[bytes, Commit]
"""Codes, each with the last commit that changed it."""


class _Record(NamedTuple):
    position: int
    keys: tuple[tuple[int, bytes], ...]
    """The codes that its rows are cached under, each with its hash slot."""
    commit: Commit


class Batch(NamedTuple):
    end: int
    changes: Changes
    flush: bool


class Journal:
    """Has every commit after `start`, up to and including `head`."""

    def __init__(
        self, stream: str, start: int, copies: int = 1, capacity_keys: int = CAPACITY_KEYS
    ) -> None:
        self.stream = stream
        self._copies = copies
        self.start = self.head = start
        self.on_append: Callable[[], None] = lambda: None
        self._capacity_keys = capacity_keys
        self._records: list[_Record] = []
        self._size = 0

    def append(self, commits: Iterable[Commit]) -> None:
        for commit in commits:
            if commit.position > self.head and (commit.codes or commit.flush):
                codes = (it for code in commit.codes for it in copies_of(code, self._copies))
                keys = tuple((key_slot(cache_key(code)), code) for code in codes)
                self._records.append(_Record(commit.position, keys, commit))
                self._size += len(keys) or 1
            self.head = max(self.head, commit.position)
        if self._size > self._capacity_keys:
            self._trim()
        self.on_append()

    def after(self, position: int, slots: frozenset[int]) -> Batch:
        """The next work for a node that has these slots and is up to date as far as `position`."""
        if position < self.start:
            return Batch(self.head, {}, flush=True)
        first = bisect_right(self._records, position, key=lambda record: record.position)
        records = self._records[first : first + BATCH_COMMITS]
        if any(record.commit.flush for record in records):
            return Batch(self.head, {}, flush=True)
        end = records[-1].position if len(records) == BATCH_COMMITS else max(position, self.head)
        return Batch(end, _changes(records, slots), flush=False)

    def all_changes(self, slots: frozenset[int]) -> Changes:
        return _changes(self._records, slots)

    def _trim(self) -> None:
        dropped = 0
        while self._size > self._capacity_keys * 0.9:  # by a tenth, so that this seldom runs
            self._size -= len(self._records[dropped].keys) or 1
            dropped += 1
        self.start = self._records[dropped - 1].position
        del self._records[:dropped]


def _changes(records: Iterable[_Record], slots: frozenset[int]) -> Changes:
    return {code: it.commit for it in records for slot, code in it.keys if slot in slots}
