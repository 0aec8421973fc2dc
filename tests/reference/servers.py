"""Real servers and service processes on 127.0.0.1, for one test or benchmark."""

import asyncio
import http.client
import json
import os
import shutil
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg2
import pymemcache
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from cachelab.lab.runtimes.programs import search_path

PASSWORD = "not-for-the-log"
UNPRIVILEGED = "nobody" if os.geteuid() == 0 else None
_given_ports = set()


def free_port():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _given_ports:
            _given_ports.add(port)
            return port


def until(condition, timeout_s=30):
    """Wait for a true result. A server that is not there yet counts as a false one."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            if result := condition():
                return result
        except (OSError, redis.RedisError, psycopg2.OperationalError) as error:
            result = error
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        time.sleep(0.01)


async def soon(condition):
    """`until`, inside an event loop. `run` sets the limit."""
    while not condition():
        await asyncio.sleep(0.002)


def run(scenario):
    asyncio.run(asyncio.wait_for(scenario(), 30))


class Response(NamedTuple):
    status: int
    body: bytes
    tier: str | None


def request(port, method, path, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, body)
        reply = connection.getresponse()
        return Response(reply.status, reply.read(), reply.getheader("x-cache"))


class Servers(ExitStack):
    """Owns a folder, and kills whatever was started in it."""

    def __enter__(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o777)
        return self


class Server:
    def __init__(self, servers):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = servers.folder / str(self.port)
        self.log = servers.folder / f"{self.port}.log"
        self.process = None
        servers.callback(self.kill)

    def launch(self, *command, **options):
        with self.log.open("a") as log:
            self.process = psutil.Popen(
                [*map(str, command)],
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
                env={"PATH": search_path(), **options.pop("env", {})},
                **options,
            )

    def kill(self):
        if self.process and self.process.poll() is None:
            self.process.suspend()
            for process in [*self.process.children(), self.process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()


class Postgres(Server):
    def __init__(self, servers, copy_of=None, standby=False):
        super().__init__(servers)
        self.url = f"postgresql://postgres:{PASSWORD}@{self.address}/postgres?sslmode=disable"
        if copy_of:
            options = ["-d", copy_of.url, "-c", "fast", *(["-R"] if standby else [])]
        else:
            options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale"]
        program = shutil.which("pg_basebackup" if copy_of else "initdb", path=search_path())
        self.launch(program, "-N", "-D", self.folder, *options, user=UNPRIVILEGED)
        assert self.process.wait() == 0, self.log.read_text()
        self.start()

    def start(self):
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "wal_level": "logical",
            "fsync": "off",
            "shared_buffers": "16MB",
            "dynamic_shared_memory_type": "mmap",
            "wal_retrieve_retry_interval": "50ms",
            "shared_preload_libraries": "pg_stat_statements",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        self.launch("postgres", "-D", self.folder, *options, user=UNPRIVILEGED)
        until(lambda: self.sql("select 1"))

    def kill(self):
        super().kill()
        # Killed backends may not have let go of the old shared memory yet.
        (self.folder / "postmaster.pid").unlink(missing_ok=True)

    def sql(self, query, *parameters):
        with closing(psycopg2.connect(self.url)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(query, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def configure(self, name, value):
        self.sql(f"alter system set {name} = %s", value)
        self.sql("select pg_reload_conf()")
        until(lambda: self.sql(f"show {name}") == [(value,)])


class Redis(Server):
    def __init__(self, servers, *options):
        super().__init__(servers)
        self.folder.mkdir()
        self.options = options
        self.client = redis.Redis(
            "127.0.0.1", self.port, password=PASSWORD, protocol=2, retry=Retry(NoBackoff(), 0)
        )
        self.client.response_callbacks.clear()
        servers.callback(self.client.close)
        self.call = self.client.execute_command
        self.start()

    def start(self):
        self.launch(
            "redis-server", "--bind", "127.0.0.1", "--port", self.port, "--dir", self.folder,
            "--requirepass", PASSWORD, "--masterauth", PASSWORD, "--save", "",
            "--repl-diskless-sync-delay", 0, *self.options,
        )  # fmt: skip
        until(lambda: self.call("PING"))


class ClusterNode(Redis):
    def __init__(self, servers, *options):
        self.bus_port = free_port()
        super().__init__(
            servers, "--cluster-enabled", "yes", "--cluster-port", self.bus_port,
            "--cluster-require-full-coverage", "no", "--cluster-allow-replica-migration", "no",
            "--cluster-node-timeout", 2000, *options,
        )  # fmt: skip
        self.id = self.call("CLUSTER", "MYID")

    def meet(self, other):
        self.call("CLUSTER", "MEET", "127.0.0.1", other.port, other.bus_port)

    def knows(self, other):
        return other.id in self.call("CLUSTER", "NODES")

    def serving(self):
        return b"cluster_state:ok" in self.call("CLUSTER", "INFO")


def marked(node, database):
    """Wait until the node's watermark vouches for all that has been written."""
    [(end,)] = database.sql("select pg_current_wal_flush_lsn() - '0/0'")
    marks = lambda: [node.call("GET", key) for key in node.call("KEYS", "watermark:*")]  # noqa: E731
    until(lambda: any(int(mark.split()[-1]) >= end for mark in marks()))


def cluster_of(servers, size):
    """One node has every slot."""
    nodes = [ClusterNode(servers) for _ in range(size)]
    nodes[0].call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    for other in nodes[1:]:
        nodes[0].meet(other)
    until(lambda: all(node.serving() for node in nodes))
    return nodes


class Memcached(Server):
    def __init__(self, servers):
        super().__init__(servers)
        self.client = pymemcache.Client(("127.0.0.1", self.port), default_noreply=False)
        servers.callback(self.client.close)
        self.launch("memcached", "-l", "127.0.0.1", "-p", self.port, "-t", 1, user=UNPRIVILEGED)
        until(self.client.version)


class Toxiproxy(Server):
    def __init__(self, servers):
        super().__init__(servers)
        self.launch("toxiproxy-server", "-host", "127.0.0.1", "-port", self.port)
        until(lambda: request(self.port, "GET", "/version"))

    def link(self, upstream, port=None):
        """Make or move a link, and return its port."""
        port = port or free_port()
        link = {"name": str(port), "listen": f"127.0.0.1:{port}", "upstream": upstream.address}
        self._post("/populate", [link])
        return port

    def delay_replies(self, port, latency_ms):
        toxic = {"type": "latency", "attributes": {"latency": latency_ms}}
        self._post(f"/proxies/{port}/toxics", toxic)

    def _post(self, path, body):
        reply = request(self.port, "POST", path, json.dumps(body))
        assert reply.status < 300, reply


class Service(Server):
    """The app or the invalidator."""

    def __init__(self, servers, module, environment):
        super().__init__(servers)
        self.module = module
        self.environment = {**os.environ, **environment, "PORT": str(self.port)}
        self.start()

    def start(self):
        module = f"cachelab.reference.{self.module}"
        self.launch(sys.executable, "-m", module, env=self.environment)

    def ready(self):
        assert self.process.poll() is None, self.log.read_text()
        return request(self.port, "GET", "/health").status == 200


class Twemproxy(Service):
    def __init__(self, servers, environment):
        super().__init__(servers, "proxy", environment)
        until(self.ready)

    def ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.create_connection(("127.0.0.1", self.port)):
            return True


def variables_for(servers, write_url, read_url, nodes, gutter=(), **settings):
    """The environment for these servers. Starts twemproxy, if the settings call for it."""
    addresses = [[node.address for node in tier] for tier in (nodes, gutter)]
    variables = environment(write_url, read_url, *addresses, **settings)
    layouts = {ClusterNode: "cluster", Redis: "sharded", Memcached: "memcached"}
    variables["CACHE_LAYOUT"] = layouts[type(nodes[0])]
    if settings.get("cache", {}).get("routing") == "proxy":
        variables["PROXY"] = Twemproxy(servers, variables).address
    return variables


def environment(write_url, read_url, nodes, gutter=(), **settings):
    return {
        "HOST": "127.0.0.1",
        "REGION": "eu-west",
        "DATABASE_WRITE_URL": write_url,
        "DATABASE_READ_URL": read_url,
        "CACHE_NODES": ",".join(nodes),
        "GUTTER_NODES": ",".join(gutter),
        "CACHE_PASSWORD": PASSWORD,
        "SETTINGS": json.dumps(settings),
    }
