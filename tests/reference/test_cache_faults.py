from itertools import count

import pytest

from cachelab.reference.cache.slots import key_slot
from tests.reference.servers import Redis, cluster_of, marked, until

pytestmark = pytest.mark.servers


def slot_of(key):
    return key_slot(f"link:{key}".encode())


def key_in(slots):
    return next(key for key in map(str, count()) if slot_of(key) in slots)


def flushes(region):
    return region.invalidator.log.read_text().count("flushed")


def begin_migration(source, target, slot):
    target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
    source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
    if keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, 100):
        password = source.client.connection_pool.connection_kwargs["password"]
        source.call(
            "MIGRATE", "127.0.0.1", target.port, "", 0, 9000, "AUTH", password, "KEYS", *keys
        )


def end_migration(source, target, slot):
    for node in (target, source):
        node.call("CLUSTER", "SETSLOT", slot, "NODE", target.id)


def test_a_promoted_replica_gets_the_deletes_that_it_missed(servers, primary, start):
    leader, replica = cluster_of(servers, 2)
    replica.call("CLUSTER", "REPLICATE", leader.id)
    until(lambda: b"master_link_status:up" in replica.call("INFO", "replication"))
    region = start(primary.url, nodes=[leader])
    region.seed("k", "old")
    region.seed("bystander", "warm")
    marked(leader, primary)
    region.get("last")
    replica.call("READONLY")
    until(lambda: replica.call("GET", "link:last"))

    replica.call("CONFIG", "SET", "masterauth", "wrong")
    replica.call("CLIENT", "KILL", "TYPE", "master")
    region.seed("k", "new")
    marked(leader, primary)
    leader.kill()
    assert replica.call("GET", "link:k") == b"vold"
    before = flushes(region)
    replica.call("CLUSTER", "FAILOVER", "TAKEOVER")
    region.caches("k", "new")
    assert region.get("bystander") == (200, b"warm", "cache")
    assert flushes(region) == before


@pytest.mark.parametrize("watermark", ["kept", "missing"])
def test_a_node_restarted_from_an_old_dump_is_repaired(servers, primary, start, watermark):
    node = Redis(servers)
    region = start(primary.url, gutter=[node])
    node.call("MSET", "link:k", "vold", "link:bystander", "vwarm")
    dump = [("SAVE",)] if watermark == "kept" else [("DEL", "watermark:eu-west-1:0"), ("SAVE",)]
    region.invalidator.process.suspend()
    for command in dump:
        node.call(*command)
    region.invalidator.process.resume()
    region.put("k", "new")
    marked(node, primary)
    node.kill()
    node.start()
    until(lambda: not node.call("EXISTS", "link:k"))
    assert node.call("EXISTS", "link:bystander") == (watermark == "kept")


def test_data_replaced_under_an_open_connection_is_noticed(servers, primary, start):
    node, other = Redis(servers), Redis(servers)
    region = start(primary.url, gutter=[node])
    other.call("SET", "link:k", "vstale")
    region.invalidator.process.suspend()
    node.call("REPLICAOF", "127.0.0.1", other.port)
    until(lambda: node.call("EXISTS", "link:k"))
    node.call("REPLICAOF", "NO", "ONE")
    region.invalidator.process.resume()
    until(lambda: not node.call("EXISTS", "link:k"))


@pytest.mark.parametrize(("on_failure", "tier"), [("gutter", "gutter"), ("database", "database")])
def test_a_stalled_node_holds_up_nobody(shared, primary, start, on_failure, tier):
    region = start(primary.url, cache={"on_failure": on_failure, "gutter_ttl": "5m"})
    stalled, healthy = key_in(range(8192)), key_in(range(8192, 16384))
    for key in (stalled, healthy):
        region.seed(key, "old")
    shared.shards[0].process.suspend()
    try:
        region.caches(stalled, "old", tier)
        assert region.request("GET", f"/links?keys={stalled},{healthy}").tier == tier
        for key in (stalled, healthy):
            region.put(key, "new")
        [(end,)] = primary.sql("select pg_current_wal_flush_lsn()")
        region.caches(healthy, "new")
        region.caches(stalled, "new", tier)
        assert not region.app.ready()
        behind = "select confirmed_flush_lsn < %s from pg_replication_slots"
        assert primary.sql(behind, end) == [(True,)]
    finally:
        shared.shards[0].process.resume()
    region.caches(stalled, "new")
    until(lambda: primary.sql(behind, end) == [(False,)])


def test_live_resharding(servers, primary, start):
    source, target = cluster_of(servers, 2)
    region = start(primary.url, nodes=[source])
    for key in ("{a}changed", "{a}warm"):
        region.seed(key, "old")
    before = flushes(region)

    begin_migration(source, target, slot_of("{a}"))
    assert region.get("{a}warm") == (200, b"old", "cache")
    region.seed("{a}changed", "asked")
    target.call("ASKING")
    target.call("SET", "link:{a}changed", "vold")  # as if that delete had been lost
    end_migration(source, target, slot_of("{a}"))
    region.caches("{a}changed", "asked")
    region.seed("{a}changed", "moved")

    watermark_slot = key_slot(b"watermark:eu-west-1:0")
    begin_migration(source, target, watermark_slot)
    region.seed("other", "one")
    end_migration(source, target, watermark_slot)
    region.seed("other", "two")
    assert flushes(region) == before

    # A key moves to a node that has been flushed, from one that has not.
    begin_migration(source, target, slot_of("{b}"))
    primary.sql("truncate links")
    until(lambda: flushes(region) == before + 3)  # with the gutter
    target.call("ASKING")
    target.call("SET", "link:{b}escaped", "vold")
    end_migration(source, target, slot_of("{b}"))
    region.caches("{b}escaped", None)

    for slot in (slot_of("{a}"), slot_of("{b}"), watermark_slot):
        begin_migration(target, source, slot)
        end_migration(target, source, slot)
    target.kill()
    region.seed("{a}changed", "home")
    until(region.app.ready)
