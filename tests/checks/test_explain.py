"""Each cause, from the traces that it leaves. The write is acknowledged at 1,000 ms."""

import pytest

from cachelab.checks.evidence import Evidence
from cachelab.checks.explain import explain_evidence
from cachelab.checks.verdict import judge
from cachelab.spec.limits import parse_limit
from tests.checks.runs import fault, ns, quiet_load, read, samples, save_run, write

WRITES = [write("k", "old", -100, source="setup"), write("k", "new", 990, 1_000)]


def west_read(value, start, end=None, tier="cache", **columns):
    return read("k", value, start, end, region="west", tier=tier, **columns)


def event(kind, time, node="west-cache-1", key="k"):
    return {"time_ns": ns(time), "node": node, "region": "west", "event": kind, "key": key}


def roles(promoted_at):
    return [
        {"time_ns": ns(at), "node": node, "region": "west", "incarnation": 1, "primary": primary}
        for at in range(0, 3_000, 100)
        for node, primary in (("west-cache-1", True), ("west-cache-2", at >= promoted_at))
        if node == "west-cache-2" or at < promoted_at
    ]


CACHED = event("set", 0)
REFILL = [CACHED, event("del", 1_050), event("set", 1_200)]
CASES = {
    "replica has not replayed it": ("replica lag", 2_500, [], [CACHED, event("del", 2_510)]),
    "replica took most of the time": ("replica lag", 1_900, [], []),
    "delete came late": ("invalidator lag", 1_040, [], [CACHED, event("del", 2_100)]),
    "slow fill": ("stale refill", 1_040, [west_read("old", 980, 1_201, "database")], REFILL),
    "delete found nothing, then a slow fill": (
        "stale refill",
        1_040,
        [west_read("old", 980, 1_201, "database"), write("other", "x", 1_300)],
        [event("set", 1_200), event("del", 1_350, key="other")],
    ),
    "cache is empty": ("in-process copy", 1_040, [], [CACHED, event("del", 1_050)]),
    "cache is fresh": ("in-process copy", 1_040, [west_read("new", 1_500)], REFILL),
    "later deletes came, and the next write's": (
        "lost delete",
        1_040,
        [write("other", "x", 1_300), write("k", "newer", 2_200)],
        [CACHED, event("del", 1_350, key="other"), event("del", 2_250)],
    ),
    "promoted node missed it": (
        "lost delete",
        1_040,
        [],
        [CACHED, event("set", 1, "west-cache-2"), event("del", 1_050)],
    ),
    "no cache events": ("unknown", 1_040, [], []),
    "no delete, and no sign of later ones": ("unknown", 1_040, [], [CACHED]),
    "a set that may be a lease": ("unknown", 1_040, [], REFILL),
}


@pytest.mark.parametrize("case", CASES)
def test_the_cause_is_named_only_where_the_evidence_shows_it(tmp_path, case):
    cause, replayed_at, rows, events = CASES[case]
    run = save_run(
        tmp_path,
        [*WRITES, west_read("old", 2_000), *rows],
        commits=[{"time_ns": ns(1_001), "key": "k", "value": "new", "lsn": 700}],
        database_samples=samples(
            lambda _: 0,
            range(0, 3_000, 50),
            "west-db",
            lsn=lambda at: 700 + 48 * (at >= replayed_at),
        ),
        cache_events=events,
        cache_samples=roles(1_400 if "promoted" in case else 9_000),
    )
    [explanation] = explain_evidence(Evidence.of_run(run), judge(run))
    assert (explanation.cause, explanation.key, explanation.region) == (cause, "k", "west")


def test_a_timeline_runs_from_the_write_to_the_fresh_read(tmp_path):
    reads = [
        west_read("old", 1_100),
        west_read("old", 2_000),
        west_read("new", 2_200, tier="database"),
    ]
    run = save_run(
        tmp_path,
        WRITES + reads,
        commits=[{"time_ns": ns(1_001), "key": "k", "value": "new", "lsn": 700}],
        database_samples=samples(lambda _: 0, [1_020, 1_070], "west-db", lsn=lambda at: at - 350),
        cache_events=[CACHED, event("del", 2_100)],
        faults=[fault(100, 200), fault(900, 2_050)],
    )
    [explanation] = explain_evidence(
        Evidence.of_run(run),
        judge(run, [parse_limit("staleness_max_ms=5"), parse_limit("stale_reads=0")]),
    )
    assert explanation.title == "staleness_max_ms: key 'k' in west, stale by 1,000.0 ms"
    assert [((step.time_ns - ns(0)) / 1e6, step.text) for step in explanation.steps] == [
        (-99, "write of 'old' acknowledged"),
        (900, "fault: cut the link"),
        (1_000, "write of 'new' acknowledged"),
        (1_020, "west-db does not have the write yet"),
        (1_070, "west-db has the write by now"),
        (1_100, "read at west-app-1 returns 'old' from the cache (the first of 2 such reads)"),
        (2_000, "read at west-app-1 returns 'old' from the cache"),
        (2_050, "healed: cut"),
        (2_100, "invalidated on west-cache-1"),
        (
            2_200,
            "read at west-app-1 returns 'new' from the database (the next read of another value)",
        ),
    ]


def test_load_breaches_list_the_top_statements_and_errors(tmp_path):
    errors = [read("k", None, at, outcome="unknown", error="timeout") for at in (2_000, 2_500)]
    run = save_run(
        tmp_path,
        [*quiet_load(), *errors, read("k", None, 100, outcome="fail", error="refused")],
        database_samples=samples(lambda at: at + 100),
        statements=[
            {"node": node, "region": "east", "query": query, "calls": calls}
            for node, query, calls in (("a", "rare", 5), ("a", "hot", 4), ("b", "hot", 4))
        ],
    )
    limits = [parse_limit("db_reads_peak_per_s=300"), parse_limit("error_rate=0")]
    load, failures = explain_evidence(Evidence.of_run(run), judge(run, limits))
    assert (load.title, load.cause) == ("db_reads_peak_per_s: 1,000, above 300", None)
    assert load.statements == [("hot", 8), ("rare", 5)]
    assert [step.text for step in failures.steps] == [
        "1 x refused (over 0.00 s)",
        "2 x timeout (over 0.50 s)",
    ]
