"""Random histories, with coarse clocks so that ties abound, against the plain definitions."""

import random
from collections import Counter

import pytest

from cachelab.checks.durability import stuck_reads, wrong_finals
from cachelab.checks.explain import explain_evidence
from cachelab.checks.sessions import session_violations
from cachelab.checks.verdict import judge_evidence
from cachelab.spec.limits import parse_limit
from tests.checks.oracle import judge_key
from tests.checks.runs import imported, operation

SESSION_METRICS = ("read_your_writes_violations", "monotonic_read_violations")


def random_key(dice, key):
    values = [None, "", *map(str, range(dice.choice([1, 3, 12])))]
    horizon, loss = dice.choice([12, 60]), dice.choice([0, 0.2, 0.6])
    rows = []

    def add(op, value, start, **columns):
        end = start + dice.choice([0, 1, 2, 8])
        lost = None
        if op == "write" and dice.random() < loss:
            lost = max(end, dice.choice([horizon // 2, horizon, dice.randrange(horizon)]))
        outcome = dice.choice(["ok", "ok", "ok", "ok", "unknown", "fail"])
        client = dice.choice([None, "a", "a", "b"])
        rows.append(
            operation(
                op, key, value, start, end, lost=lost, outcome=outcome, client=client, **columns
            )
        )

    for _ in range(dice.randrange(8)):
        add("write", dice.choice(values), dice.randrange(horizon))
    seen = [row["value"] for row in rows] * 3 + [None, "never written"]
    for _ in range(dice.randrange(10)):
        source = dice.choice(["load", "load", "probe", "sweep"])
        add("read", dice.choice(seen), dice.randrange(horizon + 5), source=source)
    for later in range(dice.randrange(3)):
        add("final", dice.choice(seen), horizon + 10 * later)
    return rows


def random_history(seed, keys):
    dice = random.Random(seed)
    by_key = {f"k{number}": random_key(dice, f"k{number}") for number in range(keys)}
    rows = [row for rows in by_key.values() for row in rows]
    dice.shuffle(rows)
    return by_key, rows


@pytest.mark.parametrize("seed", range(3))
def test_every_read_and_key_is_judged_as_defined(seed):
    by_key, rows = random_history(seed, 1_200)
    expected = {key: judge_key(own) for key, own in by_key.items()}
    evidence = imported(rows)

    found = Counter(
        (
            r["key"],
            r["op"],
            r["start_ns"],
            r["end_ns"],
            None if r["last_source"] is None else r["staleness_ns"],
        )
        for r in evidence.reads.to_dicts() + evidence.finals.to_dicts()
    )
    wanted = Counter((key, *read) for key, own in expected.items() for read in own["staleness"])
    assert found == wanted
    for metric, offenders in session_violations(evidence).items():
        assert Counter(offenders.select("key", "start_ns").rows()) == Counter(
            (key, read["start_ns"]) for key, own in expected.items() for read in own[metric]
        )
    for metric, offenders in (("stuck_keys", stuck_reads), ("wrong_finals", wrong_finals)):
        assert set(offenders(evidence)["key"]) == {k for k, own in expected.items() if own[metric]}

    staleness = [stale for _, op, _, _, stale in wanted.elements() if op == "read"]
    totals = {
        "reads": len(staleness),
        "stale_reads": sum(map(bool, staleness)),
        "phantom_reads": staleness.count(None),
        "staleness_max_ms": max(filter(None, staleness)) / 1e6,
        **{name: sum(len(own[name]) for own in expected.values()) for name in SESSION_METRICS},
        **{
            name: sum(own[name] for own in expected.values())
            for name in ("stuck_keys", "wrong_finals", "lost_writes")
        },
    }
    assert min(totals.values()) > 20, "the histories must exercise every metric"
    metrics = judge_evidence(evidence, "random").metrics
    assert {name: metrics[name] for name in totals} == totals


def test_every_kind_of_breach_in_a_random_history_can_be_explained():
    evidence = imported(random_history(9, 200)[1])
    metrics = ("stale_reads", "lost_writes", *SESSION_METRICS)
    report = judge_evidence(evidence, "random", [parse_limit(f"{name}=0") for name in metrics])
    explanations = explain_evidence(evidence, report, most=28)
    assert {one.metric for one in explanations} == {
        *metrics,
        "phantom_reads",
        "stuck_keys",
        "wrong_finals",
    }
    assert {one.cause for one in explanations} == {None, "unknown", "lost write"}
    assert all(one.steps and one.key for one in explanations)
