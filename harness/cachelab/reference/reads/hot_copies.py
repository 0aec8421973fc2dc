"""Spreads the reads of a hot key over copies of it, which lie on different nodes."""

import random
import time
from collections import Counter
from collections.abc import Sequence

from cachelab.reference.cache import entry
from cachelab.reference.reads.reader import Reader, Tier, Values

WINDOW_S = 0.25


class HotCopies:
    """Apps need not agree on what is hot, since every change removes every copy."""

    def __init__(self, reader: Reader, copies: int, hot_above_per_s: float) -> None:
        self._reader = reader
        self._copies = copies
        self._threshold = hot_above_per_s * WINDOW_S
        self._window_end_s = 0.0
        self._counts: Counter[bytes] = Counter()
        self._last_counts: Counter[bytes] = Counter()

    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        if (now_s := time.monotonic()) > self._window_end_s:
            self._window_end_s = now_s + WINDOW_S
            self._last_counts, self._counts = self._counts, Counter()
        self._counts.update(codes)
        chosen = [self._choose(code) for code in codes]
        found: Values = {}
        tier = await self._reader.read(chosen, found)
        values.update(zip(codes, map(found.__getitem__, chosen), strict=True))
        return tier

    def _choose(self, code: bytes) -> bytes:
        is_hot = max(self._counts[code], self._last_counts[code]) > self._threshold
        return entry.copy_of(code, random.randrange(self._copies)) if is_hot else code
