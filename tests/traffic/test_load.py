import socket
import time

import polars as pl
import pytest

from cachelab.spec.workload import Mix
from cachelab.traffic.driver import Traffic
from cachelab.traffic.job import Primary
from cachelab.traffic.schedule import Schedule
from tests.traffic.bench import REQUESTS, generators, phantoms, run_load, wait_until

pytestmark = pytest.mark.servers
EVERYTHING = dict.fromkeys(Mix.model_fields, 1)


def scheduled_offsets_ns(job):
    slices = Schedule(job.workload, job.regions, job.seed).slices(job.duration)
    return [offset_ns for part in slices for offset_ns in part.offsets_ns]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_whole_run_records_every_kind_of_request(bench, workers):
    job = bench.job("1s", workers=workers, mix=EVERYTHING, probes={"rate": 10})
    with Traffic(job) as traffic:
        traffic.read_once()
        assert bench.history().is_empty()
        assert [method for _, method, *_ in bench.east.arrivals + bench.west.arrivals] == [
            "GET"
        ] * 2
        traffic.preflight(patient=True)
        traffic.seed()
        traffic.warm()
        assert set(bench.history()["source"]) == {"setup"}
        start_ns = traffic.start()
        processes = generators()
        listening = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
        assert traffic.wait(60) == start_ns + 1_000_000_000
        sweep = traffic.sweep()
    assert len(processes) == (1 if workers == 1 else 3)
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"] * (workers > 1)

    history, load = bench.history(), bench.history(source="load")
    assert history["error"].is_null().all()
    assert phantoms(history).is_empty()
    assert sorted(set(load["due_ns"] - start_ns)) == scheduled_offsets_ns(job)
    assert (load["start_ns"] >= load["due_ns"]).all()
    writes = history.filter(pl.col("value").is_not_null(), op="write")
    assert writes["value"].is_unique().all()
    sessions = load.drop_nulls("client").group_by("client").agg(pl.col("region").n_unique())
    assert set(sessions["region"]) == {1}
    multi_gets = load.drop_nulls("request").group_by("request").agg(pl.col("due_ns").n_unique())
    assert set(multi_gets["due_ns"]) == {1}
    assert load.filter(pl.col("instance").is_null(), op="write", outcome="ok").height > 10
    assert load.filter(pl.col("value").is_not_null(), op="write", outcome="fail").height > 10
    assert set(load.filter(pl.col("request").is_null(), op="read")["tier"]) == {"cache"}

    written = set(history.filter(op="write")["key"])
    assert (sweep.keys, sweep.missed_keys) == (len(written), 0)
    finals = dict(bench.history(op="final").select("key", "value").rows())
    stored = dict(bench.links.run("select * from links"))
    assert {key for key in written if finals[key]} == stored.keys()
    assert all(url.startswith(finals[code]) and len(url) == 100 for code, url in stored.items())
    for app in (bench.east, bench.west):
        swept = bench.history(op="read", source="sweep", instance=app.instance.name)
        assert dict(swept.select("key", "value").rows()) == finals
    assert not any(b"sesame" in f.read_bytes() for f in bench.path.rglob("*") if f.is_file())


def test_requests_go_out_on_schedule_while_the_app_is_frozen(bench):
    with bench.seeded("2s", regions={"east": 1}, rate=100, timeout="30s") as traffic:
        bench.east.thawed.clear()
        start_ns = traffic.start()
        wait_until(lambda: len(bench.east.arrivals) == 200)
        assert traffic.wait(0) is None
        thawed_ns = time.monotonic_ns()
        bench.east.thawed.set()
        assert traffic.wait(60)
    load = bench.history(source="load", outcome="ok")
    assert load.height == 200
    assert load["start_ns"].max() < thawed_ns < load["end_ns"].min()
    assert thawed_ns - start_ns > 1.9e9
    assert (load["start_ns"] - load["due_ns"]).median() < 100e6


def test_past_the_cap_nothing_is_sent_and_other_instances_go_on(bench):
    with bench.seeded(max_in_flight=30, timeout="1500ms") as traffic:
        bench.west.thawed.clear()
        run_load(traffic)
    west = bench.history(source="load", region="west")
    assert len(bench.west.arrivals) == 30
    assert west.head(30).select("outcome", "error").unique().rows() == [("unknown", "timed out")]
    assert west[30].select("outcome", "error").rows() == [
        ("fail", "not sent: 30 requests were already in flight")
    ]
    assert set(bench.history(source="load", region="east")["outcome"]) == {"ok"}


def test_a_reset_write_is_unknown_and_never_sent_again(bench):
    bench.east.intercept = lambda handler: handler.command == "PUT" and handler.reset()
    with bench.seeded(mix={"read": 1, "update": 1}, regions={"east": 1}) as traffic:
        run_load(traffic)
    writes = bench.history(source="load", op="write")
    bodies = [body for _, method, _, body in bench.east.arrivals if method == "PUT"]
    assert set(writes["outcome"]) == {"unknown"}
    assert len(bodies) == len(set(bodies)) == writes.height > 20
    assert set(bench.history(source="load", op="read")["outcome"]) == {"ok"}


def test_each_kind_of_reply_gets_its_outcome(bench):
    ok = "HTTP/1.1 200 OK\r\n"

    def value(handler):
        return bench.links.get(handler.key)

    def chunked(handler):
        chunks = "".join(
            f"{len(c):x}\r\n{c}\r\n" for c in (value(handler)[:9], value(handler)[9:], "")
        )
        return handler.raw(f"{ok}Transfer-Encoding: chunked\r\n\r\n{chunks}")

    replies = [
        ("ok", chunked),
        ("ok", lambda h: h.raw(f"HTTP/1.0 200 OK\r\n\r\n{value(h)}", close=True)),
        ("ok", lambda h: h.raw("HTTP/1.1 103 Hints\r\n\r\n") and h.answer(200, value(h))),
        ("ok", lambda h: h.answer(200, value(h)[:-1])),
        ("fail", lambda h: h.answer(503)),
        ("unknown", lambda h: h.answer(500)),
        ("unknown", lambda h: h.raw(f"{ok}Content-Length: 99\r\n\r\nshort", close=True)),
        ("unknown", lambda h: h.raw("-ERR this is Redis\r\n")),
    ]
    bench.east.intercept = lambda handler: replies[int(handler.key[3:])][1](handler)
    options = {"keys": len(replies), "zipf": 0, "value_bytes": 200_000, "mix": {"read": 1}}
    with bench.seeded(regions={"east": 1}, **options) as traffic:
        run_load(traffic)
    outcomes = bench.history(source="load").select("key", "outcome").unique().sort("key")
    assert outcomes["outcome"].to_list() == [outcome for outcome, _ in replies]
    assert set(phantoms(bench.history())["key"]) == {"k0-3"}


def test_a_connection_that_the_server_closed_is_not_used(bench):
    with Traffic(bench.job()) as traffic:
        handlers = set()
        bench.east.intercept = handlers.add
        traffic.seed()
        traffic.warm()
        for handler in handlers:
            handler.connection.shutdown(socket.SHUT_RDWR)
        bench.west.stop()
        bench.west.intercept = lambda handler: handler.reset()
        run_load(traffic)
    assert set(bench.history(source="load", region="east")["outcome"]) == {"ok"}
    last = bench.history(source="load", region="west").row(-1, named=True)
    assert (last["outcome"], last["error"]) == ("fail", "not sent: Connection refused")


def test_an_update_of_a_deleted_key_is_followed_by_an_insert(bench):
    requests = REQUESTS | {
        "write": REQUESTS["write"] | {"method": "PATCH"},
        "insert": REQUESTS["write"] | {"method": "POST"},
        "multi_get": None,
    }
    api = {"requests": requests, "seed": "api", "keys": "integer"}
    with bench.seeded(api=api, mix={"update": 1, "delete": 1, "multi_get": 1}) as traffic:
        traffic.preflight(patient=True)
        run_load(traffic)
    load = bench.history(source="load")
    refused = load.filter(op="write", outcome="fail")
    assert refused.height > 3
    assert set(refused["end_ns"]) <= set(load.filter(op="write", outcome="ok")["due_ns"])
    assert load["request"].is_null().all() and load["error"].is_null().all()
    assert load["key"].cast(pl.Int32).min() > 0


def test_sql_and_probes_follow_a_failover(bench, new_links):
    promoted = new_links()
    with bench.seeded(workers=2, mix={"sql_write": 1}, probes={"rate": 10, "grace": 0}) as traffic:
        traffic.set_primaries([Primary(region="west", url=promoted.url)])
        run_load(traffic)
        traffic.sweep()
    assert set(bench.history(op="write", source="probe")["region"]) == {"west"}
    load = bench.history(source="load")
    assert load.select("region", "outcome").unique().rows() == [("west", "ok")]
    finals = bench.history(op="final").drop_nulls("value")
    assert (
        set(finals["key"])
        == set(load["key"])
        == {c for (c,) in promoted.run("select code from links")}
    )
