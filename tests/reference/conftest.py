from types import SimpleNamespace

import pytest

from cachelab.reference.migrate import migrate
from tests.reference.servers import (
    ClusterNode,
    Postgres,
    Redis,
    Servers,
    Service,
    request,
    until,
    variables_for,
)


@pytest.fixture
def servers():
    with Servers() as servers:
        yield servers


@pytest.fixture(scope="package")
def shared():
    """A migrated database to copy, and a two-shard cluster, which is slow to form."""
    with Servers() as servers:
        shards = [ClusterNode(servers), ClusterNode(servers)]
        shards[0].call("CLUSTER", "ADDSLOTSRANGE", 0, 8191)
        shards[1].call("CLUSTER", "ADDSLOTSRANGE", 8192, 16383)
        shards[0].meet(shards[1])
        template = Postgres(servers)
        migrate(template.url)
        template.sql("create extension pg_stat_statements")
        gutter = Redis(servers)
        until(lambda: all(shard.serving() for shard in shards))
        yield SimpleNamespace(template=template, shards=shards, gutter=gutter)


@pytest.fixture
def redis(shared):
    shared.gutter.call("FLUSHALL")
    return shared.gutter


@pytest.fixture
def primary(servers, shared):
    return Postgres(servers, copy_of=shared.template)


class Region:
    def __init__(self, servers, write_url, read_url, nodes, gutter, **settings):
        """With several shards, their URLs are joined by commas."""
        variables = variables_for(servers, write_url, read_url, nodes, gutter, **settings)
        self.invalidators = []
        for shard, urls in enumerate(zip(write_url.split(","), read_url.split(","), strict=True)):
            own = dict(zip(("DATABASE_WRITE_URL", "DATABASE_READ_URL"), urls, strict=True))
            own["SHARD"] = str(shard + 1)
            self.invalidators.append(Service(servers, "invalidator", variables | own))
        self.invalidator = self.invalidators[0]
        variables["INVALIDATORS"] = ",".join(it.address for it in self.invalidators)
        self.app = Service(servers, "app", variables)
        for service in (self.app, *self.invalidators):
            until(service.ready)

    def request(self, method, path, body=None):
        return request(self.app.port, method, path, body)

    def get(self, key):
        return self.request("GET", f"/links/{key}")

    def put(self, key, value):
        assert self.request("PUT", f"/links/{key}", value).status == 204

    def caches(self, key, value, tier="cache"):
        """Wait until that tier answers with the value. The TTL is far longer than the wait."""
        expected = (404, b"", tier) if value is None else (200, value.encode(), tier)
        until(lambda: self.get(key) == expected)

    def seed(self, key, value):
        """Write a value and cache it, after its own delete has passed."""
        self.get(key)
        self.put(key, value)
        self.caches(key, value)


@pytest.fixture
def start(servers, shared):
    def start(write_url, read_url=None, nodes=shared.shards, gutter=(shared.gutter,), **settings):
        return Region(servers, write_url, read_url or write_url, nodes, gutter, **settings)

    return start
