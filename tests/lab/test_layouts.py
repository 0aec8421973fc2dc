"""Each cache layout, through stock clients that know only the service's placeholders."""

import time
from contextlib import closing

import psycopg2
import pymemcache
import pytest
import redis

from cachelab.lab import lifecycle
from cachelab.lab.caches.layout import primaries
from cachelab.lab.nodes import service
from tests.labs import IDLE, eventually, fault, running_lab

pytestmark = pytest.mark.servers

TWO_REGIONS = "regions.frankfurt={databases: 1}"


def placeholders(lab, app="virginia-app-1"):
    return service.variables(lab.state, lab.state.plan.nodes[app], "python")


def addresses(text):
    return [(host, int(port)) for host, port in (it.split(":") for it in text.split(","))]


def succeeds(action):
    try:
        return action()
    except redis.RedisError:
        return False


def ping_s(client):
    client.ping()
    started_s = time.monotonic()
    client.ping()
    return time.monotonic() - started_s


def test_the_first_region_can_read_from_its_standby():
    with running_lab("process", IDLE, "regions.virginia={databases: 2, reads_from: 2}") as lab:
        for use, is_standby in (("write", False), ("read", True)):
            with closing(psycopg2.connect(placeholders(lab)[f"db.{use}.url"])) as connection:
                cursor = connection.cursor()
                cursor.execute("select pg_is_in_recovery()")
                assert cursor.fetchall() == [(is_standby,)]


def test_another_regions_cache_is_across_the_wan():
    with running_lab("process", IDLE, TWO_REGIONS) as lab:
        values = placeholders(lab, "frankfurt-app-1")
        far, near = map(redis.from_url, values["cache.all_urls"].split(","))
        assert values["cache.url"] == values["cache.frankfurt.url"]
        redis.from_url(placeholders(lab)["cache.url"]).set("where", "virginia")
        assert (far.get("where"), near.get("where")) == (b"virginia", None)
        assert ping_s(far) >= 0.08
        with fault(lab, "partition", mode="refuse"):
            assert near.ping()
            assert not succeeds(far.ping)


def test_a_shared_replicated_cache_keeps_its_address_through_a_failover():
    settings = (TWO_REGIONS, "cache={layout: replicated, shared: true}")
    with running_lab("process", IDLE, *settings) as lab:
        client = redis.from_url(placeholders(lab, "frankfurt-app-1")["cache.url"])
        client.set("kept", 1)
        assert client.wait(1, 30_000) == 1
        with fault(lab, "kill-primary"):
            assert primaries(lab.state) == ["virginia-cache-2"]
            assert eventually(lambda: succeeds(lambda: client.incr("kept"))) == 2
            assert ping_s(client) >= 0.08
        assert client.wait(1, 30_000) == 1
        lifecycle.reset(lab, lab.state.topology)
        assert primaries(lab.state) == ["virginia-cache-1"]
        assert eventually(lambda: succeeds(lambda: client.incr("kept"))) == 1


def test_a_sentinel_client_follows_a_failover():
    with running_lab("process", IDLE, "cache={layout: sentinel, node_timeout: 500ms}") as lab:
        values = placeholders(lab)
        login = {"password": values["cache.password"]}
        sentinels = redis.Sentinel(
            addresses(values["cache.sentinels"]), sentinel_kwargs=login, **login
        )
        client = sentinels.master_for(values["cache.name"])
        client.set("kept", 1)
        assert client.wait(1, 30_000) == 1
        with fault(lab, "kill-primary") as record:
            assert record.events[0].text == "virginia-cache-2 promoted in place of virginia-cache-1"
            assert eventually(lambda: succeeds(lambda: client.incr("kept"))) == 2
        assert primaries(lab.state) == ["virginia-cache-2"]
        lifecycle.reset(lab, lab.state.topology)
        assert primaries(lab.state) == ["virginia-cache-1"]


def test_a_memcached_list_is_hashed_over_and_takes_faults(runtime):
    with running_lab(runtime, IDLE, "cache={layout: memcached, primaries: 2}") as lab:
        servers = addresses(placeholders(lab)["cache.nodes"])
        client = pymemcache.HashClient(servers, default_noreply=False)
        values = {f"key{number}": b"1" for number in range(40)}
        assert client.set_many(values) == []
        with fault(lab, "expire-key", key="key0"):
            assert client.get("key0") is None
        with (
            fault(lab, "bandwidth", node="virginia-cache-2"),
            fault(lab, "flush", node="virginia-cache-1"),
        ):
            assert 0 < len(client.get_many(values)) < 39
