import json
from pathlib import Path

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from cachelab.checks.evidence import Evidence
from cachelab.checks.verdict import judge_evidence
from cachelab.cli.check import check, explain
from cachelab.errors import InputError
from cachelab.history.imported import read_history
from cachelab.spec.limits import parse_limit
from tests.checks.runs import imported, quiet_load, read, save_run, write

HISTORIES = Path(__file__).parents[1] / "data" / "histories"
EXPECTED = json.loads((HISTORIES / "expected.json").read_text())
WRITE = {"op": "write", "key": "k", "value": "v", "start_ns": 1, "end_ns": 2}
CLEAN = (
    "op,key,value,start_ns,end_ns,outcome,lost_ns\n"
    "write,007,é,0,10000000,ok,\n"
    "read,007,,85000000,86000000,,\n"
)


def invoke(*arguments):
    app = typer.Typer()
    app.command()(check)
    app.command()(explain)
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def rows_of(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return (
        read_history(path)
        .rows.select("op", "key", "value", "start_ns", "end_ns", "outcome", "lost_ns")
        .rows()
    )


ROWS = [
    ("write", "007", "é", 0, 10_000_000, "ok", None),
    ("read", "007", None, 85_000_000, 86_000_000, "ok", None),
]


@pytest.mark.parametrize("name", EXPECTED)
def test_worked_histories(name):
    rows = read_history(HISTORIES / f"{name}.jsonl").rows
    metrics = judge_evidence(Evidence(rows.lazy()), name).metrics
    assert {metric: metrics[metric] for metric in EXPECTED[name]} == EXPECTED[name]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").rstrip("\n"),
        "Export of Monday,,\n\n" + CLEAN.replace("\n", "\n,,,,,,\n\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("op,key,value,start_ns,end_ns", "Op,KEY,Value,Start NS,endNs").replace(
            "read", "READ"
        ),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
        CLEAN.replace("85000000", '"85,000,000"').replace("86000000", "86000000.0"),
        CLEAN.replace("ok,\n", "ok,NULL\n"),
    ],
)
def test_csv_as_people_save_it_reads_like_a_clean_file(tmp_path, content):
    assert rows_of(tmp_path / "h.csv", content) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("read", "reed"), "line 3: op is 'reed'. Did you mean 'read'"),
        (
            "title\n" + CLEAN.replace("é", '"two\nlines"') + "\nread,k,v,2,1",
            "line 7: end_ns 1 is before",
        ),
        (CLEAN.replace("85000000", "8.5E+07"), "line 3: start_ns is '8.5E.07'"),
        (CLEAN.replace("85000000", "85.000"), "line 3: start_ns is '85.000'"),
        (CLEAN.replace("85000000", "9" * 19), "line 3: start_ns is '999"),
        (CLEAN.replace("007,,", "007,NULL,"), "line 3: the value 'NULL' could be"),
        (CLEAN + "read,k,v,1,2,ok,,x\n", "line 4: more cells"),
        (CLEAN + "read,k,v,1,2,ok,,x,y\n", "line 4: more cells"),
        (CLEAN + 'read,k,"v,1,2\nread,k,v,1,2\n', "line 4: check the quotes"),
        (CLEAN.replace("é", '"a""\nb"') + 'read,k,5" nail,1,2\n' * 2, "line 5: check the quotes"),
        (CLEAN + "read,k,v,1", "line 4: end_ns is missing"),
        pytest.param(CLEAN.replace("é", "v" * 200_000) + "read,k,v,1", "line 4: end_ns", id="long"),
        (CLEAN.replace("outcome", "tier"), "line 2: tier is 'ok'"),
        (CLEAN + "write,k,v,5,6,ok,0\n", "line 4: lost_ns 0 is before"),
        (CLEAN.replace("outcome", "outcom"), "Did you mean 'outcome'"),
        (CLEAN.replace("start_ns", "start_ms"), "Did you mean 'start_ns', in nanoseconds"),
        (CLEAN.replace("value", "payload"), "no column value"),
        (CLEAN.encode("cp1252"), "line 2: not UTF-8"),
        ("", "no header"),
    ],
)
def test_a_bad_csv_names_its_line_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        rows_of(tmp_path / "h.csv", content)


def test_json_lines_keep_every_digit_and_tell_empty_from_absent(tmp_path):
    time_ns = 1_800_000_000_000_000_001
    lines = [
        json.dumps(
            {"op": "write", "key": 7, "value": value, "start_ns": time_ns, "end_ns": str(time_ns)}
        )
        for value in ("", None, 12, "null")
    ]
    rows = rows_of(tmp_path / "h.jsonl", "\ufeff" + "\r\n\r\n".join(lines))
    assert [row[1:5] for row in rows] == [
        ("7", v, time_ns, time_ns) for v in ("", None, "12", "null")
    ]
    with pytest.raises(InputError, match="line 3: expected one JSON object"):
        rows_of(tmp_path / "h.jsonl", f"{lines[0]}\n\n{lines[1][:-5]}\n")
    with pytest.raises(InputError, match="line 3: op is 'put'"):
        rows_of(tmp_path / "h.jsonl", f"{lines[0]}\n\n{lines[1].replace('write', 'put')}\n")


def test_parquet_takes_typed_columns(tmp_path):
    table = pl.DataFrame({"op": ["write"], "key": [1], "value": [b"\xff"], "start_ns": [5_000]})
    table = table.with_columns(end_ns=pl.lit(6).cast(pl.Datetime("us")), lost_ns=float("nan"))
    table.write_parquet(tmp_path / "h.parquet")
    assert read_history(tmp_path / "h.parquet").rows.row(0)[:6] == (
        "write",
        "1",
        "ff",
        5_000,
        6_000,
        "ok",
    )
    table.with_columns(start_ns=1.8e18).write_parquet(tmp_path / "h.parquet")
    with pytest.raises(InputError, match="row 1: start_ns"):
        read_history(tmp_path / "h.parquet")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.lit(b"\xff").alias("start_ns"), "start_ns holds Binary"),
        (pl.lit(1).cast(pl.Duration).alias("value"), "value holds Duration"),
        (pl.lit(2**64 // 10**6).cast(pl.Datetime("ms")).alias("start_ns"), "start_ns is '2554-"),
    ],
)
def test_parquet_takes_durations_as_times_and_refuses_what_it_cannot_use(tmp_path, column, message):
    table = pl.DataFrame([WRITE]).with_columns(pl.col("end_ns").cast(pl.Duration("us")))
    table.write_parquet(path := tmp_path / "h.parquet")
    assert read_history(path).rows["end_ns"][0] == 2_000
    table.with_columns(column).write_parquet(path)
    with pytest.raises(InputError, match=message):
        read_history(path)


def test_json_may_be_one_array_or_have_a_mac_s_line_endings(tmp_path):
    path, expected = tmp_path / "h.json", [("write", "k", "v", 1, 2, "ok", None)] * 2
    assert rows_of(path, json.dumps([WRITE] * 2, indent=1)) == expected
    assert rows_of(path, f"{json.dumps(WRITE)}\r" * 2) == expected
    with pytest.raises(InputError, match="item 2: op is 'put'"):
        rows_of(path, json.dumps([WRITE, WRITE | {"op": "put"}]))
    with pytest.raises(InputError, match="item 2: expected one JSON object"):
        rows_of(path, json.dumps([WRITE, 7]))
    with pytest.raises(InputError, match="line 2: "):
        rows_of(path, "[\n{,")


def test_a_json_field_may_first_appear_late_in_any_spelling(tmp_path):
    lines = f"{json.dumps(WRITE)}\n" * 10_000 + json.dumps(WRITE | {"lostNs": 9})
    assert rows_of(tmp_path / "h.jsonl", lines)[-1][-1] == 9


def test_the_word_error_in_another_field_does_not_excuse_a_failed_write(tmp_path):
    failed = WRITE | {"outcome": "fail", "status": "error", "reply": {"error": 1}}
    (path := tmp_path / "h.jsonl").write_text(json.dumps(failed))
    assert json.loads(invoke("check", path, "--json").stdout)["metrics"]["error_rate"] == 1


def test_a_tier_may_be_spelt_as_in_a_header(tmp_path):
    rows = (f"read,k,,1,2,{tier}\n" for tier in ("HIT", "Cache", "miss", ""))
    (path := tmp_path / "h.csv").write_text(f"op,key,value,start_ns,end_ns,tier\n{''.join(rows)}")
    assert read_history(path).rows["tier"].to_list() == ["cache", "cache", "database", None]


@pytest.mark.parametrize(("unanswered", "status"), [(1, "holds"), (2, "inconclusive")])
def test_a_read_with_no_end_may_have_been_the_slowest(tmp_path, unanswered, status):
    rows = "read,k,,1,2,ok\n" * 100 + "read,k,,1,,unknown\n" * unanswered
    (path := tmp_path / "h.csv").write_text(f"op,key,value,start_ns,end_ns,outcome\n{rows}")
    evidence = Evidence(read_history(path).rows.lazy())
    report = judge_evidence(evidence, "log", [parse_limit("read_p99_ms=5")])
    assert report.invariants[0].status == status


def test_a_failed_write_in_a_user_s_file_is_an_error(tmp_path):
    (path := tmp_path / "h.csv").write_text(CLEAN.replace("ok", "fail"), encoding="utf-8")
    assert json.loads(invoke("check", path, "--json").stdout)["metrics"]["error_rate"] == 0.5


def test_preloaded_excuses_one_value_a_key_and_still_finds_it_stale():
    rows = [read("a", "was", 0), write("a", "v", 9), read("a", "was", 50), read("a", "junk", 60)]
    rows += [write("b", "undone", 0, outcome="fail"), read("b", "undone", 5)]
    for preloaded, expected in ((False, (4, 0)), (True, (2, 40))):
        metrics = judge_evidence(imported(rows, preloaded=preloaded), "log").metrics
        assert (metrics["phantom_reads"], metrics["staleness_max_ms"]) == expected


def test_check_exits_with_the_verdict(tmp_path):
    stale = HISTORIES / "cached-not-found.jsonl"
    passed = invoke("check", stale)
    assert (passed.exit_code, "skipped  stuck_keys" in passed.stdout) == (0, True)
    failed = invoke("check", stale, "--limit", "staleness_max_ms=74", "--json")
    assert (failed.exit_code, json.loads(failed.stdout)["verdict"]) == (1, "fail")
    assert invoke("check", stale, "--limit", "stuck_keys=0").exit_code == 3
    (empty := tmp_path / "empty.jsonl").touch()
    assert invoke("check", empty).exit_code == 3
    assert "stale by 75.0 ms" in invoke("explain", stale).stdout


def test_check_and_explain_leave_a_run_folder_alone(tmp_path):
    save_run(tmp_path, quiet_load())
    before = {path: path.read_bytes() for path in tmp_path.rglob("*")}
    assert invoke("check", tmp_path).exit_code == 0
    assert "No read was stale" in invoke("explain", tmp_path).stdout
    assert {path: path.read_bytes() for path in tmp_path.rglob("*")} == before
