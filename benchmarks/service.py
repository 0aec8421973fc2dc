"""Cache hits per core: the reference service beside FastAPI + redis-py, through Toxiproxy.

Run from the repository's root: `python -m benchmarks.service`. Each figure is hits divided by the
CPU-seconds of the server's process, so the client's own speed does not count.
"""

import asyncio
import os
import statistics
import time
from functools import partial
from itertools import cycle
from typing import cast

import httptools
import psutil
import uvloop

from benchmarks import peer_service
from benchmarks.measuring import print_ratio
from cachelab.reference.migrate import migrate
from tests.reference import servers as real

CONNECTIONS = 64
KEYS = 1000
ROUNDS = 3
ROUND_S = 2
TARGET_RATIO = 4


class Client(asyncio.Protocol):
    """A keep-alive connection with one request in flight."""

    def __init__(self, first_key: int, deadline: float) -> None:
        self.hits = 0
        self.done = asyncio.Event()
        self._keys = cycle([*range(first_key, KEYS), *range(first_key)])
        self._deadline = deadline
        self._parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self.done.set()

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name, value) == (b"x-cache", b"cache") and self._parser.get_status_code() == 200:
            self.hits += 1

    def on_message_complete(self) -> None:
        if time.monotonic() < self._deadline:
            self._transport.write(b"GET /links/%d HTTP/1.1\r\nhost: x\r\n\r\n" % next(self._keys))
        else:
            self._transport.close()


async def count_hits(port: int, duration_s: float) -> int:
    deadline = time.monotonic() + duration_s
    connect, clients = asyncio.get_running_loop().create_connection, []
    for index in range(CONNECTIONS):
        new_client = partial(Client, index * KEYS // CONNECTIONS, deadline)
        clients.append((await connect(new_client, "127.0.0.1", port))[1])
    for client in clients:
        await client.done.wait()
    return sum(client.hits for client in clients)


def hits_per_cpu_s(process: psutil.Process, port: int, duration_s: float) -> float:
    before_s = sum(process.cpu_times()[:2])
    hits = uvloop.run(count_hits(port, duration_s))
    return hits / (sum(process.cpu_times()[:2]) - before_s)


def start_both(servers: real.Servers) -> dict[str, real.Server]:
    port = real.free_port()
    announce = ("--cluster-announce-ip", "127.0.0.1", "--cluster-announce-port", port)
    node = real.ClusterNode(servers, *announce)
    node.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    real.Toxiproxy(servers).link(node, port)
    database = real.Postgres(servers)
    migrate(database.url)
    rows = "select n, 'https://example.com/' || n from generate_series(0, %s) n"
    database.sql(f"insert into links {rows}", KEYS)
    variables = real.environment(database.url, database.url, [f"127.0.0.1:{port}"])
    reference = real.Service(servers, "app", variables)
    other = real.Server(servers)
    other.launch(*peer_service.command(other.port), env={**os.environ, **variables})
    real.until(reference.ready)
    real.request(reference.port, "GET", "/links?keys=" + ",".join(map(str, range(KEYS))))
    real.until(lambda: real.request(other.port, "GET", "/links/0").status == 200)
    return {"reference service": reference, "FastAPI + redis-py": other}


def main() -> None:
    with real.Servers() as servers:
        contenders = start_both(servers)
        rates: dict[str, list[float]] = {name: [] for name in contenders}
        for duration_s in [0.5] + [ROUND_S] * ROUNDS:  # the first round only warms up
            for name, server in contenders.items():
                rates[name].append(hits_per_cpu_s(server.process, server.port, duration_s))
    medians = []
    for name, (_, *measured) in rates.items():
        medians.append(statistics.median(measured))
        spread = f"{min(measured):,.0f} to {max(measured):,.0f}"
        print(f"{name:20} {medians[-1]:8,.0f} hits per CPU-second ({spread})")
    ours, theirs = medians
    figures = f"reference service: {ours:,.0f} hits per CPU-second, FastAPI {theirs:,.0f}"
    print_ratio(figures, ours / theirs, TARGET_RATIO)


if __name__ == "__main__":
    main()
