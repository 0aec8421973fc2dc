"""The cache tier's metrics, and memcached's slabs."""

import io

import pytest
from rich.console import Console

from cachelab.checks.cache import cache_readings
from cachelab.checks.evidence import Evidence
from cachelab.checks.explain import explain_evidence
from cachelab.checks.verdict import judge
from cachelab.history.manifest import NodeRecord
from cachelab.report.files import write_reports
from cachelab.report.terminal import print_verdict
from cachelab.spec.limits import parse_limit
from cachelab.spec.requests import Request
from cachelab.traffic.call import Call
from cachelab.traffic.mapping import Endpoint
from tests.checks.runs import bounds, fault, imported, ns, quiet_load, read, save_run, write

LOAD = quiet_load(every=500)
NODES = [
    NodeRecord(name="east-cache", role="cache", region="east"),
    NodeRecord(name="east-gutter", role="gutter", region="east"),
]
PEAK = "cache_node_peak_per_s"


def lookups(node, total_by, start=-200, end=10_200, incarnation=1):
    where = {"node": node, "region": "east", "incarnation": incarnation}
    return [
        where | {"time_ns": ns(at), "hits": total_by(at) - at // 100, "misses": at // 100}
        for at in range(start, end, 100)
    ]


def steady(at):
    return 9_000 + at // 10


def measure(tmp_path, rows, **parts):
    run = save_run(tmp_path, LOAD, cache_samples=rows, nodes=NODES, **parts)
    return list(cache_readings(Evidence.of_run(run)))


def test_cache_latency_is_from_send_to_reply_of_single_reads_that_the_cache_served():
    rows = [read("k", None, 500, 500 + ms, due=0, tier="cache") for ms in range(1, 201)]
    for slow in (
        {"tier": "database"},
        {"tier": "gutter"},
        {"tier": None},
        {"tier": "cache", "request": 1},
        {"tier": "cache", "source": "probe"},
        {"tier": "cache", "outcome": "unknown"},
    ):
        rows += [read("k", None, 0, 900, **slow)] * 9
    rows += [write("k", "v", 0, 900, tier="cache"), read("k", None, 0, region="west")]
    readings = list(cache_readings(imported(rows)))
    assert bounds(readings, "cache_read_p99_ms") == (198, 198)
    assert bounds(readings, "cache_read_p99_ms", "west") == (None, None)
    assert bounds(readings, PEAK) == bounds(readings, "gutter_hit_rate", "west") == (None, None)


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([{"tier": "gutter-miss"}] * 2, (0.75, 0.75)),
        ([{"tier": "gutter-miss", "outcome": "fail"}] * 2, (0.75, 0.75)),
        ([{"tier": "gutter-miss"}, {"outcome": "unknown"}] * 2, (0.6, 0.75)),
        ([], (0.5, 1)),
    ],
    ids=["misses", "shed after a miss", "failed with no tier", "never says gutter-miss"],
)
def test_the_gutters_hit_rate_allows_for_reads_that_may_have_tried_it(others, expected):
    kinds = [{"tier": tier} for tier in ("cache", "gutter", "database")] * 6 + others
    readings = list(cache_readings(imported([read("k", None, 0, **kind) for kind in kinds])))
    assert bounds(readings, "gutter_hit_rate") == expected


def test_the_header_can_say_gutter_miss():
    endpoint = Endpoint("read", Request(path="/${key}", tier_header="X-Cache"), "app", False)
    call = Call("read", "k", "load", None, None, 0)
    call.status = 503
    endpoint.interpret(call, {b"x-cache": b"Gutter-Miss"})
    assert call.tier == "gutter-miss"


def test_a_gutter_miss_is_a_miss_and_is_explained_as_a_database_read(tmp_path):
    history = [*quiet_load(every=5_000, tier="gutter"), write("k", "v", 1_000)]
    run = save_run(tmp_path, [*history, read("k", None, 2_000, tier="gutter-miss")])
    report = judge(run)
    assert report.metrics["hit_rate"] == report.metrics["gutter_hit_rate"] == 0.8
    assert explain_evidence(Evidence.of_run(run), report)[0].cause == "replica lag"


def test_the_busiest_server_may_be_the_gutter_and_a_killed_one_leaves_the_bounds_closed(tmp_path):
    surge = lookups("east-gutter", lambda at: steady(at) + min(max(at - 3_500, 0), 1_000))
    rows = surge + lookups("east-cache", steady, end=3_000)
    readings = measure(tmp_path, rows, faults=[fault(3_000, None, nodes=["east-cache"])])
    assert bounds(readings, PEAK) == bounds(readings, PEAK, "east", "during") == (1_100, 1_100)
    assert bounds(readings, PEAK, None, "before") == (100, 100)
    assert bounds(readings, PEAK, "west") == (None, None)

    back = lookups("east-cache", lambda at: at // 10 - 500, start=6_000, incarnation=2)
    readings = measure(tmp_path, rows + back, faults=[fault(3_000, 6_000, nodes=["east-cache"])])
    assert bounds(readings, PEAK) == (1_100, 1_100)


def test_a_server_that_goes_unsampled_for_no_reason_leaves_no_upper_bound(tmp_path):
    gutter = lookups("east-gutter", steady)
    stopped = gutter + lookups("east-cache", steady, end=3_000)
    assert bounds(measure(tmp_path, stopped), PEAK) == (100, None)
    assert bounds(measure(tmp_path, gutter), PEAK) == (100, None)
    held = [fault(-900, None, nodes=["east-cache"])]
    assert bounds(measure(tmp_path, gutter, faults=held), PEAK) == (100, 100)


def test_a_server_that_joins_and_leaves_with_a_fault_leaves_the_bounds_closed(tmp_path):
    rows = lookups("east-gutter", steady) + lookups("east-cache", steady)
    rows += lookups("east-spare", lambda at: (at - 3_000) // 5 + 30, start=3_000, end=6_000)
    added = [fault(2_900, 6_100, kind="add-node", regions=["east"])]
    assert bounds(measure(tmp_path, rows, faults=added), PEAK) == (200, 230)
    assert bounds(measure(tmp_path, rows), PEAK) == (200, None)


def test_a_breach_names_the_server(tmp_path):
    run = save_run(tmp_path, LOAD, cache_samples=lookups("east-cache", steady))
    [explanation] = explain_evidence(Evidence.of_run(run), judge(run, [parse_limit(f"{PEAK}=99")]))
    assert explanation.steps[0].text == "east-cache takes 100 lookups in its busiest second"


def test_slabs_are_as_the_load_ended_with_its_evictions_across_a_restart(tmp_path):
    columns = ("time_ns", "incarnation", "slab_class", "pages", "used_chunks", "evictions")
    rows = [
        dict(zip(columns, (ns(at), *figures), strict=True))
        | {"node": "<east>", "region": "east", "chunk_bytes": 96 * figures[1]}
        for at, *figures in [
            (-100, 1, 1, 1, 10, 500),
            (1_000, 1, 1, 2, 20, 530),
            (2_000, 1, 2, 5, 50, 7),
            (6_000, 2, 1, 3, 4_321, 4),
            (11_000, 2, 1, 9, 90, 900),
        ]
    ]
    run = save_run(tmp_path, LOAD, slab_samples=rows)
    report = judge(run)
    console = Console(file=io.StringIO(), width=80)
    print_verdict(report, console)
    shown = [line.split() for line in console.file.getvalue().splitlines() if "<east>" in line]
    assert shown == [
        ["<east>", "1", "96", "3", "4,321", "34"],
        ["<east>", "2", "192", "0", "0", "7"],
    ]
    write_reports(run, report)
    cells = "".join(f"<td>{cell}</td>" for cell in ("&lt;east&gt;", 1, 96, 3, "4,321", 34))
    assert cells in (tmp_path / "report.html").read_text()
