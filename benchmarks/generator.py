"""Requests per core: cachelab's generator, recording, beside Locust's FastHttpUser.

Both ask the same server, which answers from memory in a process of its own. The peer runs flat
out. The generator is open-loop, so it is offered rising rates until it no longer keeps time.
`--soak SECONDS` shows its memory over one long run instead.
"""

import argparse
import asyncio
import multiprocessing
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import orjson
import polars as pl
import psutil
import uvloop

from cachelab.history.folder import RunFolder
from cachelab.history.schema import HISTORY
from cachelab.spec.tokens import value_of
from cachelab.traffic.driver import Traffic
from cachelab.traffic.job import Job

SECONDS = 3
RATES = (1_500, 15_000, 20_000, 25_000, 30_000, 35_000, 40_000, 50_000, 60_000, 80_000)
ON_TIME_P99_MS = 50
REPLY = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nx-cache: cache\r\ncontent-length: 100\r\n\r\n"
    + value_of("v0-w0-0-100b").encode()
)
PEER = """
import json, random, sys, time
from locust import FastHttpUser, task
from locust.env import Environment
import gevent

class Peer(FastHttpUser):
    host = sys.argv[1]

    @task
    def ask(self):
        path = f"/links/k0-{random.randrange(2000)}"
        if random.random() < 0.99:
            self.client.get(path, name="read")
        else:
            self.client.put(path, data="x" * 100, name="write")

runner = Environment(user_classes=[Peer]).create_local_runner()
runner.start(32, spawn_rate=32)
gevent.sleep(0.5)
total = runner.stats.total
requests, cpu_s, wall_s = total.num_requests, time.process_time(), time.monotonic()
gevent.sleep(float(sys.argv[2]))
requests = total.num_requests - requests
assert not total.num_failures
cpu_s, wall_s = time.process_time() - cpu_s, time.monotonic() - wall_s
print(json.dumps([requests / wall_s, requests / cpu_s]))
"""


class Answering(asyncio.Protocol):
    def connection_made(self, transport):
        self.write = transport.write

    def data_received(self, data):
        self.write(REPLY * data.count(b" HTTP/1.1\r\n"))


def serve(listener: socket.socket) -> None:
    async def forever() -> None:
        loop = asyncio.get_running_loop()
        await (await loop.create_server(Answering, sock=listener, backlog=4096)).serve_forever()

    uvloop.run(forever())


def offer(port: int, rate: float, seconds: float) -> tuple[float, float, float, list[float]]:
    """Answers per second, answers per CPU second, p99 lateness in ms, and memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        requests = {
            "read": {"path": "/links/${key}", "tier_header": "x-cache"},
            "write": {"method": "PUT", "path": "/links/${key}", "body": "${value}"},
        }
        job = Job(
            run_path=folder,
            directory=folder,
            api={"requests": requests, "sql": {"truth": "select ${key}"}},
            workload={"rate": rate, "probes": {"rate": 0}},
            duration=f"{seconds}s",
            seed=1,
            instances=[{"name": "app", "region": "here", "host": "127.0.0.1", "port": port}],
            primaries=[{"region": "here", "url": ""}],
        )
        with Traffic(job) as traffic:
            start_ns = traffic.start()
            children = psutil.Process().children()
            [generator] = [c for c in children if "cachelab.traffic.generator" in c.cmdline()]
            cpu_s, memory_mb = -sum(generator.cpu_times()[:2]), []
            while traffic.wait(seconds / 10) is None:
                memory_mb.append(generator.memory_info().rss / 1e6)
            cpu_s += sum(generator.cpu_times()[:2])
            wall_s = (time.monotonic_ns() - start_ns) / 1e9
        answered, late_ns = (
            RunFolder(Path(folder))
            .scan(HISTORY)
            .select(
                (pl.col("outcome") == "ok").sum(),
                (pl.col("start_ns") - pl.col("due_ns")).quantile(0.99),
            )
            .collect()
            .row(0)
        )
    return answered / wall_s, answered / cpu_s, late_ns / 1e6, memory_mb


def compare(port: int) -> None:
    peer = [sys.executable, "-c", PEER, f"http://127.0.0.1:{port}", str(SECONDS)]
    peer_per_s, peer_per_cpu_s = orjson.loads(subprocess.check_output(peer))
    print(f"FastHttpUser, flat out: {peer_per_s:,.0f}/s, {peer_per_cpu_s:,.0f} per CPU second")
    held_per_s, misses = 0.0, 0
    for rate in RATES:
        per_s, per_cpu_s, late_ms, _ = offer(port, rate, SECONDS)
        print(
            f"cachelab, offered {rate:,}/s: {per_s:,.0f}/s, {per_cpu_s:,.0f} per CPU second, "
            f"p99 {late_ms:.1f} ms late"
        )
        if late_ms <= ON_TIME_P99_MS and per_s >= 0.97 * rate:
            held_per_s, misses = per_s, 0
        elif (misses := misses + 1) == 2:  # one miss may be another process's doing
            break
    ratio = held_per_s / peer_per_cpu_s
    print(f"Held on time on one core: {held_per_s:,.0f}/s, {ratio:.1f}x the peer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", type=float, metavar="SECONDS")
    soak_s = parser.parse_args().soak
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(listener,))
        server.start()
        try:
            port = listener.getsockname()[1]
            if soak_s:
                print("MB, at each tenth:", [round(mb) for mb in offer(port, 5000, soak_s)[3]])
            else:
                compare(port)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
