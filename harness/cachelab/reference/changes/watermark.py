"""A key on each cache node that says how far its data has been invalidated.

It is written after the deletes that it vouches for, and Redis replicates and saves in order. So
a promoted replica, or a server started from an old dump, carries a mark that is true of its data.
An old or missing mark can only cause extra deletes.
"""

from array import array
from itertools import count
from zlib import crc32

from cachelab.reference.cache.slots import key_slot


class Watermark:
    """One invalidator's mark for one stream and one set of slots. It says nothing about others."""

    def __init__(self, invalidator: str, stream: str, slots: frozenset[int]) -> None:
        names = (f"watermark:{invalidator}:{number}".encode() for number in count())
        self.key = next(name for name in names if key_slot(name) in slots)
        self._prefix = f"{stream} {crc32(array('H', sorted(slots))):08x} ".encode()

    def at(self, position: int) -> bytes:
        return b"%s%d" % (self._prefix, position)

    def position(self, mark: bytes | None) -> int | None:
        if mark is None or not mark.startswith(self._prefix):
            return None
        return int(mark.removeprefix(self._prefix))
