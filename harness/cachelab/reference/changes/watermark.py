"""A key on each cache node that says how far its data has been invalidated.

It is written after the deletes that it vouches for, and Redis replicates and saves in order. So
a promoted replica, or a server started from an old dump, carries a mark that is true of its data.
"""

import re
from array import array
from itertools import count
from zlib import crc32

from cachelab.reference.cache.node import CacheError, Node, checked
from cachelab.reference.cache.slots import key_slot

# The replication id changes at each promotion and restart. While it lasts, no delete was undone.
_WRITE = """
if not string.find(redis.call('INFO', 'replication'), 'master_replid:' .. ARGV[1], 1, true) then
    return redis.error_reply('HISTORY the node was restarted or promoted')
end
return redis.call('SET', KEYS[1], ARGV[2])
"""


async def history_of(node: Node) -> bytes:
    info = checked(await node.send(("INFO", "replication")))
    found = re.search(rb"role:master.*master_replid:(\w+)", info, re.DOTALL)
    if not found:
        raise CacheError("it is a replica now")
    return found[1]


class Watermark:
    """The mark for one stream and one set of slots. It says nothing about any other."""

    def __init__(self, stream: str, slots: frozenset[int]) -> None:
        names = (b"watermark:%d" % number for number in count())
        self._key = next(name for name in names if key_slot(name) in slots)
        self._prefix = f"{stream} {crc32(array('H', sorted(slots))):08x} ".encode()

    async def read(self, node: Node) -> int | None:
        mark = await node.send(("GET", self._key))
        if _cannot_hold_it(mark) or checked(mark) is None or not mark.startswith(self._prefix):
            return None
        return int(mark.removeprefix(self._prefix))

    async def write(self, node: Node, history: bytes, position: int) -> None:
        mark = b"%s%d" % (self._prefix, position)
        reply = await node.send(("EVAL", _WRITE, 1, self._key, history, mark))
        # An old or missing mark can only cause extra deletes, so the work need not stop for it.
        if not _cannot_hold_it(reply) or await history_of(node) != history:
            checked(reply)


def _cannot_hold_it(reply: object) -> bool:
    """The mark's own slot is moving out, or the node is full."""
    return isinstance(reply, CacheError) and str(reply).startswith(("ASK ", "OOM "))
