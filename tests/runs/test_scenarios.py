"""The shipped scenarios, as a user runs them, one after another on one lab."""

import json

import pytest

from cachelab.lab.store import Store
from tests.labs import cachelab, leftovers

pytestmark = [pytest.mark.servers, pytest.mark.alone]

LAB = ("--lab", "scenarios")


@pytest.fixture(scope="module")
def lab(request, runtime):
    cachelab("up", *LAB, "--runtime", runtime)
    state = Store(LAB[1]).read()
    yield state
    cachelab("down", *LAB)
    engine = request.getfixturevalue("docker_engine") if runtime == "docker" else None
    assert leftovers(state, engine) == []


@pytest.fixture
def run(lab, tmp_path):
    def run(*arguments, exits=0):
        result = cachelab(*arguments, *LAB, "--json", "--out", tmp_path / "run", exits=exits)
        for file in (tmp_path / "run").rglob("*.*"):
            assert lab.password.encode() not in file.read_bytes(), file
        return json.loads(result.stdout)

    return run


def test_chaos_kill_primary_promotes_a_replica_under_load(run):
    report = run("chaos", "kill-primary", "--at", "1s", "--for", "5s", "--duration", "6s")
    [fault] = report["faults"]
    promotion = fault["events"][0]
    assert "promoted in place of" in promotion["text"]
    assert fault["start_ns"] < fault["confirmed_ns"] < promotion["time_ns"] < fault["end_ns"]


def test_the_control_of_kill_primary_overloads_postgres(run):
    report = run("run", "kill-primary", "--control", exits=1)
    broken = [it["invariant"]["metric"] for it in report["invariants"] if it["status"] == "broken"]
    assert broken == ["db_reads_peak_per_s"]


def test_kill_primary(run, tmp_path):
    report = run("run", "kill-primary")
    assert json.loads(cachelab("check", tmp_path / "run", "--json").stdout) == report


def test_kill_db_primary(run):
    [fault] = run("run", "kill-db-primary")["faults"]
    assert fault["nodes"] == ["virginia-db-1"]
    assert "virginia-db-2 promoted" in fault["events"][0]["text"]


def test_a_partition_is_as_stale_as_it_is_long(run):
    report = run("run", "partition")
    [fault] = report["faults"]
    lasted_ms = (fault["end_ns"] - fault["start_ns"]) / 1e6
    assert report["regions"]["frankfurt"]["window_max_ms"] == pytest.approx(lasted_ms, rel=0.15)
    assert report["regions"]["virginia"]["window_p50_ms"] < 20


def test_wan_latency(run):
    report = run("run", "wan-latency")
    assert report["regions"]["frankfurt"]["window_max_ms"] > 200


def test_steady_after_all_the_others_is_as_on_a_new_lab(run):
    report = run("run", "steady")
    assert report["faults"] == []
    assert report["metrics"]["hit_rate"] > 0.95
    assert report["regions"]["frankfurt"]["window_p50_ms"] > 25
