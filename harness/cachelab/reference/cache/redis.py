"""Redis as a cache engine."""

import re
from collections.abc import Awaitable, Iterable, Sequence
from functools import partial
from math import ceil

import hiredis

from cachelab.reference.cache.entry import cache_key
from cachelab.reference.cache.node import CacheError, Command, Dialect, Node, Reply, checked
from cachelab.reference.cache.router import Request, Run
from cachelab.reference.cache.store import Found, Put, Store, Swap

_SWAP = """
local held = redis.call('GET', KEYS[1])
if held == ARGV[1] then
    if ARGV[2] == '' then redis.call('DEL', KEYS[1])
    else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
end
return held
"""
_WRITE_MARK = """
if not string.find(redis.call('INFO', 'replication'), 'master_replid:' .. ARGV[1], 1, true) then
    return redis.error_reply('HISTORY the node was restarted or promoted')
end
return redis.call('SET', KEYS[1], ARGV[2])
"""


class RedisStore:
    def __init__(self, run: Run, run_reads: Run) -> None:
        self._run = run
        self._run_reads = run_reads

    def get(self, codes: Sequence[bytes]) -> Awaitable[Found]:
        return self._run_reads([(key, (b"GET", key)) for key in map(cache_key, codes)])

    def put(self, puts: Iterable[Put]) -> Awaitable[list[Reply]]:
        keyed = ((cache_key(put.code), put) for put in puts)
        return self._run([(key, ("SET", key, it.entry, "PX", _ms(it.ttl_s))) for key, it in keyed])

    def delete(self, codes: Iterable[bytes]) -> Awaitable[list[Reply]]:
        return self._run([(key, ("UNLINK", key)) for key in map(cache_key, codes)])

    def swap(self, swaps: Sequence[Swap]) -> Awaitable[Found]:
        return self._run([_swap_request(swap) for swap in swaps])


class Redis:
    def __init__(self, password: str, reads_replicas: bool = False) -> None:
        login: list[Command] = [("AUTH", password)] if password else []
        self.dialect = Dialect(
            hiredis.pack_command,
            partial(hiredis.Reader, replyError=CacheError, notEnoughData=...),
            [*login, ("READONLY" if reads_replicas else "PING",)],
        )

    def store(self, run: Run, run_reads: Run | None = None) -> Store:
        return RedisStore(run, run_reads or run)

    async def flush(self, node: Node) -> None:
        checked(await node.send(("FLUSHALL", "ASYNC")))

    async def history(self, node: Node) -> bytes:
        """The replication id, which changes at each promotion and restart."""
        info = checked(await node.send(("INFO", "replication")))
        found = re.search(rb"role:master.*master_replid:(\w+)", info, re.DOTALL)
        if not found:
            raise CacheError("it is a replica now")
        return found[1]

    async def read_mark(self, node: Node, key: bytes) -> bytes | None:
        mark = await node.send(("GET", key))
        return None if _cannot_hold_it(mark) else checked(mark)

    async def write_mark(self, node: Node, key: bytes, mark: bytes, history: bytes) -> None:
        reply = await node.send(("EVAL", _WRITE_MARK, 1, key, history, mark))
        if not _cannot_hold_it(reply) or await self.history(node) != history:
            checked(reply)


def _swap_request(swap: Swap) -> Request:
    key, ttl_ms = cache_key(swap.code), _ms(swap.ttl_s)
    if swap.expected is not None:
        return key, ("EVAL", _SWAP, 1, key, swap.expected, swap.entry or b"", ttl_ms)
    return key, ("SET", key, swap.entry, "NX", "GET", "PX", ttl_ms) if swap.entry else ("GET", key)


def _ms(seconds: float) -> int:
    return ceil(seconds * 1000)


def _cannot_hold_it(reply: object) -> bool:
    """The mark's own slot is moving out, or the node is full."""
    return isinstance(reply, CacheError) and str(reply).startswith(("ASK ", "OOM "))
