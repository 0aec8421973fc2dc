"""Whole designs that no shipped scenario uses."""

import json

import pytest

from cachelab.reference.database.shards import shard_of
from tests.reference.servers import Memcached, Postgres, Redis, cluster_of, marked, until

pytestmark = pytest.mark.servers
KEYS = [f"k{number}" for number in range(12)]


def seed_all(region, value, tiers=("cache",)):
    for key in KEYS:
        region.put(key, value)
    for key in KEYS:
        until(lambda it=key: region.get(it) in [(200, value.encode(), tier) for tier in tiers])


def test_twemproxy_with_a_truncate_and_a_dead_server(servers, primary, start):
    nodes = [Redis(servers), Redis(servers)]
    region = start(primary.url, nodes=nodes, cache={"routing": "proxy", "gutter_ttl": "5m"})
    seed_all(region, "one")
    assert all(node.call("KEYS", "link:*") for node in nodes)
    primary.sql("truncate links")
    for key in KEYS:
        region.caches(key, None)
    nodes[0].kill()
    for value in ("two", "three"):
        seed_all(region, value, ("cache", "gutter"))
    assert {region.get(key).tier for key in KEYS} == {"cache", "gutter"}


def test_replicas_answer_reads_until_they_die(servers, primary, start):
    leader, replica = cluster_of(servers, 2)
    replica.call("CLUSTER", "REPLICATE", leader.id)
    until(lambda: b"master_link_status:up" in replica.call("INFO", "replication"))
    region = start(primary.url, nodes=[leader], cache={"read_from": "replicas"})
    region.seed("k", "old")
    until(lambda: region.get("k") and b"keyspace_hits:0" not in replica.call("INFO", "stats"))
    region.seed("k", "new")
    replica.kill()
    region.seed("k", "newer")


def test_a_prefix_pool_has_its_keys_and_no_absence_is_kept(servers, primary, start):
    main, pool = Redis(servers), Redis(servers)
    cache = {"pools": {"own": {"prefix": "p-"}}, "keep_not_found": False}
    region = start(primary.url, nodes=[main, pool], cache=cache)
    for value in ("old", "new"):
        for key in ("p-k", "k"):
            region.seed(key, value)
    reply = region.request("GET", "/links?keys=k,p-k,p-absent")
    assert json.loads(reply.body) == {"k": "new", "p-k": "new", "p-absent": None}
    assert [it.call("KEYS", "link:*") for it in (main, pool)] == [[b"link:k"], [b"link:p-k"]]


def test_rehash_with_deletes_to_each_node_survives_a_flap(servers, primary, start):
    nodes = [Redis(servers), Redis(servers)]
    design = {"cache": {"on_failure": "rehash"}, "invalidator": {"delivery": "per-node"}}
    region = start(primary.url, nodes=nodes, **design)
    seed_all(region, "first")
    for away, back in (("a", "b"), ("c", "d")):
        nodes[0].process.suspend()
        seed_all(region, away)
        nodes[0].process.resume()
        marked(nodes[0], primary)
        until(lambda: [*map(region.get, KEYS)] and nodes[0].call("KEYS", "link:*"))
        assert {region.get(key).body for key in KEYS} == {away.encode()}
        seed_all(region, back)


def test_a_full_node_that_evicts_nothing_still_gets_its_deletes(servers, primary, start):
    node = Redis(servers, "--maxmemory-policy", "noeviction")
    region = start(primary.url, nodes=[node], gutter=[])
    region.seed("k", "old")
    node.call("CONFIG", "SET", "maxmemory", 1)
    region.put("k", "new")
    region.caches("k", "new", "database")
    [(end,)] = primary.sql("select pg_current_wal_flush_lsn()")
    caught_up = "select confirmed_flush_lsn >= %s from pg_replication_slots"
    until(lambda: primary.sql(caught_up, end) == [(True,)])


def test_writing_behind_on_memcached(servers, primary, start):
    cache = {"writes": "behind", "invalidation": "app", "write_behind_delay": "50ms"}
    region = start(primary.url, nodes=[Memcached(servers)], gutter=[], cache=cache)
    rows = lambda: dict(primary.sql("select code, length(url) from links"))  # noqa: E731
    region.put("k", "one")
    assert region.get("k") == (200, b"one", "cache")
    region.put("too-large", "x" * 2**20)
    until(lambda: rows() == {"k": 3, "too-large": 2**20})
    region.request("DELETE", "/links/k")
    assert region.get("k") == (404, b"", "cache")
    until(lambda: "k" not in rows())


def test_an_l1_hears_of_changes_to_a_dead_nodes_keys(servers, primary, start):
    node = Redis(servers)
    region = start(primary.url, nodes=[node], gutter=[], cache={"l1": {"entries": 9, "ttl": "1h"}})
    region.seed("k", "old")
    node.kill()
    for value in ("new", "newer"):
        region.seed("k", value)
    primary.sql("truncate links")
    region.caches("k", None)


def test_an_l1_and_a_staleness_bound_heed_every_shard(servers, shared, primary, start):
    shards = [primary, Postgres(servers, copy_of=shared.template)]
    cache = {"l1": {"entries": 100, "ttl": "1h"}, "staleness_bound": "500ms"}
    region = start(",".join(it.url for it in shards), cache=cache)
    for value in ("old", "new"):
        seed_all(region, value)
    key = next(key for key in KEYS if shard_of(key.encode(), 2) == 1)
    region.invalidators[1].process.suspend()
    assert shards[1].sql("update links set url = 'unheard' where code = %s returning 1", key)
    region.caches(key, "unheard", "database")
    region.invalidators[1].process.resume()
    region.caches(key, "unheard")
