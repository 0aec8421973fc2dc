"""The reference service's peer: cache-aside as one would write it with FastAPI and redis-py.

It is async, with pooled clients and no JSON. It takes the reference app's environment and uses its
table and entries, so the lab's invalidator serves it too.
"""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg
from fastapi import FastAPI, Request, Response
from redis.asyncio import Redis, RedisCluster

from cachelab.reference.cache.entry import VALUE

TTL_S = 3600
UPSERT = "insert into links values ($1, $2) on conflict (code) do update set url = excluded.url"


def command(port: int) -> list[str]:
    """Uvicorn finds uvloop and httptools by itself."""
    return [
        *(sys.executable, "-m", "uvicorn", "--factory", "benchmarks.peer_service:create_app"),
        *("--app-dir", str(Path(__file__).parent.parent), "--port", str(port)),
        *("--no-access-log", "--log-level", "warning"),
    ]


def create_app() -> FastAPI:
    first, *others = os.environ["CACHE_NODES"].split(",")
    client = RedisCluster if others else Redis
    cache = client.from_url(f"redis://:{os.environ['CACHE_PASSWORD']}@{first}")
    pools = {}

    @asynccontextmanager
    async def connected(_: FastAPI) -> AsyncIterator[None]:
        for use in ("READ", "WRITE"):
            pools[use] = await asyncpg.create_pool(os.environ[f"DATABASE_{use}_URL"])
        yield

    app = FastAPI(lifespan=connected)

    @app.get("/links/{key}")
    async def get_link(key: str) -> Response:
        entry = await cache.get(f"link:{key}")
        if isinstance(entry, bytes) and entry.startswith(VALUE):
            return Response(entry[1:], headers={"x-cache": "cache"})
        url = await pools["READ"].fetchval("select url from links where code = $1", key)
        if url is None:
            return Response(status_code=404)
        await cache.set(f"link:{key}", VALUE + url.encode(), ex=TTL_S)
        return Response(url, headers={"x-cache": "database"})

    @app.put("/links/{key}")
    async def put_link(key: str, request: Request) -> Response:
        await pools["WRITE"].execute(UPSERT, key, (await request.body()).decode())
        return Response(status_code=204)

    return app
