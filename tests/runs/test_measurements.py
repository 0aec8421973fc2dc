"""Figures from a real lab, against what the test knows to be true."""

import threading
import time
from contextlib import suppress

import polars as pl
import psycopg2
import pytest
from rich.console import Console

from cachelab.checks.verdict import judge
from cachelab.faults.healing import heal_all
from cachelab.history.folder import RunFolder
from cachelab.history.recorder import Recorder
from cachelab.history.schema import HISTORY
from cachelab.lab.nodes import postgres
from cachelab.lab.waiting import in_parallel
from cachelab.runner.description import describe
from cachelab.runner.experiment import Options, load_experiment
from cachelab.runner.logbook import Logbook
from cachelab.runner.standing import run_load
from cachelab.runner.wrap_up import audit, save_logs
from cachelab.spec.faults import CATALOGUE
from cachelab.traffic.driver import Traffic
from cachelab.traffic.observers.reads import ReadFilter
from cachelab.traffic.observers.watch import Observers
from tests.labs import eventually, fault, inject, running_lab

pytestmark = pytest.mark.servers

WITNESS = """
create table witness (id uuid default gen_random_uuid(), code text, url text);
create function witness() returns trigger language plpgsql security definer as $$ begin
    insert into public.witness (code, url) values (coalesce(new.code, old.code), new.url);
    return null;
end $$;
create trigger witness after insert or update or delete on links
    for each row execute function witness()
"""


@pytest.fixture(scope="module")
def lab():
    with running_lab("process") as lab:
        yield lab


def load(lab, out, do=None, sets=(), duration="3s", **options):
    spec = do and CATALOGUE[do].model_validate(options)
    chosen = Options(sets=("workload.keys=500", *sets), duration=duration, rate=400)
    return run_load(lab, spec, chosen, ["load"], out, Console(quiet=True)).report


def test_database_reads_include_timeouts_and_survive_a_kill(lab, tmp_path):
    node, read = "virginia-db-2", "select url from links where code = 'absent'"
    slow = "select pg_sleep(30), (select count(*) from links)"

    def query(sql, times, timeout="0"):
        with (
            suppress(psycopg2.OperationalError),
            postgres.connect(lab.state, node, "app", "app") as cursor,
        ):
            cursor.execute("set statement_timeout = %s", [timeout])
            for _ in range(times):
                with suppress(psycopg2.errors.QueryCanceled):
                    cursor.execute(sql)

    def are_sleeping():
        sql = "select from pg_stat_activity where wait_event = 'PgSleep'"
        return len(postgres.ask(lab.state, node, sql)) == 10

    folder, is_read = RunFolder(tmp_path), ReadFilter(["links"])
    logbook = Logbook(lab, folder, describe(load_experiment("steady", Options()), "process"), {})
    with Observers(lab, tmp_path, is_read) as observers:
        observers.begin_load()
        start_ns = time.monotonic_ns()
        time.sleep(0.1)  # counts are spread evenly between samples, so keep clear of the edges
        query(read, 500)
        query("select 1", 100)
        query(slow, 50, timeout="5ms")
        cut_off = threading.Thread(target=in_parallel, args=(lambda _: query(slow, 1), range(10)))
        cut_off.start()
        eventually(are_sleeping)
        with fault(lab, "kill", node=node):
            cut_off.join()
        query(read, 440)
        observers.end_load()
        end_ns = time.monotonic_ns()
        observers.sample_databases()
    row = {"op": "read", "key": "k", "outcome": "ok", "region": "virginia", "source": "load"}
    row |= dict.fromkeys(["start_ns", "end_ns", "due_ns"], start_ns + 1)
    recorder = Recorder(tmp_path, HISTORY)
    recorder.rows.append(tuple(map(row.get, HISTORY.columns)))
    recorder.flush()
    logbook.update(load_start_ns=start_ns, load_end_ns=end_ns)
    audit(lab, folder, logbook, 0, save_logs(lab, folder), is_read)
    assert judge(folder).metrics["db_read_share"] == pytest.approx(1000, rel=0.005)


def test_a_frozen_app_shows_in_latency_and_not_in_the_offered_load(lab, tmp_path):
    report = load(lab, tmp_path, "pause", role="app", at="500ms", length="2s")
    assert report.regions["virginia"]["read_p99_ms"] > 1800
    assert report.metrics["achieved_rate_per_s"] == pytest.approx(400, rel=0.05)


def test_rows_that_sql_changes_are_recorded_as_writes(lab, tmp_path):
    sql = "update links set url = 'moved' where code like 'k%-1_';"
    sql += "delete from links where code like 'k%-2_'"
    report = load(lab, tmp_path, "sql", ["workload.mix.insert=5"], "2s", sql=sql, at="1s")
    assert report.verdict == "pass", report.doubts
    assert report.faults[0].events[0].text == "20 keys changed"
    reads = RunFolder(tmp_path).scan(HISTORY).filter(op="read").collect()
    assert reads["value"].str.contains("moved").any()


def test_a_fault_that_does_not_bite_is_inconclusive(lab, tmp_path):
    report = load(lab, tmp_path, "expire-key", duration="2s", key="never-cached", at="0s")
    assert report.verdict == "inconclusive"
    assert report.faults[0].confirmed_ns is None


def test_a_node_that_dies_unasked_is_inconclusive(lab, tmp_path):
    lab.runtime.kill(["frankfurt-cache-6"])
    report = load(lab, tmp_path, duration="1s")
    assert report.verdict == "inconclusive"
    assert any("frankfurt-cache-6 died unasked" in doubt for doubt in report.doubts)
    heal_all(lab)
    assert lab.died_unasked() == []


def test_a_node_that_dies_just_before_the_sweep_is_inconclusive(lab, tmp_path, monkeypatch):
    def kill_and_sweep(traffic, sweep=Traffic.sweep):
        lab.runtime.kill(["frankfurt-gutter-1"])
        return sweep(traffic)

    monkeypatch.setattr(Traffic, "sweep", kill_and_sweep)
    report = load(lab, tmp_path, duration="1s")
    heal_all(lab)
    assert any("frankfurt-gutter-1 died unasked" in doubt for doubt in report.doubts)


def test_lost_writes_are_those_that_only_the_old_primary_committed(lab, tmp_path):
    def commits(node):
        with postgres.connect(lab.state, node, "app") as cursor:
            cursor.execute("select id, code, url from witness")
            return set(cursor)

    def split():
        eventually(
            lambda: (tmp_path / "run.json").exists() and folder.read_manifest().load_start_ns
        )
        count = len(commits("virginia-db-1"))
        eventually(lambda: len(commits("virginia-db-1")) > count + 50)
        inject(lab, "partition")
        inject(lab, "promote")

    folder = RunFolder(tmp_path)
    with postgres.connect(lab.state, lab.state.shard(1).primary, "app") as cursor:
        cursor.execute(WITNESS)
    sets = ["workload.mix={read: 70, update: 27, delete: 3}", "workload.value_bytes=1"]
    sets += ["workload.timeout=1s", "workload.probes.grace=0s"]
    report, _ = in_parallel(
        lambda step: step(), [lambda: load(lab, tmp_path, sets=sets, duration="4s"), split]
    )
    stranded = commits("virginia-db-1") - commits("frankfurt-db-1")
    lost = folder.scan(HISTORY).filter(pl.col("lost_ns").is_not_null()).collect()
    acknowledged, timed_out = lost.filter(outcome="ok"), lost.filter(outcome="unknown")
    assert len(stranded) > 50
    # A reply that the partition held up leaves its write unknown, whether or not it committed.
    stranded_values = {url for _, _, url in stranded if url} - set(timed_out["value"])
    assert set(acknowledged["value"].drop_nulls()) == stranded_values
    # A delete of a key that is already absent is acknowledged, and lost, with no commit.
    deleted = set(lost.filter(pl.col("value").is_null())["key"])
    assert {code for _, code, url in stranded if not url} <= deleted
    assert report.metrics["lost_writes"] == acknowledged.height
    assert report.metrics["phantom_reads"] == 0
