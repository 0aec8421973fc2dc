"""A user's service on several shards, with a rule of its own for placing keys, and no cache."""

import os
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg2

URLS = os.environ["DATABASE_URLS"].split(",")[: int(os.environ.get("SHARDS_USED", 4))]


def execute(url, statement, *values):
    with closing(psycopg2.connect(url, connect_timeout=2)) as connection, connection:
        cursor = connection.cursor()
        cursor.execute(statement, values)
        return cursor.fetchone() if cursor.description else None


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.answer("select text from notes where id = %s")

    def do_PUT(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        upsert = "insert into notes values (%s, %s) on conflict (id) do update set text = %s"
        self.answer(f"{upsert} returning ''", text, text)

    def answer(self, statement, *values):
        key = self.path[1:]
        try:
            row = execute(URLS[sum(key.encode()) % len(URLS)], statement, key, *values)
            status, body = (200, row[0].encode()) if row else (404 if key else 200, b"")
        except psycopg2.Error:
            status, body = 502, b""
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if sys.argv[1:] == ["migrate"]:
        [url] = URLS
        execute(url, "create table notes (id text primary key, text text)")
    else:
        ThreadingHTTPServer.request_queue_size = 256
        ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
