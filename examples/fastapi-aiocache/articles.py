import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import asyncpg
from aiocache import cached_stampede, caches
from fastapi import Body, FastAPI, HTTPException

SHARE_LOADS = os.environ["SHARE_LOADS"] == "true"
LEASE_S = float(os.environ["LEASE_S"])

redis = {
    "cache": "aiocache.RedisCache",
    "endpoint": os.environ["REDIS_HOST"],
    "port": os.environ["REDIS_PORT"],
    "password": os.environ["REDIS_PASSWORD"],
}
caches.set_config({"default": redis})


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=30, max_size=30) as pool:
        app.state.pool = pool
        yield


app = FastAPI(lifespan=lifespan)
loads: dict[str, asyncio.Task[str | None]] = {}


def key_of(slug: str) -> str:
    return f"article:{slug}"


@cached_stampede(LEASE_S, ttl=600, alias="default", key_builder=lambda _, slug: key_of(slug))
async def load(slug: str) -> str | None:
    return await app.state.pool.fetchval("select body from articles where slug = $1", slug)


async def load_shared(slug: str) -> str | None:
    """The fix: a request joins the load that this process has under way, however long it takes."""
    if slug not in loads:
        loads[slug] = asyncio.create_task(load(slug))
        loads[slug].add_done_callback(lambda _: loads.pop(slug))
    return await asyncio.shield(loads[slug])


@app.get("/articles/{slug}")
async def read(slug: str) -> dict[str, str]:
    body = await (load_shared(slug) if SHARE_LOADS else load(slug))
    if body is None:
        raise HTTPException(404)
    return {"slug": slug, "body": body}


@app.put("/articles/{slug}", status_code=204)
async def write(slug: str, body: Annotated[str, Body(embed=True)]) -> None:
    upsert = "insert into articles values ($1, $2) on conflict (slug) do update set body = $2"
    await app.state.pool.execute(upsert, slug, body)
    await caches.get("default").delete(key_of(slug))
