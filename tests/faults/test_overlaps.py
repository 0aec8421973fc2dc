"""A fault that needs a server which another fault is starting, restarting or taking away."""

import pytest

from cachelab.errors import LabError
from cachelab.faults import catalogue
from cachelab.faults.healing import heal
from cachelab.faults.strike import Strike
from cachelab.lab.caches.layout import primaries
from cachelab.lab.nodes import postgres, redis
from cachelab.lab.reconcile import reconcile
from cachelab.lab.waiting import in_parallel
from cachelab.spec import faults
from tests.labs import eventually, fault, inject

pytestmark = pytest.mark.servers

GUTTER = "frankfurt-gutter-1"


def start_slowly(lab, node, monkeypatch):
    """As just after a heal or a restart: the node has been started, and does not listen yet."""
    launch = lab.launch

    def late(state, name):
        found = launch(state, name)
        return found._replace(command=["sh", "-c", 'sleep 0.3; exec "$@"', "sh", *found.command])

    with monkeypatch.context() as patch, lab.store.locked():
        patch.setattr(lab, "launch", late)
        with lab.store.change() as state:
            state.to_restart.add(node)
            state.keep_entries.add(node)
        reconcile(lab)


def test_a_flush_waits_for_a_cache_that_is_starting(lab, monkeypatch):
    with fault(lab, "stall-invalidator", region="frankfurt"):  # it flushes a restarted node
        redis.command(lab.state, GUTTER, "SET", "saved", 1)
        redis.command(lab.state, GUTTER, "SAVE")
        start_slowly(lab, GUTTER, monkeypatch)
        with fault(lab, "flush", node=GUTTER):
            assert redis.entries(lab.state, GUTTER) == 0


@pytest.mark.parametrize(
    "options", [{"do": "sql", "sql": "select"}, {"do": "capacity", "query_time": "5ms"}], ids=str
)
def test_a_fault_waits_for_a_postgres_primary_that_is_starting(lab, key, monkeypatch, options):
    start_slowly(lab, lab.state.shard(1).primary, monkeypatch)
    with fault(lab, **options) as record:
        assert record.confirmed_ns


def test_a_key_expires_though_a_primary_goes_as_the_fault_begins(lab, virginia, key, monkeypatch):
    begin = Strike.begin
    [doomed, *_] = primaries(lab.state, "frankfurt")

    def begin_after_a_kill(strike, *arguments, **options):
        monkeypatch.undo()
        inject(lab, "kill", node=doomed)
        begin(strike, *arguments, **options)

    monkeypatch.setattr(Strike, "begin", begin_after_a_kill)
    inject(lab, "expire-key", key=f"link:{key}")
    eventually(lambda: virginia.tier(key) == "database")


def test_a_restart_in_its_window_stops_a_redelivery_before_it_drops_a_slot(lab, key):
    primary = lab.state.shard(1).primary
    copies = "select from pg_replication_slots where temporary and confirmed_flush_lsn is not null"
    strike = Strike(lab, "redeliver")

    def restart():
        try:
            eventually(lambda: postgres.ask(lab.state, primary, copies))
            heal(lab, [inject(lab, "restart", node=primary)])
        finally:
            strike.ending.set()

    def redeliver():
        with pytest.raises(LabError, match="went down before its slots could be rewound"):
            catalogue.inject(strike, faults.Redeliver(window="60s"))

    in_parallel(lambda step: step(), [restart, redeliver])
    assert strike.id not in lab.state.faults
