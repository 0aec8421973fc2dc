"""Postgres faults, and the reference service coming through them."""

import time

import psycopg2
import pytest

from cachelab.errors import LabError
from cachelab.faults.healing import heal
from cachelab.lab import database, health, lifecycle
from cachelab.lab.nodes import postgres
from cachelab.lab.waiting import in_parallel
from tests.labs import Shortener, eventually, fault, inject

pytestmark = pytest.mark.servers


@pytest.fixture(autouse=True)
def primary_at_home(lab):
    if lab.state.shard(1).primary != "virginia-db-1":
        lifecycle.reset(lab, lab.state.topology)
        assert (
            lab.state.shard(1).primary == lab.state.shard(1).readers["virginia"] == "virginia-db-1"
        )


def ask(lab, node, sql, *values, user=postgres.HARNESS_USER):
    with postgres.connect(lab.state, node, "app", user) as cursor:
        cursor.execute(sql, values or None)
        return cursor.fetchall()


def stored(lab, node, key):
    return [url for (url,) in ask(lab, node, "select url from links where code = %s", key)]


def primaries(lab):
    servers = [node.name for node in lab.state.plan.having("db")]
    role = "select pg_is_in_recovery()"
    return [node for node in servers if postgres.ask(lab.state, node, role) == [(False,)]]


@pytest.mark.both_runtimes
def test_a_failover_loses_no_delete_that_the_dead_slot_held(lab, virginia, frankfurt, key):
    old = lab.state.shard(1).primary
    stall = inject(lab, "stall-invalidator")
    virginia.put(key, "new")
    assert health.wait_for_replicas(lab)
    with fault(lab, "kill-primary", tier="db"):
        [new] = primaries(lab)
        assert new.startswith("virginia") and new != old
        assert virginia.get(key) == "old"
        heal(lab, [stall])
        virginia.cache(key, "new")
        frankfurt.cache(key, "new")
        frankfurt.put(key, "newer")
    assert primaries(lab) == [new]
    eventually(lambda: stored(lab, old, key) == ["newer"], "the old primary to follow")


def test_a_value_that_a_failover_discards_leaves_the_cache(lab, virginia, frankfurt, key):
    cut = inject(lab, "partition", link="frankfurt-db-1.replication", mode="drop")
    virginia.put(key, "doomed")
    virginia.cache(key, "doomed")
    with fault(lab, "kill-primary", tier="db", to="frankfurt"):
        heal(lab, [cut])
        assert primaries(lab) == ["frankfurt-db-1"]
        assert stored(lab, "frankfurt-db-1", key) == ["old"]
        virginia.cache(key, "old")
        # The WAN's latency has followed the primary.
        assert lab.state.shard(1).writers["virginia"] == "frankfurt-db-1"
        with postgres.connect(lab.state, "virginia-app-1.db-write") as cursor:
            started_s = time.monotonic()
            cursor.execute("select 1")
            assert time.monotonic() - started_s >= 0.08


def test_an_unfenced_promotion_makes_two_primaries_until_the_heal(lab, virginia, frankfurt, key):
    old = lab.state.shard(1).primary
    with fault(lab, "partition"), fault(lab, "promote"):
        assert set(primaries(lab)) == {old, "frankfurt-db-1"}
        virginia.put(key, "stranded")
        frankfurt.put(key, "survives")
        virginia.cache(key, "stranded")
        frankfurt.cache(key, "survives")
    assert primaries(lab) == ["frankfurt-db-1"]
    virginia.cache(key, "survives")


def test_a_lagging_replica_has_a_change_late(lab, virginia, frankfurt, key):
    with fault(lab, "replica-lag", delay="60s") as record:
        assert record.nodes == ["frankfurt-db-1"]
        virginia.put(key, "new")
        assert not health.wait_for_replicas(lab, timeout_s=0.3)
        assert stored(lab, "frankfurt-db-1", key) == ["old"]
    frankfurt.cache(key, "new")


@pytest.mark.parametrize("data", ["warm", "empty"])
def test_a_faults_setting_outlives_a_restart(lab, data):
    def delay():
        return postgres.ask(lab.state, "virginia-db-2", "show recovery_min_apply_delay")

    with fault(lab, "replica-lag", node="virginia-db-2", delay="100ms"):
        with fault(lab, "restart", node="virginia-db-2", data=data):
            assert eventually(delay) == [("100ms",)]
    assert delay() == [("0",)]


def test_a_commit_that_waits_for_a_slow_standby_is_not_refilled_stale(lab, virginia, key):
    with fault(lab, "slow-standby", delay="400ms"):
        started_s = time.monotonic()
        writer = Shortener(lab, "virginia")
        steps = [lambda: writer.put(key, "new"), lambda: [virginia.get(key) for _ in range(50)]]
        in_parallel(lambda step: step(), steps)
        assert time.monotonic() - started_s >= 0.4
        virginia.cache(key, "new")
    assert ask(lab, lab.state.shard(1).primary, "show synchronous_standby_names") == [("",)]


def test_a_primary_is_never_made_to_wait_for_itself(lab):
    with fault(lab, "slow-standby", node="virginia-db-*", delay="10ms") as record:
        assert record.nodes == ["virginia-db-1", "virginia-db-2"]


def test_a_capacity_cap_queues_queries_on_standbys_too(lab, key):
    def read(_):
        return ask(lab, "frankfurt-db-1", "select from links where code = %s", key, user="app")

    with fault(lab, "capacity", query_time="100ms", concurrency=2):
        assert health.wait_for_replicas(lab)
        started_s = time.monotonic()
        in_parallel(read, range(8))
        assert time.monotonic() - started_s >= 0.4
    policies = "select bool_or(relrowsecurity), (select count(*) from pg_policy) from pg_class"
    assert ask(lab, lab.state.shard(1).primary, policies) == [(False, 0)]


def test_healing_a_capacity_cap_lets_its_queue_through_unslowed(lab, key):
    primary, readers, query_s = lab.state.shard(1).primary, 40, 0.5
    queued = "select from pg_stat_activity where wait_event = 'advisory'"
    cap = inject(lab, "capacity", query_time=f"{query_s}s", concurrency=1)

    def read():
        ask(lab, primary, "select from links where code = %s", key, user="app")

    def heal_when_queued():
        eventually(lambda: len(postgres.ask(lab.state, primary, queued)) > readers * 0.75)
        started_s = time.monotonic()
        heal(lab, [cap])
        return time.monotonic() - started_s

    heal_s, *_ = in_parallel(lambda step: step(), [heal_when_queued, *[read] * readers], 64)
    assert heal_s < readers * query_s / 2  # working the queue off would take longer


def test_a_connection_cap_refuses_the_service(lab, virginia, key):
    primary = lab.state.shard(1).primary
    with fault(lab, "capacity", query_time="1ms", connections=1):
        with pytest.raises(psycopg2.OperationalError, match="too many connections"):
            with postgres.connect(lab.state, primary, "app", "app"):
                stored_twice = ask(lab, primary, "select 1", user="app")
                pytest.fail(f"two connections were let in: {stored_twice}")
    assert ask(lab, primary, "select 1", user="app") == [(1,)]
    virginia.put(key, "new")
    virginia.cache(key, "new")


def test_a_dropped_slot_takes_its_changes_with_it_and_leaves_nothing_stuck(lab, virginia, key):
    with fault(lab, "stall-invalidator"):
        virginia.put(key, "new")
        with fault(lab, "drop-slot"):
            assert database.logical_slots(lab.state, lab.state.shard(1).primary) == {}
        assert virginia.get(key) == "old"
    virginia.cache(key, "new")
    assert len(database.logical_slots(lab.state, lab.state.shard(1).primary)) == 2


def test_sql_that_truncates_is_invalidated(lab, virginia, frankfurt, key):
    with fault(lab, "sql", sql="truncate links"):
        assert stored(lab, lab.state.shard(1).primary, key) == []
    virginia.cache(key, None)
    frankfurt.cache(key, None)


def test_sql_that_fails_changes_nothing_and_says_why(lab, key):
    with pytest.raises(LabError, match='relation "nowhere" does not exist'):
        inject(lab, "sql", sql="delete from links; delete from nowhere")
    assert stored(lab, lab.state.shard(1).primary, key) == ["old"]
