import io
import json

import pytest
from rich.console import Console

from cachelab.checks.doubts import find_doubts
from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Report
from cachelab.checks.traffic import traffic_readings
from cachelab.checks.verdict import judge, judge_evidence
from cachelab.errors import InputError
from cachelab.history.manifest import Failover, FaultEvent, SweepRecord
from cachelab.history.recorder import Recorder
from cachelab.history.schema import HISTORY
from cachelab.report.terminal import print_verdict
from cachelab.spec.invariant import Invariant
from cachelab.spec.limits import parse_limit
from tests.checks.runs import bounds, fault, imported, ns, quiet_load, read, save_run, write

LOAD = quiet_load()
STALE_DURING = [*LOAD, write("k", "v", 3_999), read("k", None, 4_300, region="west")]


def test_a_clean_run_passes_and_its_report_survives_json(tmp_path):
    report = judge(save_run(tmp_path, LOAD, cache_ttl_ns=2 * 10**9))
    assert (report.verdict, report.doubts) == ("pass", [])
    assert [result.status for result in report.invariants] == ["holds"] * 3
    assert "TTL (2 s) is shorter" in report.notes[0]
    metrics = json.loads(report.model_dump_json())["metrics"]
    assert (len(metrics), repr(metrics["reads"]), metrics["window_p99_ms"]) == (23, "402", None)
    assert Report.model_validate_json(report.model_dump_json()) == report


def test_invariants_are_judged_in_their_region_and_phase(tmp_path):
    expected = {
        "staleness_max_ms:west:during=299": "broken",
        "staleness_max_ms:west:after=0": "holds",
        "staleness_max_ms:east=0": "holds",
        "staleness_max_ms:north=0": "inconclusive",
        "stuck_keys:during=0": "inconclusive",
        "db_read_share=1": "inconclusive",
        "achieved_rate_per_s>=41": "broken",
        "achieved_rate_per_s:before>=40": "holds",
    }
    run = save_run(tmp_path, STALE_DURING, faults=[fault(3_000, 5_000), fault(4_000, 6_000)])
    report = judge(run, [parse_limit(text) for text in expected])
    assert dict(zip(expected, (r.status for r in report.invariants), strict=False)) == expected
    assert report.verdict == "fail"
    assert report.invariants[0].detail == "key 'k' in west at 4.30 s"


def test_known_breaches_do_not_fail_and_an_extra_limit_replaces_its_like(tmp_path):
    given = [
        Invariant(metric="stale_reads", max=0, known="no leases"),
        Invariant(metric="phantom_reads", max=0, known="old bug"),
        Invariant(metric="staleness_max_ms", max=1),
    ]
    run = save_run(tmp_path, STALE_DURING, invariants=given)
    report = judge(run, [parse_limit("staleness_max_ms=300")])
    assert [r.status for r in report.invariants] == ["known", "fixed", "holds", "holds", "holds"]
    assert report.verdict == "pass"
    assert (
        judge(
            run, [parse_limit("stale_reads:during=9"), parse_limit("staleness_max_ms=300")]
        ).verdict
        == "inconclusive"
    )


def late(lag_by):
    rows = [read("calm", "c", due + lag_by(due), due=due) for due in range(0, 5_000, 10)]
    return [write("calm", "c", -5), *rows]


@pytest.mark.parametrize(
    ("history", "fields", "doubt"),
    [
        ([], {}, "no successful reads"),
        (quiet_load(outcome="unknown"), {}, "None of the load's reads"),
        (LOAD, {"faults": [fault(1, 2, confirmed_ns=None)]}, "did not bite: cut the link"),
        (LOAD, {"sweep": None}, "sweep did not run"),
        (LOAD, {"sweep": SweepRecord(keys=9, missed_keys=2)}, "missed 2 of 9"),
        (LOAD, {"doubts": ["east-db died"]}, "east-db died"),
        (late(lambda due: due), {}, "try --rate 40"),
        (late(lambda due: max(2_600 - due, 0) * (due > 2_000)), {}, None),
    ],
)
def test_doubts(tmp_path, history, fields, doubt):
    doubts = list(find_doubts(Evidence.of_run(save_run(tmp_path, history, **fields))))
    assert [doubt in text for text in doubts] == ([True] if doubt else [])


def test_a_doubt_alone_turns_a_pass_into_inconclusive(tmp_path):
    report = judge(save_run(tmp_path, LOAD, faults=[fault(1, 2, confirmed_ns=None)]))
    assert {result.status for result in report.invariants} == {"holds"}
    assert report.verdict == "inconclusive"


def killed_run(path, rows, **fields):
    run = save_run(path, [], finished=False, load_end_ns=None, sweep=None, **fields)
    (path / "history.parquet").unlink()
    recorder = Recorder(path, HISTORY)
    recorder.rows += [tuple(map(row.get, HISTORY.columns)) for row in rows]
    recorder.flush()
    return run


def test_a_killed_run_cannot_pass_but_can_fail(tmp_path):
    run = killed_run(tmp_path, [row for row in STALE_DURING if row["source"] != "sweep"])
    assert judge(run).verdict == "inconclusive"
    report = judge(run, [parse_limit("stale_reads=0")])
    assert (report.verdict, report.doubts[0]) == (
        "fail",
        "The run did not finish: checked up to 9.95 s.",
    )


def test_a_killed_run_proves_nothing_from_a_write_that_a_failover_may_have_lost(tmp_path):
    rows = [
        write("k", "v", 99),
        read("k", None, 300),
        read("k", None, 5_000),
        read("k", "v", 6_000),
    ]
    failover = Failover(old_primary="a", new_primary="b", promoted_ns=ns(1_000))
    metrics = judge(killed_run(tmp_path, rows, failovers=[failover])).metrics
    assert (metrics["stale_reads"], metrics["staleness_max_ms"], metrics["lost_writes"]) == (
        1,
        200,
        None,
    )


def test_a_run_that_never_started_is_inconclusive_and_a_damaged_one_is_an_error(tmp_path):
    run = killed_run(tmp_path, [], load_start_ns=None)
    assert judge(run).verdict == "inconclusive"
    (tmp_path / "history.parquet").write_text("half a file")
    with pytest.raises(InputError, match="damaged"):
        judge(run)


def test_traffic_counts_requests_not_rows():
    rows = [
        *(read(key, None, 0, 5, request=1, tier="gutter") for key in "abc"),
        *(read(key, None, 10, 20, request=2, outcome="unknown", error="reset") for key in "ab"),
        read("a", None, 300, 900, due=100, outcome="unknown", error="timeout"),
        read("a", None, 400, tier="database"),
        read("a", None, 500, outcome="fail", error="not sent: 100 in flight"),
        write("a", "aborted", 1_000, outcome="fail"),
        read("a", None, 0, 9_000, source="probe", outcome="fail", error="refused"),
    ]
    readings = list(traffic_readings(imported(rows)))
    assert bounds(readings, "error_rate")[0] == 3 / 6
    assert bounds(readings, "hit_rate")[0] == 3 / 4
    assert bounds(readings, "read_p99_ms")[0] == 800
    assert bounds(readings, "achieved_rate_per_s")[0] == pytest.approx(5)


def test_each_region_has_its_own_p99_however_slow_the_other():
    rows = [read("k", None, 0, ms, region="east") for ms in range(1, 301)]
    rows += [read("k", None, 0, 1_000 + ms, region="west") for ms in range(1, 701)]
    readings = list(traffic_readings(imported(rows)))
    p99 = [bounds(readings, "read_p99_ms", region)[0] for region in ("east", "west", None)]
    assert p99 == [297, 1_693, 1_690]


@pytest.mark.parametrize(("lookups", "hit_rate"), [(1, 0.75), (0, 0)])
def test_without_tiers_the_hit_rate_comes_from_the_cache_servers(tmp_path, lookups, hit_rate):
    rows = [
        {"time_ns": ns(at), "node": "c", "region": "east", "incarnation": 1}
        | {"hits": 500 + 3 * at * lookups, "misses": 9_000 + at * lookups}
        for at in range(0, 10_000, 500)
    ]
    report = judge(save_run(tmp_path, LOAD, cache_samples=rows))
    assert (report.metrics["hit_rate"], report.regions["west"]["hit_rate"]) == (hit_rate, None)
    assert any("never used the cache" in note for note in report.notes) == (not lookups)


def test_the_terminal_verdict_fits_80_columns_and_keeps_text_as_text(tmp_path):
    promotion = FaultEvent(time_ns=ns(3_250), text="promoted [red]west-db\x1b[2J")
    key = "[/bold]" + "k" * 100
    history = [*LOAD, write(key, "v", 3_999), read(key, None, 4_300, region="west")]
    run = save_run(tmp_path, history, faults=[fault(3_000, 5_000, events=[promotion])], notes=["n"])
    console = Console(file=io.StringIO(), width=80)
    print_verdict(judge(run, [parse_limit("staleness_max_ms:west:during=250")]), console)
    text = console.file.getvalue()
    assert text.startswith("FAIL  trial\n")
    assert "broken  staleness_max_ms <= 250 in west during faults: saw 300" in text
    assert "3.25 s  promoted [red]west-db\\x1b[2J" in text
    assert "[/bold]kkk" in text
    assert ["stale_reads", "1", "0", "1"] in [line.split() for line in text.splitlines()]
    assert all(len(line) <= 80 and line == line.rstrip() for line in text.splitlines())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("window_p99=1", "Did you mean 'window_p99_ms'"),
        ("reads:wset=1", "Did you mean 'west'"),
        ("reads:durng=1", "Did you mean 'during'"),
        ("reads:west:aftr=1", "Did you mean 'after'"),
        ("read_p99_ms=250ms", "plain number"),
        ("error_rate=nan", "plain number"),
        ("error_rate", "METRIC=MAX"),
        ("reads:a:b:c=1", "METRIC=MAX"),
    ],
)
def test_a_bad_limit_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_limit(text, ["east", "west"])


@pytest.mark.parametrize(
    ("limit", "verdict"),
    [
        ("phantom_reads=5", "pass"),
        ("phantom_reads:west=5", "pass"),
        ("phantom_reads:west:during=5", "pass"),
        ("phantom_reads:east=5", "fail"),
        ("phantom_reads:east=0", "fail"),
        ("phantom_reads:after=5", "fail"),
        ("phantom_reads>=0", "fail"),
    ],
)
def test_a_limit_for_one_region_or_phase_excuses_no_other(tmp_path, limit, verdict):
    rows = [*LOAD, read("calm", "never written", 4_300, region="west")]
    run = save_run(tmp_path, rows, faults=[fault(4_000, 5_000)], invariants=[parse_limit(limit)])
    assert judge(run).verdict == verdict


def test_a_limit_for_one_phase_or_region_excuses_nothing_that_has_none(tmp_path):
    rows = [*LOAD, read("calm", "never written", -100, source="setup")]
    run = save_run(tmp_path, rows, faults=[fault(4_000, 5_000)])
    assert judge(run, [parse_limit("phantom_reads:during=5")]).verdict == "fail"
    assert judge(run, [parse_limit("phantom_reads:east=5")]).verdict == "pass"
    nowhere = imported([*LOAD, read("calm", "never written", 100, region=None)])
    assert judge_evidence(nowhere, "log", [parse_limit("phantom_reads:east=5")]).verdict == "fail"
