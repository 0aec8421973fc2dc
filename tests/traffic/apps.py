"""Small HTTP services on a real Postgres, which can be told to stall, reset, corrupt or cache."""

import json
import socket
import struct
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import psycopg2

from cachelab.traffic.job import Instance


class Links:
    """The table that the apps share, with the time of each change made through them."""

    def __init__(self, url):
        self.url = url
        self.lock = threading.Lock()
        self.changes = {}
        self._connection = psycopg2.connect(url)
        self._connection.autocommit = True
        self.run("create table links (code text primary key, url text not null)")

    def run(self, statement, *values):
        with self._connection.cursor() as cursor:
            cursor.execute(statement, values)
            return cursor.fetchall() if cursor.description else cursor.rowcount

    def get(self, key, lag_s=0):
        with self.lock:
            for changed_s, before in self.changes.get(key, ()):
                if time.monotonic() < changed_s + lag_s:
                    return before
        rows = self.run("select url from links where code = %s", key)
        return rows[0][0] if rows else None

    def put(self, key, value):
        before = self.get(key)
        with self.lock:
            if value is None:
                self.run("delete from links where code = %s", key)
            else:
                upsert = (
                    "insert into links values (%s, %s) on conflict (code) do update set url = %s"
                )
                self.run(upsert, key, value, value)
            self.changes.setdefault(key, []).append((time.monotonic(), before))
        return before

    def close(self):
        self._connection.close()


class App(ThreadingHTTPServer):
    """Speaks the reference service's API. `intercept(handler)` may answer first, returning True."""

    request_queue_size = 1024

    def __init__(self, region, links):
        super().__init__(("127.0.0.1", 0), Handler)
        self.links = links
        self.instance = Instance(
            name=f"{region}-app", region=region, host="127.0.0.1", port=self.server_port
        )
        self.lag_s = 0
        self.intercept = lambda handler: False
        self.thawed = threading.Event()
        self.thawed.set()
        self.arrivals = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def stop(self):
        self.thawed.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        app, url = self.server, urlsplit(self.path)
        self.key = url.path.removeprefix("/links/")
        self.body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        app.arrivals.append((time.monotonic_ns(), self.command, self.path, self.body))
        app.thawed.wait()
        if app.intercept(self):
            return
        if url.path == "/links":
            keys = parse_qs(url.query)["keys"][0].split(",")
            self.answer(200, json.dumps({key: app.links.get(key, app.lag_s) for key in keys}))
        elif not url.path.startswith("/links/"):
            self.answer(404, "no such route")
        elif self.command == "GET":
            value = app.links.get(self.key, app.lag_s)
            self.answer(404 if value is None else 200, value or "")
        elif url.query == "dry_run=1":
            self.answer(409)
        elif self.command == "PATCH" and app.links.get(self.key) is None:
            self.answer(404)
        else:
            app.links.put(self.key, self.body or None)
            self.answer(204)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = serve

    def answer(self, status, body=""):
        head = f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\nX-Cache: cache\r\n\r\n"
        return self.raw(head + body)

    def raw(self, text, close=False):
        self.wfile.write(text.encode())
        self.close_connection = close
        return True

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        with suppress(OSError):
            socket.close(self.connection.detach())
        self.close_connection = True
        return True

    def log_message(self, *_):
        pass
