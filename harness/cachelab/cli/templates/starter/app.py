"""A stand-in for your service, so that the files from `cachelab init` run as they stand."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import redis
from flask import Flask, abort, request
from psycopg2.extensions import cursor as Cursor
from psycopg2.pool import ThreadedConnectionPool

app = Flask(__name__)
cache = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True, socket_timeout=1)
pool = ThreadedConnectionPool(10, 40, os.environ["DATABASE_URL"])


@contextmanager
def transaction() -> Iterator[Cursor]:
    connection = pool.getconn()
    try:
        with connection, connection.cursor() as cursor:
            yield cursor
    finally:
        pool.putconn(connection)


@app.get("/health")
def health() -> str:
    return "ok"


@app.get("/items/<key>")
def read(key: str) -> dict[str, object]:
    if (name := cache.get(f"item:{key}")) is None:
        # The row stays locked until it is cached, so no write can come between the two.
        with transaction() as cursor:
            cursor.execute("select name from items where id = %s for share", [key])
            (name,) = cursor.fetchone() or abort(404)
            cache.set(f"item:{key}", name, ex=600)
    return {"name": name}


@app.put("/items/<key>")
def write(key: str) -> tuple[str, int]:
    with transaction() as cursor:
        cursor.execute(
            "insert into items values (%s, %s) on conflict (id) do update set name = excluded.name",
            [key, request.get_json()["name"]],
        )
        cache.delete(f"item:{key}")
    return "", 204


if sys.argv[1:] == ["migrate"]:
    with transaction() as cursor:
        cursor.execute("create table items (id text primary key, name text not null)")
else:
    app.run(os.environ["HOST"], int(os.environ["PORT"]), load_dotenv=False)
