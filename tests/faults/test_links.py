"""Link faults, observed with ordinary clients."""

import socket
import threading
import time

import psycopg2
import pytest

from cachelab.faults import catalogue, link_probe
from cachelab.faults.healing import heal
from cachelab.faults.strike import Strike
from cachelab.lab.nodes import postgres, redis
from cachelab.lab.nodes.toxiproxy import Toxiproxy
from cachelab.spec import faults
from tests.labs import eventually, fault, inject

pytestmark = pytest.mark.servers

LOCAL = "frankfurt-app-1.db-read"
GUTTER = "virginia-app-1.gutter-1"


def wan_link(lab):
    """From the region that does not have the primary, whichever that is by now."""
    far = next(it for it in lab.state.topology.regions if it != lab.state.primary_region)
    return f"{far}-app-1.db-write"


def round_trip_s(lab, link, timeout_s=10):
    return link_probe.round_trip_s(lab.state, lab.state.plan.links[link], timeout_s)


def latencies_ms(lab, link):
    toxics = Toxiproxy(lab.state).proxies()[link].toxics.values()
    return sorted(toxic.attributes["latency"] for toxic in toxics)


def open_redis(lab, link):
    connection = socket.create_connection(lab.state.host_address(link), 10)
    connection.sendall(f"AUTH {lab.state.password}\r\n".encode())
    assert connection.recv(64) == b"+OK\r\n"
    return connection


def is_silent(connection):
    connection.settimeout(0.2)
    try:
        connection.recv(1, socket.MSG_PEEK)
    except TimeoutError:
        return True
    finally:
        connection.settimeout(10)
    return False


@pytest.mark.both_runtimes
def test_a_partition_keeps_a_change_from_the_other_region(lab, virginia, frankfurt, key):
    near, far = (virginia, frankfurt)[:: 1 if lab.state.primary_region == "virginia" else -1]
    with fault(lab, "partition"):
        near.put(key, "new")
        near.cache(key, "new")
        assert round_trip_s(lab, wan_link(lab), 0.3) is None
        assert round_trip_s(lab, LOCAL) is not None
        assert far.get(key) == "old"
    far.cache(key, "new")
    assert latencies_ms(lab, wan_link(lab)) == [40, 40]


def test_a_stall_delivers_everything_after_the_heal(lab):
    with open_redis(lab, GUTTER) as connection:
        with fault(lab, "partition", link=GUTTER):
            connection.sendall(b"ECHO held\r\n")
            assert is_silent(connection)
        assert connection.recv(64) == b"$4\r\nheld\r\n"


def test_dropped_bytes_never_arrive(lab):
    with open_redis(lab, GUTTER) as connection:
        with fault(lab, "partition", link=GUTTER, mode="drop"):
            connection.sendall(b"SET dropped 1\r\n")
            assert is_silent(connection)
        assert connection.recv(64) == b""
    assert redis.command(lab.state, "virginia-gutter-1", "GET", "dropped") is None
    assert round_trip_s(lab, GUTTER) is not None


def test_a_refusing_link_closes_its_port(lab):
    with fault(lab, "partition", link=GUTTER, mode="refuse"), pytest.raises(ConnectionRefusedError):
        socket.create_connection(lab.state.host_address(GUTTER), 10)
    assert round_trip_s(lab, GUTTER) is not None


@pytest.mark.parametrize(("direction", "arrives"), [("out", False), ("in", True)])
def test_a_one_way_partition_lets_the_other_way_through(lab, direction, arrives):
    def has_arrived():
        return redis.command(lab.state, "virginia-gutter-1", "EXISTS", direction) == 1

    with open_redis(lab, GUTTER) as connection:
        with fault(lab, "partition", link=GUTTER, direction=direction):
            connection.sendall(f"SET {direction} 1\r\n".encode())
            assert is_silent(connection)
            assert eventually(has_arrived) if arrives else not has_arrived()
        assert connection.recv(64) == b"+OK\r\n"


def test_isolating_a_cluster_primary_pauses_it_and_its_replica_takes_over(lab):
    with fault(lab, "partition", role="cache-primary") as record:
        assert "also paused" in record.description
        assert lab.runtime.alive()[record.nodes[0]] == "paused"
        assert "promoted" in record.events[0].text
    assert redis.info(lab.state, record.nodes[0], "replication")["role"] == "slave"


@pytest.mark.both_runtimes
def test_latencies_add_to_the_baseline_and_heal_one_by_one(lab):
    link = wan_link(lab)
    first = inject(lab, "latency", add="50ms")
    with fault(lab, "latency", link=link, add="30ms", jitter="10ms"):
        assert round_trip_s(lab, link) >= 2 * (0.040 + 0.050 + 0.020)
        heal(lab, [first])
        assert latencies_ms(lab, link) == [70, 70]
    assert latencies_ms(lab, link) == [40, 40]
    assert round_trip_s(lab, link) >= 0.080


def test_healing_a_latency_does_not_leak_through_a_partition(lab):
    with open_redis(lab, GUTTER) as connection:
        slow = inject(lab, "latency", link=GUTTER, add="20ms")
        with fault(lab, "partition", link=GUTTER):
            connection.sendall(b"SET leaked 1\r\n")
            assert is_silent(connection)
            heal(lab, [slow])
            assert is_silent(connection)
            assert not redis.command(lab.state, "virginia-gutter-1", "EXISTS", "leaked")


def test_a_bandwidth_cap_slows_a_large_reply(lab):
    with postgres.connect(lab.state, LOCAL) as cursor:
        with fault(lab, "bandwidth", link=LOCAL, per_second="100KB"):
            started_s = time.monotonic()
            cursor.execute("select repeat('x', 30000)")
            assert time.monotonic() - started_s >= 0.27
        assert not Toxiproxy(lab.state).proxies()[LOCAL].toxics


def test_a_reset_breaks_open_connections(lab):
    with postgres.connect(lab.state, LOCAL) as cursor, fault(lab, "reset", link=LOCAL):
        with pytest.raises(psycopg2.OperationalError):
            cursor.execute("select 1")
    with postgres.connect(lab.state, LOCAL) as cursor:
        cursor.execute("select 1")
        assert cursor.fetchall() == [(1,)]


def test_a_flapping_link_goes_down_and_up_until_it_is_healed(lab):
    strike = Strike(lab, "flap")
    flap = faults.Flap(link=GUTTER, mode="refuse", down="200ms", up="200ms")
    flapping = threading.Thread(target=catalogue.inject, args=(strike, flap))
    flapping.start()
    try:
        for _ in range(2):
            eventually(lambda: round_trip_s(lab, GUTTER) is None)
            eventually(lambda: round_trip_s(lab, GUTTER))
    finally:
        strike.ending.set()
        flapping.join()
    heal(lab, [strike.id])
    assert lab.state.faults[strike.id].confirmed_ns
    assert Toxiproxy(lab.state).proxies()[GUTTER].enabled


@pytest.mark.both_runtimes
def test_changing_the_latency_of_a_paused_nodes_full_link_does_not_hang(lab):
    """This is what wedges Toxiproxy's API."""
    slow = inject(lab, "latency", link=GUTTER, add="5ms")
    with open_redis(lab, GUTTER) as connection, fault(lab, "pause", node="virginia-gutter-1"):
        connection.settimeout(0.3)
        with pytest.raises(TimeoutError):
            for _ in range(2000):  # until every buffer on the way is full
                connection.sendall(b"PING\r\n" * 50_000)
        heal(lab, [slow])
        assert latencies_ms(lab, GUTTER) == []
    assert round_trip_s(lab, GUTTER) is not None
    assert latencies_ms(lab, wan_link(lab)) == [40, 40]


def test_a_dead_toxiproxy_is_replaced_and_its_state_laid_again(lab, frankfurt, key):
    restarts = lab.state.toxiproxy_restarts
    with fault(lab, "latency", link=LOCAL, add="10ms"):
        lab.runtime.kill(["toxiproxy"])
        with fault(lab, "latency", link=GUTTER, add="20ms"):
            assert lab.state.toxiproxy_restarts == restarts + 1
            assert latencies_ms(lab, LOCAL) == [10, 10]
            assert latencies_ms(lab, wan_link(lab)) == [40, 40]
    frankfurt.put(key, "new")
    frankfurt.cache(key, "new")
