"""Which Postgres shard has a link."""

import asyncio
from collections import ChainMap, defaultdict
from collections.abc import Sequence
from zlib import crc32

from cachelab.reference.database.links import Load, Rows, Save


def shard_of(code: bytes, shards: int) -> int:
    return crc32(code) % shards


def load_from_shards(loads: Sequence[Load]) -> Load:
    async def ask(shard: int, codes: list[bytes]) -> Rows:
        return await loads[shard](codes)

    async def load(codes: Sequence[bytes]) -> Rows:
        split = defaultdict(list)
        for code in codes:
            split[shard_of(code, len(loads))].append(code)
        return ChainMap(*map(dict, await asyncio.gather(*(ask(*it) for it in split.items()))))

    return loads[0] if len(loads) == 1 else load


def save_to_shards(saves: Sequence[Save]) -> Save:
    return lambda write: saves[shard_of(write.code.encode(), len(saves))](write)
