"""Requests per core: cachelab's generator, recording, beside Locust's FastHttpUser.

Both ask the same server, which answers from memory in a process of its own. The peer runs flat
out. The generator is open-loop, so its figure is the highest rate that it holds on time.
"""

import argparse
import asyncio
import multiprocessing
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import psutil
import uvloop

from benchmarks import peer_load
from benchmarks.holding import Pace, highest_held, pace_of
from benchmarks.measuring import print_ratio
from cachelab.spec.tokens import value_of
from cachelab.traffic.driver import Traffic
from cachelab.traffic.job import Job

SECONDS = 3
TARGET_RATIO = 3
REPLY = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nx-cache: cache\r\ncontent-length: 100\r\n\r\n"
    + value_of("v0-w0-0-100b").encode()
)


class Answering(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.write = cast(asyncio.Transport, transport).write

    def data_received(self, data: bytes) -> None:
        self.write(REPLY * data.count(b" HTTP/1.1\r\n"))


def serve(listener: socket.socket) -> None:
    async def forever() -> None:
        loop = asyncio.get_running_loop()
        await (await loop.create_server(Answering, sock=listener, backlog=4096)).serve_forever()

    uvloop.run(forever())


@contextmanager
def answering_server() -> Iterator[int]:
    """Its port."""
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(listener,))
        server.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.kill()


def offer(port: int, rate: float, seconds: float) -> tuple[Pace, list[float]]:
    """How it went, and the generator's memory in MB at each tenth of the time."""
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
            [forker] = [c for c in children if "cachelab.traffic.generator" in c.cmdline()]
            [generator] = forker.children()
            memory_mb = []
            while (end_ns := traffic.wait(seconds / 10)) is None:
                memory_mb.append(generator.memory_info().rss / 1e6)
        return pace_of(Path(folder), start_ns, end_ns), memory_mb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6, help="of cachelab's, to find its rate")
    runs = parser.parse_args().runs
    with answering_server() as port:
        per_s, theirs = peer_load.flat_out([port], SECONDS)
        print(f"FastHttpUser, flat out: {per_s:,.0f}/s, {theirs:,.0f} per CPU-second", flush=True)
        ours = highest_held(lambda it: offer(port, it, SECONDS)[0], TARGET_RATIO * theirs + 1, runs)
    figures = f"load generator on one core: {ours:,}/s, FastHttpUser {theirs:,.0f}/s"
    print_ratio(figures, ours / theirs, TARGET_RATIO)


if __name__ == "__main__":
    main()
