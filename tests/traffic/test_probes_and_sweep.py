import polars as pl
import pytest

from cachelab.traffic.job import Primary
from tests.traffic.bench import run_load

pytestmark = pytest.mark.servers
QUIET = {"rate": 1, "mix": {"read": 1}}


def polls_after(bench, write, region):
    reads = bench.history(op="read", source="probe", key=write["key"], region=region)
    return reads.filter(pl.col("start_ns") >= write["end_ns"])


def test_a_probe_caches_writes_polls_until_fresh_and_looks_again(bench):
    with bench.seeded("1s", probes={"rate": 10, "grace": "30s"}, **QUIET) as traffic:
        bench.links.changes.clear()
        bench.west.lag_s = 0.3
        start_ns = traffic.start()
        assert traffic.wait(60)
    writes = bench.history(op="write", source="probe", outcome="ok", region="east")
    assert list(writes["due_ns"] - start_ns) == [n * 100_000_000 for n in range(1, 10)]
    for write in writes.iter_rows(named=True):
        reads = bench.history(op="read", source="probe", key=write["key"])
        assert reads.filter(pl.col("start_ns") < write["start_ns"])["region"].n_unique() == 2
        assert set(polls_after(bench, write, "east")["value"]) == {write["value"]}
        west = polls_after(bench, write, "west")
        stale, fresh = (
            west.filter((pl.col("value") == write["value"]) == f) for f in (False, True)
        )
        fresh_from_ns = (bench.links.changes[write["key"]][0][0] + 0.3) * 1e9
        assert stale["start_ns"].max() < fresh_from_ns < fresh["end_ns"].min()
        assert fresh.height >= 2


def test_probes_keep_their_schedule_and_end_when_no_window_closes(bench):
    with bench.seeded("1s", probes={"rate": 20, "grace": "100ms"}, **QUIET) as traffic:
        bench.west.lag_s = 3600
        run_load(traffic)
        assert traffic.sweep().missed_keys == 0
    writes = bench.history(op="write", source="probe")
    assert writes["key"].n_unique() == writes.height == 18
    swept = bench.history(op="read", source="sweep")
    stuck = swept.join(bench.history(op="final"), on=["key", "value"], how="anti")
    assert set(stuck.select("region", "key").rows()) == {("west", key) for key in writes["key"]}


def test_a_key_is_retired_after_an_unknown_write_and_replaced(bench):
    failed = set()

    def fail_the_first_keys(handler):
        if handler.command == "PUT" and int(handler.key[3:]) < 12:
            failed.add(handler.key)
            return handler.answer(500)
        return False

    bench.east.intercept = fail_the_first_keys
    probes = {"rate": 10, "give_up_after": "100ms"}
    with bench.seeded("4s", probes=probes, timeout="500ms", **QUIET) as traffic:
        run_load(traffic)
    writes = bench.history(op="write", source="probe")
    assert writes.filter(pl.col("key").is_in(failed))["key"].is_unique().all()
    assert len(failed) == 12
    assert writes.filter(outcome="ok").height > 0


def test_a_sweep_retries_errors_and_counts_what_it_never_read(bench):
    refused = set()

    def refuse(handler):
        is_first = handler.key not in refused
        refused.add(handler.key)
        return (is_first or handler.key == "k0-3") and handler.answer(503)

    with bench.seeded(timeout="700ms") as traffic:
        bench.west.intercept = refuse
        assert traffic.sweep().model_dump() == {"keys": 20, "missed_keys": 1}
        bench.west.thawed.clear()
        assert traffic.sweep().missed_keys == 20
        bench.west.thawed.set()
        traffic.set_primaries([Primary(region="east", url=bench.links.url + "_gone")])
        assert traffic.sweep().missed_keys == 20


def test_a_key_that_changes_during_the_sweep_is_swept_again(bench):
    def change(handler):
        if handler.key == "k0-1":
            bench.links.put("k0-1", None)
        if handler.key == "k0-2":
            bench.links.run("update links set url = url || '!' where code = 'k0-2'")

    with bench.seeded() as traffic:
        bench.west.intercept = change
        assert traffic.sweep().missed_keys == 1
    assert bench.history(source="sweep", key="k0-1")["value"].to_list() == [None] * 3
    assert bench.history(source="sweep", key="k0-2").is_empty()
