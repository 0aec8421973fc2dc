import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2
import pytest

from tests.reference.servers import PASSWORD, Postgres, Toxiproxy, free_port, until

pytestmark = pytest.mark.servers


def slots(database):
    return [name for (name,) in database.sql("select slot_name from pg_replication_slots")]


def wait_until_streamed(primary):
    """Until the invalidator has been sent the whole log, and has twice reported back since."""
    [(end,)] = primary.sql("select pg_current_wal_flush_lsn()")
    replied = """select reply_time from pg_stat_replication
                 join pg_replication_slots on pid = active_pid where sent_lsn >= %s"""
    seen = set()
    until(lambda: seen.update(primary.sql(replied, end)) or len(seen) > 2)


def test_a_delete_waits_for_the_standby_even_across_a_restart(servers, primary, start):
    standby = Postgres(servers, copy_of=primary, standby=True)
    region = start(primary.url, standby.url)
    region.seed("k", "old")
    standby.sql("select pg_wal_replay_pause()")
    until(lambda: standby.sql("select pg_get_wal_replay_pause_state()") == [("paused",)])
    region.put("k", "new")
    wait_until_streamed(primary)
    assert region.get("k") == (200, b"old", "cache")
    region.invalidator.kill()
    region.invalidator.start()
    standby.sql("select pg_wal_replay_resume()")
    region.caches("k", "new")


def test_a_delete_waits_for_a_commit_that_is_decoded_but_not_visible(primary, start):
    region = start(primary.url)
    region.seed("k", "old")
    primary.configure("synchronous_standby_names", "absent")
    with ThreadPoolExecutor() as threads:
        waiting = "select 1 from pg_stat_activity where wait_event = 'SyncRep'"
        write = threads.submit(region.put, "k", "new")
        until(lambda: primary.sql(waiting))
        wait_until_streamed(primary)
        during = region.get("k")
        primary.configure("synchronous_standby_names", "")
        write.result()
    assert during == (200, b"old", "cache")
    region.caches("k", "new")


def test_failover_flushes_discarded_writes_once_the_region_has_rejoined(servers, primary, start):
    heir = Postgres(servers, copy_of=primary, standby=True)
    proxy = Toxiproxy(servers)
    write_port, read_port = proxy.link(primary), proxy.link(primary)
    urls = [primary.url.replace(str(primary.port), str(port)) for port in (write_port, read_port)]
    region = start(*urls)
    region.seed("k", "kept")
    until(lambda: heir.sql("select url from links") == [("kept",)])
    heir.sql("alter system set primary_conninfo = ''")
    heir.sql("select pg_reload_conf()")
    heir.sql("select pg_promote(false)")
    until(lambda: heir.sql("select pg_is_in_recovery()") == [(False,)])
    region.seed("k", "discarded")

    proxy.link(heir, write_port)
    until(lambda: heir.sql("select 1 from pg_stat_replication where state = 'streaming'"))
    wait_until_streamed(heir)
    assert not region.invalidator.ready()
    assert region.get("k") == (200, b"discarded", "cache")

    proxy.link(Postgres(servers, copy_of=heir, standby=True), read_port)
    region.caches("k", "kept")
    until(region.app.ready)
    region.seed("k", "later")
    assert len(slots(heir)) == 1


def test_a_region_database_swapped_behind_the_invalidators_back_is_noticed(servers, primary, start):
    standby = Postgres(servers, copy_of=primary, standby=True)
    proxy = Toxiproxy(servers)
    port = proxy.link(standby)
    region = start(primary.url, standby.url.replace(str(standby.port), str(port)))
    region.invalidator.kill()
    standby.sql("select pg_promote()")
    standby.sql("insert into links values ('k', 'discarded')")
    region.caches("k", "discarded")
    proxy.link(primary, port)
    region.invalidator.start()
    region.caches("k", None)


@pytest.mark.parametrize("loss", ["dropped", "invalidated"])
def test_a_lost_slot_flushes(primary, start, loss):
    region = start(primary.url)
    region.seed("k", "old")
    region.invalidator.kill()
    region.put("k", "new")
    [lost] = slots(primary)
    if loss == "dropped":
        until(lambda: primary.sql("select pg_drop_replication_slot(%s)", lost))
    else:
        primary.configure("max_slot_wal_keep_size", "0")
        while primary.sql("select wal_status from pg_replication_slots") != [("lost",)]:
            primary.sql("select pg_switch_wal()")
            primary.sql("checkpoint")
        primary.configure("max_slot_wal_keep_size", "-1")
    region.invalidator.start()
    region.caches("k", "new")
    assert lost not in slots(primary)


def test_a_restart_takes_over_the_slot_and_keeps_the_cache_warm(primary, start):
    region = start(primary.url)
    region.seed("k", "old")
    region.seed("bystander", "warm")
    [(end,)] = primary.sql("select pg_current_wal_flush_lsn()")
    until(
        lambda: primary.sql(
            "select 1 from pg_replication_slots where confirmed_flush_lsn >= %s", end
        )
    )
    hung = region.invalidator.process
    hung.suspend()  # its walsender keeps the slot
    try:
        region.put("k", "new")
        region.invalidator.port = free_port()
        region.invalidator.environment["PORT"] = str(region.invalidator.port)
        region.invalidator.start()
        until(region.invalidator.ready)
    finally:
        hung.kill()
        hung.wait()
    assert region.get("k").body == b"new"
    assert region.get("bystander") == (200, b"warm", "cache")


def test_both_outlive_the_database(primary, start):
    region = start(primary.url)
    region.seed("k", "old")
    primary.kill()
    until(lambda: not region.app.ready() and not region.invalidator.ready())
    assert region.get("k") == (200, b"old", "cache")
    assert region.get("uncached").status == region.request("PUT", "/links/k", "x").status == 503
    region.app.kill()
    region.app.start()
    until(lambda: region.request("GET", "/health").status == 503)
    primary.start()
    until(region.app.ready)
    region.put("k", "new")
    region.caches("k", "new")
    assert PASSWORD not in region.app.log.read_text() + region.invalidator.log.read_text()


def test_a_standby_is_not_read_while_it_replays_its_own_log(servers, primary, start):
    standby = Postgres(servers, copy_of=primary, standby=True)
    region = start(primary.url, standby.url)
    region.put("k", "new")
    until(lambda: standby.sql("select url from links"))
    standby.configure("recovery_min_apply_delay", "1h")  # stretches the moment out
    standby.kill()
    standby.start()
    assert standby.sql("select url from links") == []
    region.app.kill()
    region.app.start()
    until(lambda: "still replaying" in region.app.log.read_text())
    assert region.get("k").status == 503
    standby.configure("recovery_min_apply_delay", "0")
    region.caches("k", "new")


def test_misses_past_the_limit_are_shed_and_a_cut_write_is_unknown(primary, start):
    region = start(primary.url, cache={"miss_limit": 1, "miss_wait": "50ms"})
    blocked = "select pid from pg_locks where not granted"
    with ThreadPoolExecutor() as threads, closing(psycopg2.connect(primary.url)) as locker:
        locker.cursor().execute("lock links")
        write = threads.submit(region.request, "PUT", "/links/k", "x")
        [(writer,)] = until(lambda: primary.sql(blocked))
        primary.sql("select pg_terminate_backend(%s)", writer)
        assert write.result().status == 504
        until(lambda: not primary.sql(blocked))
        first = threads.submit(region.get, "first")
        until(lambda: primary.sql(blocked))
        assert region.get("second").status == 503
        locker.rollback()
        assert first.result().status == 404


def test_the_delay_holds_each_delete(primary, start):
    region = start(primary.url, invalidator={"delay": "300ms"})
    region.caches("k", None)
    before = time.monotonic()
    region.put("k", "new")
    region.caches("k", "new")
    assert time.monotonic() - before >= 0.3
