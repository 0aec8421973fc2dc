import pytest

from cachelab.checks.evidence import Evidence
from cachelab.checks.invariants import judge_invariant
from cachelab.checks.windows import quantiles_of, window_readings
from cachelab.spec.limits import parse_limit
from tests.checks.runs import bounds, fault, imported, read, save_run, write


def probe(polls, at=100, key="p", value="new", old=None, lost=None):
    """A write acknowledged `at`, then polls such as (5, "stale"), each taking 1 ms."""
    rows = [read(key, old, at - 10), write(key, value, at - 2, at, lost=lost)]
    for after, result, *where in polls:
        instance = where[0] if where else "east-app-1"
        rows.append(
            read(
                key,
                value if result == "fresh" else old,
                at + after,
                outcome="unknown" if result == "failed" else "ok",
                instance=instance,
                region=instance.split("-")[0],
            )
        )
    return [{**row, "source": "probe"} for row in rows]


def probes(count, stale_ms, region="east"):
    app = f"{region}-app-1"
    polls = [(stale_ms, "stale", app), (stale_ms + 4, "fresh", app)]
    return [row for n in range(count) for row in probe(polls, 100 + 50 * n, f"{region}{n}")]


@pytest.mark.parametrize(
    ("polls", "expected"),
    [
        ([(2, "fresh")], (0, 3)),
        ([(5, "stale"), (10, "stale"), (20, "fresh"), (500, "fresh")], (10, 21)),
        ([(5, "stale"), (10, "failed"), (90, "fresh")], (5, 91)),
        ([(5, "fresh"), (500, "stale"), (510, "fresh")], (500, 511)),
        ([(5, "fresh"), (500, "stale")], (500, None)),
        ([(5, "failed")], (0, None)),
        (
            [(2, "fresh"), (500, "fresh"), (30, "stale", "east-2"), (40, "fresh", "east-2")],
            (30, 41),
        ),
        ([(2, "fresh"), (3, "failed", "east-2")], (0, None)),
    ],
)
def test_a_window_lies_between_the_last_stale_poll_and_the_next_fresh(polls, expected):
    assert bounds(list(window_readings(imported(probe(polls)))), "window_max_ms") == expected


def test_an_instance_that_one_probe_never_polled_leaves_its_window_open():
    rows = probe([(2, "fresh")]) + probe([(2, "fresh"), (2, "fresh", "east-2")], key="q")
    assert bounds(list(window_readings(imported(rows))), "window_max_ms") == (0, None)


def test_a_reused_key_gives_separate_windows():
    rows = probe([(5, "stale"), (9, "fresh")]) + probe(
        [(70, "stale"), (79, "fresh")], at=1_000, value="newer", old="new"
    )
    readings = list(window_readings(imported(rows)))
    assert bounds(readings, "window_p50_ms") == (5, 10)
    assert bounds(readings, "window_max_ms") == (70, 80)


def test_a_lost_write_s_window_ends_with_the_failover():
    rows = probe([(50, "stale"), (250, "stale"), (900, "stale")], lost=400)
    assert bounds(list(window_readings(imported(rows))), "window_max_ms") == (250, 300)


def test_a_window_belongs_to_every_phase_that_it_overlaps(tmp_path):
    rows = probe([(1_500, "stale"), (1_600, "fresh")], at=2_000) + probe([(1, "fresh")], 8_000, "q")
    run = save_run(tmp_path, rows, faults=[fault(3_000, 6_000)])
    readings = list(window_readings(Evidence.of_run(run)))
    seen = [bounds(readings, "window_max_ms", "east", p)[0] for p in ("before", "during", "after")]
    assert seen == [1_500, 1_500, 0]
    assert quantiles_of(Evidence.of_run(run)) == {"east": [0] * 11 + [1_500] * 10}


def test_a_limit_is_broken_by_the_lower_bound_and_held_only_by_the_upper():
    def statuses(rows, *limits):
        readings = list(window_readings(imported(rows)))
        return [judge_invariant(parse_limit(f"window_p99_ms{x}"), readings).status for x in limits]

    both = probes(20, 10) + probes(20, 40, "west")
    assert statuses(both, "=39", "=44", "=45", ":east=15") == [
        "broken",
        "inconclusive",
        "holds",
        "holds",
    ]
    assert statuses(probes(19, 10), "=9", "=100") == ["broken", "inconclusive"]
    unprobed = [*probes(20, 10), read("k", None, 0, region="west")]
    assert statuses(unprobed, "=9", "=100", ":east=100") == ["broken", "inconclusive", "holds"]


def test_regions_that_tie_always_name_the_same_worst_window():
    rows = [write("p", "new", 99, source="probe")]
    for region in ("a", "b", "c", "d", "e"):
        rows += [read("p", None, 120, source="probe", region=region)]
    worst = {next(window_readings(imported(rows))).worst.split()[3] for _ in range(4)}
    assert worst == {"a"}
