"""Node faults, on each kind of node."""

import socket

import pytest
import redis as redis_py
import requests

from cachelab.faults.healing import heal
from cachelab.lab.caches.layout import primaries
from cachelab.lab.nodes import postgres, redis
from cachelab.lab.status import lab_status
from tests.labs import eventually, fault, inject

pytestmark = pytest.mark.servers

GUTTER = "frankfurt-gutter-1"


def states(lab):
    return {node.name: node.state for node in lab_status(lab).nodes}


def hangs_up(lab, node, patience_s=10):
    """A live server waits for a request. Docker accepts for a dead one, and then closes."""
    try:
        with socket.create_connection(lab.state.host_address(node), patience_s) as connection:
            return connection.recv(1) == b""
    except ConnectionError:
        return True
    except TimeoutError:
        return False


@pytest.mark.both_runtimes
@pytest.mark.parametrize("role", ["db-replica", "gutter", "app", "invalidator"])
def test_a_killed_node_is_gone_until_the_heal(lab, role, virginia, key):
    with fault(lab, "kill", role=role, region="virginia") as record:
        [node] = record.nodes
        assert [name for name, state in states(lab).items() if state == "down"] == [node]
        assert hangs_up(lab, node)
    assert set(states(lab).values()) == {"up"}
    assert not hangs_up(lab, node, patience_s=0.05)
    virginia.put(key, "new")
    virginia.cache(key, "new")


@pytest.mark.both_runtimes
def test_a_stock_cluster_client_follows_a_promotion(lab):
    state = lab.state
    entries = [
        state.lab_address(f"{node.name}.client") for node in state.cache_members("frankfurt")
    ]
    nodes = [redis_py.cluster.ClusterNode(*entry) for entry in entries]
    with redis_py.RedisCluster(startup_nodes=nodes, password=state.password) as client:
        client.set("followed", "before")
        port = client.get_node_from_key("followed").port
        [victim] = [
            link.target for link in state.plan.links.values() if state.ports[link.name] == port
        ]
        with fault(lab, "kill", node=victim) as record:
            [promotion] = record.events
            assert f"promoted in place of {victim}" in promotion.text

            def writes():
                try:
                    return client.set("followed", "after")
                except redis_py.RedisError:
                    return False

            eventually(writes)
            heir = promotion.text.split()[0]
            assert redis.command(lab.state, heir, "GET", "followed") == "after"
    assert victim not in primaries(lab.state)


@pytest.mark.both_runtimes
def test_pausing_postgres_freezes_its_backends_too(lab):
    with postgres.connect(lab.state, "frankfurt-db-1") as cursor:
        with socket.fromfd(cursor.connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as wire:
            with fault(lab, "pause", node="frankfurt-db-1"):
                wire.sendall(b"S\0\0\0\x04")  # Sync, which a backend answers at once
                wire.settimeout(0.2)
                with pytest.raises(TimeoutError):
                    wire.recv(64)
            wire.settimeout(30)
            assert wire.recv(64).startswith(b"Z")


def test_a_paused_app_accepts_and_does_not_answer(lab, frankfurt, key):
    url = f"http://{lab.state.host_address('frankfurt-app-1')}/health"
    with fault(lab, "pause", role="app", region="frankfurt"), pytest.raises(requests.ReadTimeout):
        requests.get(url, timeout=0.2, proxies={"no_proxy": "127.0.0.1"})
    assert frankfurt.get(key) == "old"


@pytest.mark.both_runtimes
def test_a_node_stays_as_the_remaining_fault_has_it(lab):
    with fault(lab, "pause", node=GUTTER):
        killed = inject(lab, "kill", node=GUTTER)
        assert states(lab)[GUTTER] == "down"
        heal(lab, [killed])
        assert states(lab)[GUTTER] == "paused"
    assert states(lab)[GUTTER] == "up"


@pytest.mark.both_runtimes
@pytest.mark.parametrize(("data", "kept"), [("warm", "1"), ("empty", None)])
def test_a_restart_keeps_or_drops_a_caches_entries(lab, data, kept):
    before = redis.info(lab.state, GUTTER, "server")["run_id"]
    with fault(lab, "stall-invalidator", region="frankfurt"):  # it flushes a node it cannot place
        redis.command(lab.state, GUTTER, "SET", "kept", 1)
        with fault(lab, "restart", node=GUTTER, data=data):
            eventually(lambda: redis.version(lab.state, GUTTER))
            assert redis.info(lab.state, GUTTER, "server")["run_id"] != before
            assert redis.command(lab.state, GUTTER, "GET", "kept") == kept


def test_a_rolling_restart_takes_each_node_in_turn(lab):
    gutters = ["virginia-gutter-1", GUTTER]
    before = [redis.info(lab.state, node, "server")["run_id"] for node in gutters]
    with fault(lab, "rolling-restart", role="gutter") as record:
        assert [event.text for event in record.events] == [f"{node} back up" for node in gutters]
    assert not {redis.info(lab.state, node, "server")["run_id"] for node in gutters} & set(before)


def test_losing_the_primarys_region_moves_writes_to_the_other(lab, virginia, frankfurt, key):
    lost = lab.state.primary_region
    survivor = frankfurt if lost == "virginia" else virginia
    with fault(lab, "lose-region", region=lost):
        assert {it for node, it in states(lab).items() if node.startswith(lost)} == {"down"}
        assert lab.state.primary_region != lost
        survivor.put(key, "new")
        survivor.cache(key, "new")
    virginia.cache(key, "new")
    frankfurt.cache(key, "new")
