"""Reading through another process of the service: the cache service, or a warm region's app."""

from collections.abc import Sequence
from urllib.parse import quote

import aiohttp
import orjson
from yarl import URL

from cachelab.reference.database.pool import UnavailableError
from cachelab.reference.reads.reader import Reader, Tier, Values

_TIERS = {tier.word: tier for tier in Tier}


class Remote:
    def __init__(self, address: str, timeout_s: float, on_failure: Reader) -> None:
        self._url = f"http://{address}/links?keys="
        self._on_failure = on_failure
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=1000), timeout=aiohttp.ClientTimeout(timeout_s)
        )

    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        url = URL(self._url + ",".join(quote(code, safe="") for code in codes), encoded=True)
        try:
            async with self._session.get(url) as reply:
                body = await reply.read()
        except (aiohttp.ClientError, TimeoutError):
            return await self._on_failure.read(codes, values)
        if reply.status == 503:  # to ask the database ourselves would undo its shedding
            raise UnavailableError(body.decode().strip())
        if reply.status != 200:
            return await self._on_failure.read(codes, values)
        for code, value in orjson.loads(body).items():
            values[code.encode()] = None if value is None else value.encode()
        return _TIERS[reply.headers["x-cache"]]
