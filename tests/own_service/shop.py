"""A user's service. Variables switch on the habits and mistakes that real services have."""

import json
import os
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psycopg2
import redis

HABITS = os.environ.get("HABITS", "").split()
IS_ASTRAY = os.environ.get("ASTRAY_NODE") == os.environ["NODE"]
LAB_URL = os.environ["DATABASE_URL"]
OWN_STORE = os.environ.get("OWN_STORE", "") if IS_ASTRAY else ""
cache = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True, socket_timeout=1)
idle = {}


@contextmanager
def transaction(url=OWN_STORE or LAB_URL):
    try:
        connection = idle.setdefault(url, []).pop()
    except IndexError:
        connection = psycopg2.connect(url, connect_timeout=2)
    with connection, connection.cursor() as cursor:
        yield cursor
    idle[url].append(connection)


def read(key):
    if "ping-on-read" in HABITS:
        with transaction(LAB_URL) as cursor:
            cursor.execute("select 1")
    if OWN_STORE.startswith("/"):
        return json.loads(Path(OWN_STORE).read_text()).get(key)
    if "whole-table" in HABITS:
        return read_whole_table().get(key)
    if "no-cache" not in HABITS and (name := cache.get(key)) is not None:
        return name
    with transaction() as cursor:
        if "count-visits" in HABITS:
            cursor.execute("select count(*) from visits")
        if "view" in HABITS:
            cursor.execute("select name from catalogue where id = %s for share", [key])
        else:
            cursor.execute("select name from products where id = %s for share", [key])
        (name,) = cursor.fetchone() or [None]
        if name is not None and "no-cache" not in HABITS:
            cache.set(key, name)
    return name


def read_whole_table():
    if (text := cache.get("all")) is None:
        with transaction() as cursor:
            cursor.execute("select id, name from products")
            cache.set("all", text := json.dumps(dict(cursor.fetchall())))
    return json.loads(text)


def write(key, name):
    if OWN_STORE.startswith("/"):
        Path(OWN_STORE).write_text(json.dumps({key: name}))
        return
    with transaction() as cursor:
        cursor.execute(
            "insert into products values (%s, %s) on conflict (id) do update set name = %s",
            [key, name, name],
        )
        if "forget-to-delete" not in HABITS:
            cache.delete(key, "all")
    if "whole-table" in HABITS:
        cache.delete("all")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.answer(self.get)

    def do_PUT(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.answer(lambda: self.put(body))

    def get(self):
        if self.path == "/environment":
            return 200, dict(os.environ)
        name = read(self.path.removeprefix("/products/"))
        return (404, {}) if name is None else (200, {"name": name})

    def put(self, body):
        if "chatty" in HABITS:
            print("authorized by", self.headers["authorization"].split()[1], flush=True)
        if "name" not in body:
            print("rejected a product with no name", flush=True)
            return 422, {"error": "name is required"}
        write(self.path.removeprefix("/products/"), body["name"])
        return 200, {}

    def answer(self, work):
        try:
            status, body = work()
        except (psycopg2.Error, redis.RedisError) as error:
            status, body = 502, {"error": str(error)}
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def check_health(period_s):
    while True:
        with suppress(psycopg2.Error), transaction(LAB_URL) as cursor:
            cursor.execute("select count(*) from products")
        time.sleep(period_s)


def migrate():
    with transaction() as cursor:
        cursor.execute("create table products (id text primary key, name text)")
        cursor.execute("create view catalogue as select * from products")
        cursor.execute("create table visits (at timestamp)")
        if "bad-migration" in HABITS:
            cursor.execute("alter table prodcuts add price int")


def serve():
    if "chatty" in HABITS:
        print("starting with", dict(os.environ), flush=True)
    if "crash" in HABITS:
        sys.exit("STRIPE_KEY is not set")
    if period_s := os.environ.get("HEALTH_CHECK_S"):
        threading.Thread(target=check_health, args=[float(period_s)], daemon=True).start()
    ThreadingHTTPServer.request_queue_size = 256
    with closing(psycopg2.connect(LAB_URL)):  # an idle connection
        print("open for business", flush=True)
        ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()


if __name__ == "__main__":
    migrate() if sys.argv[1:] == ["migrate"] else serve()
