import polars as pl
import pytest

from cachelab.errors import InputError
from cachelab.traffic.driver import Traffic
from tests.traffic.bench import phantoms, run_load

pytestmark = pytest.mark.servers

CLIENT = """
import requests
from cachelab.traffic.client import NotApplied

class Links:
    def __init__(self, base_url):
        self.url = base_url + "/links/"

    def login(self):
        self.session = requests.Session()
        self.session.headers["authorization"] = "member"

    def read(self, key):
        reply = self.session.get(self.url + key)
        return reply.text if reply.ok else None

    def write(self, key, value):
        reply = self.session.put(self.url + key, value)
        if reply.status_code == 503:
            raise NotApplied("shed")
        reply.raise_for_status()
"""
LOCUSTFILE = """
from locust import HttpUser, constant, task

class Visitor(HttpUser):
    host = "http://127.0.0.1:{port}"
    wait_time = constant(0.05)

    @task
    def browse(self):
        self.client.get("/about", headers={{"authorization": "member"}})
"""
OWN = {"requests": None, "client": "own.py:Links", "seed": "api"}


def test_a_client_class_drives_everything_beside_a_locustfile(bench, monkeypatch):
    def guard(handler):
        if handler.headers["authorization"] != "member":
            return handler.answer(401)
        status = {"k0-0": 503, "k0-1": 500}.get(handler.key)
        return handler.command == "PUT" and status and handler.answer(status)

    monkeypatch.setenv("HTTP_PROXY", f"http://{bench.east.instance.authority}")
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("http_proxy", raising=False)
    (bench.path / "own.py").write_text(CLIENT)
    (bench.path / "visitors.py").write_text(LOCUSTFILE.format(port=bench.east.server_port))
    api = OWN | {"locustfile": "visitors.py", "locustfile_users": 2}
    options = {"rate": 80, "mix": {"read": 1, "update": 1}, "probes": {"rate": 5}}
    with bench.seeded("1s", api=api, **options) as traffic:
        bench.east.intercept = bench.west.intercept = guard
        traffic.preflight(patient=True)
        run_load(traffic)
        assert traffic.sweep().missed_keys == 0
    history = bench.history()
    assert set(history.filter(outcome="ok")["source"]) == {"setup", "load", "probe", "sweep"}
    assert phantoms(history).is_empty()
    assert history.filter(pl.col("value").is_null()).is_empty()
    troubled = history.filter(pl.col("outcome") != "ok").select("key", "outcome")
    assert set(troubled.rows()) == {("k0-0", "fail"), ("k0-1", "unknown")}
    for app in (bench.east, bench.west):
        paths = {path for _, _, path, _ in app.arrivals}
        assert "/about" in paths
        assert all(path.startswith("/") for path in paths)  # a proxy is sent whole URLs


@pytest.mark.parametrize(
    ("api", "text", "told"),
    [
        (OWN, CLIENT, "needs the method delete"),
        ({"locustfile": "own.py"}, "\n1 / 0", r"ZeroDivisionError.*own\.py, line 2"),
    ],
)
def test_a_mistake_in_the_users_code_is_bad_input(bench, api, text, told):
    (bench.path / "own.py").write_text(text)
    job = bench.job(api=api, mix={"delete": 1})
    with Traffic(job) as traffic, pytest.raises(InputError, match=told):
        traffic.read_once()
    assert bench.east.arrivals == []
