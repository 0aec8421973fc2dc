import random
from itertools import islice

import pytest

from cachelab.errors import InputError
from cachelab.explore.coverage import Coverage
from cachelab.explore.drawing import Drawer, clashes
from cachelab.explore.moves import KINDS, find_moves, restrict
from cachelab.explore.workloads import draw_workload, extra_kinds
from cachelab.lab.plan import Plan
from cachelab.spec.faults import CATALOGUE
from cachelab.spec.workload import Workload
from tests.explore.worlds import move, moves, schedule
from tests.labs import topology
from tests.own_service.files import SHOP


def drawn(seed, coverage=None, bites=lambda step: True):
    coverage = coverage or Coverage(moves())
    drawer = Drawer(coverage, ["delete"], seed)
    while True:
        yield (one := drawer.draw())
        coverage.record(one, [bites(step) for step in one.steps])


def test_the_default_topology_admits_the_whole_catalogue_but_for_dropped_events():
    assert {it.kind for it in moves()} == set(KINDS) == set(CATALOGUE) - {"drop-events"}
    assert len(set(map(str, moves()))) == len(moves())


def test_an_own_service_gets_only_the_faults_and_requests_that_it_can_take():
    shop = topology(SHOP)
    found = find_moves(shop)
    assert {it.kind for it in found} == {
        *("partition", "flap", "reset", "latency", "bandwidth", "kill", "pause", "restart"),
        *("rolling-restart", "kill-primary", "capacity", "sql", "flush", "shrink-memory"),
    }
    assert [it.target for it in found if it.kind == "sql"] == ["db lock"]
    assert extra_kinds(shop.service) == ["multi_get", "absent_read", "insert"]
    assert {"delete", "aborted_write", "sql_write"} < set(extra_kinds(topology().service))


def test_a_seed_fixes_the_schedules():
    first, again, other = (list(islice(drawn(seed), 3)) for seed in (1, 1, 2))
    assert first == again != other


def test_schedules_soon_cover_every_kind_overlap_and_seldom_repeat_or_clash():
    coverage = Coverage(moves())
    schedules = list(islice(drawn(1, coverage), 41))[:-1]
    assert coverage.kinds == set(KINDS)
    assert len(coverage.bites) > 0.75 * coverage.bites.total()
    assert len(coverage.overlaps) >= len(schedules)
    clashing = [
        any(clashes(one.steps[:n], it.move, it.at_ms) for n, it in enumerate(one.steps))
        for one in schedules
    ]
    assert sum(clashing) <= 2
    assert all(one.end_ms(step) <= one.length_ms for one in schedules for step in one.steps)


def test_a_fault_that_does_not_bite_is_not_covered_and_is_drawn_less():
    coverage = Coverage([it for it in moves() if it.kind in ("drop-slot", "latency")])
    list(islice(drawn(1, coverage, lambda step: step.move.kind != "drop-slot"), 30))
    assert coverage.kinds == {"latency"}
    assert 1 <= coverage.misses.total() <= 6


@pytest.mark.parametrize(
    ("first", "second", "clash"),
    [
        ("kill frankfurt db-replica", "replica-lag frankfurt db-replica", True),
        ("partition frankfurt wan", "latency frankfurt-db-1.replication", True),
        ("cut-replica virginia cache", "reshard virginia cache", True),
        ("redeliver db slots", "kill db-primary", True),
        ("latency frankfurt wan", "bandwidth frankfurt wan", True),
        ("cut-replica virginia cache", "kill-primary virginia cache", False),
        ("stall-invalidator virginia invalidator", "kill-primary db to virginia", False),
        ("partition frankfurt wan", "promote frankfurt db-replica", False),
    ],
)
def test_faults_clash_only_where_one_leaves_the_other_nothing_to_bite(first, second, clash):
    assert clashes(schedule(first).steps, move(second), 500) == clash


def test_workloads_are_valid_and_have_few_keys_and_many():
    rng = random.Random(1)
    workloads = [Workload.model_validate(draw_workload(rng, ["delete"], 2200)) for _ in range(40)]
    assert {it.keys for it in workloads} == {20, 150, 400}
    assert {bool(it.mix.delete) for it in workloads} == {True, False}
    assert any(it.spikes for it in workloads)
    assert not any(it.mix.sql_write for it in workloads)


def test_kinds_and_targets_can_be_restricted():
    def left(**options):
        return {str(it) for it in restrict(moves(), Plan(topology()), **options)}

    assert left(kinds=["kill"], targets=["app"]) == {"kill virginia app", "kill frankfurt app"}
    assert left(kinds=["reset"], targets=["virginia-app*.db-read"]) == {
        "reset virginia-app-1.db-read"
    }
    far = left(skipped=["flap"], targets=["frankfurt"])
    assert {"lose-region frankfurt", "latency frankfurt-app-1.db-read"} < far
    assert not [it for it in far if "virginia" in it or "flap" in it or "db-primary" in it]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": ["partiton"]}, "Did you mean 'partition'"),
        ({"kinds": ["drop-events"]}, "cannot be drawn"),
        ({"targets": ["paris"]}, "nothing matches 'paris'"),
        ({"kinds": ["flush"], "targets": ["app"]}, "leave no fault"),
    ],
)
def test_a_restriction_that_cannot_be_meant_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        restrict(moves(), Plan(topology()), **options)


def test_each_postgres_shard_is_a_target():
    sharded = {str(it): it for it in find_moves(topology("single-region", "database.shards=2"))}
    for name in (
        "kill db-primary",
        "replica-lag virginia db-replica",
        "pause virginia invalidator",
    ):
        assert {it.get("shard") for it in sharded[name].variants} >= {1, 2}
    assert not [name for name in sharded if "db-1-shard2.replication" in name]
