"""memcached as a cache engine, in its classic commands: twemproxy does not pass meta commands."""

import re
from collections.abc import Awaitable, Iterable, Sequence
from hashlib import sha256
from math import ceil
from operator import itemgetter

from cachelab.reference.cache.entry import MARKER, TOMBSTONE, cache_key
from cachelab.reference.cache.node import CacheError, Command, Dialect, Node, Reply, checked
from cachelab.reference.cache.router import Request, Run
from cachelab.reference.cache.store import Found, Put, Store, Swap

_VALID_KEY = re.compile(rb"[^\x00-\x20\x7f]{1,250}")
_LONGEST_TTL_S = 30 * 24 * 3600  # anything longer is read as a date
_EXPIRED = _LONGEST_TTL_S + 1  # a date in 1970, since twemproxy hangs up on a negative time
_END = b"\r\nEND\r\n"
_ERRORS = (b"ERROR", b"CLIENT_ERROR", b"SERVER_ERROR")
_SWAP_TRIES = 3


class Replies:
    """An entry for `get`, it and its version for `gets`, None for a miss, else the status."""

    def __init__(self) -> None:
        self._data = bytearray()

    def feed(self, data: bytes) -> None:
        self._data += data

    def gets(self) -> Reply:
        data = self._data
        if (line_end := data.find(b"\r\n")) < 0:
            return ...
        line, start = bytes(data[:line_end]), line_end + 2
        if not line.startswith(b"VALUE "):
            del data[:start]
            status = line.decode(errors="replace")
            if line.startswith(_ERRORS):
                return CacheError(status)
            return None if status == "END" else status
        _, _, _, size, *version = line.split(b" ")
        end = start + int(size)
        if len(data) < end + len(_END):
            return ...
        entry = bytes(data[start:end])
        del data[: end + len(_END)]
        return (entry, version[0]) if version else entry


class MemcachedStore:
    def __init__(self, run: Run) -> None:
        self._run = run

    def get(self, codes: Sequence[bytes]) -> Awaitable[Found]:
        return self._run([_request(b"get", code) for code in codes])

    def put(self, puts: Iterable[Put]) -> Awaitable[list[Reply]]:
        return self._run([_request(b"set", it.code, _item(it.entry, it.ttl_s)) for it in puts])

    def delete(self, codes: Iterable[bytes]) -> Awaitable[list[Reply]]:
        return self._run([_request(b"delete", code) for code in codes])

    async def swap(self, swaps: Sequence[Swap]) -> Found:
        found: Found = [CacheError("the entry keeps changing")] * len(swaps)
        open_swaps = list(enumerate(swaps))
        for _ in range(_SWAP_TRIES):
            looks = await self._run([_request(b"gets", swap.code) for _, swap in open_swaps])
            changes = []
            for (index, swap), look in zip(open_swaps, looks, strict=True):
                held, version = look if isinstance(look, tuple) else (look, b"")
                if held != swap.expected or held == swap.entry:
                    found[index] = held
                else:
                    item = _item(swap.entry, swap.ttl_s, version)
                    changes.append(
                        (index, _request(b"cas" if version else b"add", swap.code, item))
                    )
            statuses = await self._run([request for _, request in changes])
            open_swaps = []
            for (index, _), status in zip(changes, statuses, strict=True):
                if isinstance(status, CacheError):
                    found[index] = status
                elif status == "STORED":
                    found[index] = swaps[index].expected
                else:
                    open_swaps.append((index, swaps[index]))
            if not open_swaps:
                break
        return found


class Memcached:
    # twemproxy passes `version` to one of its servers, whose death must not shut out the others.
    dialect = Dialect(itemgetter(0), Replies, [(b"version\r\n",)], greeting_may_fail=True)

    def store(self, run: Run, run_reads: Run | None = None) -> Store:
        return MemcachedStore(run)

    async def flush(self, node: Node) -> None:
        checked(await node.send((b"flush_all\r\n",)))

    async def history(self, node: Node) -> bytes:
        """It has no replica and no snapshot, so nothing can undo a delete."""
        return b"its only one"

    async def read_mark(self, node: Node, key: bytes) -> bytes | None:
        mark: bytes | None = checked(await node.send(_command(b"get", key)))
        return mark

    async def write_mark(self, node: Node, key: bytes, mark: bytes, history: bytes) -> None:
        reply = await node.send(_command(b"set", key, _item(mark, _LONGEST_TTL_S)))
        if "out of memory" not in str(reply):
            checked(reply)


def _request(verb: bytes, code: bytes, item: bytes = b"") -> Request:
    key = cache_key(code)
    return key, _command(verb, key, item)


def _command(verb: bytes, key: bytes, item: bytes = b"") -> Command:
    # A space or a line break in a key would be read as more of the command.
    name = key if _VALID_KEY.fullmatch(key) else b"hashed:" + sha256(key).hexdigest().encode()
    return (b"%s %s%s\r\n" % (verb, name, item),)


def _item(entry: bytes | None, ttl_s: float, version: bytes = b"") -> bytes:
    """`delete` takes no version, so no entry is stored as one that has already expired."""
    entry = entry or b""
    if entry.startswith((MARKER, TOMBSTONE)):
        ttl_s += 1  # its clock ticks once a second, and a guard must not end early
    ttl = min(ceil(ttl_s), _LONGEST_TTL_S) if entry else _EXPIRED
    return b" 0 %d %d%s\r\n%s" % (ttl, len(entry), version and b" " + version, entry)
