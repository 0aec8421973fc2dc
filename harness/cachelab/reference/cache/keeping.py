"""Which values are cached, and for how long."""

import random
from dataclasses import dataclass

from cachelab.reference.cache import entry
from cachelab.reference.cache.store import Put, Swap


@dataclass(frozen=True)
class Keeping:
    ttl_s: float
    jitter: float = 0
    keeps_not_found: bool = True

    def keeps(self, value: bytes | None) -> bool:
        return value is not None or self.keeps_not_found

    def put(self, code: bytes, value: bytes | None) -> Put:
        return Put(code, entry.encode(value), self.ttl_s * (1 - self.jitter * random.random()))

    def swap(self, code: bytes, expected: bytes | None, value: bytes | None) -> Swap:
        """A value that is not kept still removes what was expected."""
        put = self.put(code, value)
        return Swap(code, expected, put.entry if self.keeps(value) else None, put.ttl_s)
