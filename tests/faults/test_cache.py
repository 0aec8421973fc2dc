"""Cache and invalidator faults, and the reference service coming through them."""

import pytest
from redis.crc import key_slot

from cachelab.faults.healing import heal
from cachelab.lab import database
from cachelab.lab.caches import cluster
from cachelab.lab.caches.layout import primaries
from cachelab.lab.nodes import postgres, redis
from cachelab.lab.waiting import in_parallel
from tests.labs import eventually, fault, inject

pytestmark = pytest.mark.servers


def slots_by_node(lab, region="frankfurt"):
    return {
        node: {slot for owned in cluster.view(lab.state, node)[0].slots for slot in owned}
        for node in primaries(lab.state, region)
    }


def owner(lab, key):
    slot = key_slot(f"link:{key}".encode())
    return next(node for node, slots in slots_by_node(lab).items() if slot in slots)


def keys_in(lab, node, slot):
    return redis.command(lab.state, node, "CLUSTER", "COUNTKEYSINSLOT", slot)


def replica_of(lab, primary):
    shard = lab.state.plan.nodes[primary].shard
    members = lab.state.cache_members("frankfurt")
    return next(node.name for node in members if node.shard == shard and node.name != primary)


def test_a_flush_empties_one_region(lab, virginia, frankfurt, key):
    with fault(lab, "flush", region="frankfurt"):
        assert (frankfurt.tier(key), virginia.tier(key)) == ("database", "cache")
    frankfurt.cache(key, "old")


def test_an_expired_key_misses_once(lab, frankfurt, key):
    with fault(lab, "expire-key", key=f"link:{key}"):
        eventually(lambda: frankfurt.tier(key) == "database")
    frankfurt.cache(key, "old")


def test_shrunk_memory_evicts(lab, key):
    node = owner(lab, key)
    with redis.connect(lab.state, node) as client:
        client.mset({f"{{link:{key}}}{number}": "x" * 2000 for number in range(2000)})
        with fault(lab, "shrink-memory", node=node, keep=0.25):
            eventually(lambda: client.dbsize() < 1000)
        assert client.config_get("maxmemory") == {"maxmemory": str(256 * 2**20)}


def test_a_delete_that_a_promoted_replica_missed_is_made_again(lab, frankfurt, key):
    primary = owner(lab, key)
    replica = replica_of(lab, primary)

    def on_replica():
        with redis.connect(lab.state, replica) as client:
            return client.pipeline(False).readonly().get(f"link:{key}").execute()[1] or ""

    eventually(lambda: on_replica().endswith("old"))
    with fault(lab, "cut-replica", node=replica):
        frankfurt.put(key, "new")
        frankfurt.cache(key, "new")
        assert on_replica().endswith("old")
        with fault(lab, "kill", node=primary):
            assert owner(lab, key) == replica
            frankfurt.cache(key, "new")


@pytest.mark.parametrize(
    ("do", "shares"),
    [
        ("add-node", [4096] * 4),
        ("remove-node", [8192] * 2),
        ("reshard", [5461] * 3),
    ],
)
def test_slots_move_with_their_keys_and_come_back(lab, frankfurt, key, do, shares):
    before = slots_by_node(lab)
    markers = [f"{key}-{number}" for number in range(30)]
    stall = inject(lab, "stall-invalidator", region="frankfurt")  # it flushes a new node
    for marker in markers:
        slot = key_slot(f"link:{marker}".encode())
        [node] = [node for node, slots in before.items() if slot in slots]
        redis.command(lab.state, node, "SET", f"link:{marker}", 1)
    with fault(lab, do, region="frankfurt"):
        during = slots_by_node(lab)
        assert during != before
        assert [len(slots) for slots in during.values()] == pytest.approx(shares, abs=2)
        for marker in markers:
            assert redis.command(lab.state, owner(lab, marker), "EXISTS", f"link:{marker}")
        heal(lab, [stall])
        frankfurt.put(key, "new")
        frankfurt.cache(key, "new")
    assert sorted(map(min, slots_by_node(lab).values())) == sorted(map(min, before.values()))
    assert len(cluster.view(lab.state, owner(lab, key))) == 6
    frankfurt.put(key, "newer")
    frankfurt.cache(key, "newer")


def test_a_slot_that_each_side_leaves_to_the_other_is_adopted(lab):
    before = slots_by_node(lab)
    holder, other, _ = before
    slot = next(it for it in before[holder] if not keys_in(lab, holder, it))
    other_id = cluster.view(lab.state, other)[0].id
    redis.command(lab.state, holder, "CLUSTER", "SETSLOT", slot, "NODE", other_id)
    assert cluster.problem(lab.state, "frankfurt")
    cluster.await_agreement(lab.state, "frankfurt")
    assert slots_by_node(lab) == before


def test_slots_wait_to_return_to_a_node_that_another_fault_has(lab):
    removal = inject(lab, "remove-node", region="frankfurt")
    with fault(lab, "partition", link="frankfurt-cache-[36].*", mode="refuse"):
        heal(lab, [removal])
        assert len(slots_by_node(lab)) == 2
    assert len(slots_by_node(lab)) == 3


def test_a_stalled_invalidator_catches_up(lab, virginia, frankfurt, key):
    with fault(lab, "stall-invalidator", region="frankfurt"):
        virginia.put(key, "new")
        virginia.cache(key, "new")
        assert frankfurt.get(key) == "old"
    frankfurt.cache(key, "new")


def test_redelivery_rewinds_the_slots(lab, virginia, frankfurt, key):
    # Held back when the copies are taken, so that this change is among those delivered twice.
    stall = inject(lab, "stall-invalidator")
    virginia.put(key, "new")
    before = database.logical_slots(lab.state, lab.state.shard(1).primary)
    copies = "select from pg_replication_slots where temporary and confirmed_flush_lsn is not null"

    def let_through():
        eventually(lambda: len(postgres.ask(lab.state, lab.state.shard(1).primary, copies)) == 2)
        heal(lab, [stall])
        virginia.cache(key, "new")

    _, rewind = in_parallel(
        lambda step: step(), [let_through, lambda: inject(lab, "redeliver", window="2s")]
    )
    heal(lab, [rewind])
    assert database.logical_slots(lab.state, lab.state.shard(1).primary).keys() == before.keys()
    frankfurt.cache(key, "new")


def test_dropped_events_leave_a_key_stuck(lab, virginia, key):
    with fault(lab, "drop-events"):
        virginia.put(key, "new")
    witness = f"{key}-later"
    virginia.cache(witness, None)
    virginia.put(witness, "seen")
    virginia.cache(witness, "seen")
    assert virginia.get(key) == "old"
