"""The Python API, without the plugin."""

import math
from types import SimpleNamespace

import pytest
import requests

from cachelab.faults import catalogue
from cachelab.runner.session import Session
from cachelab.spec.faults import Flush
from cachelab.testing import Failed, Inconclusive, InputError, Lab
from tests.own_service.files import BRIEF, SHOP

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    with Lab(SHOP, runtime="process", set={"regions.home.apps": 1}, out=out) as lab:
        yield lab


def status(lab):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"{lab.url('home')}/products/none", timeout=30).status_code


def test_a_fault_bites_inside_its_block_and_is_healed_after_an_error(shop):
    with pytest.raises(ZeroDivisionError), shop.fault("kill", role="cache") as fault:
        assert fault.nodes == ["home-cache-1"]
        assert status(shop) == 502
        raise ZeroDivisionError
    assert status(shop) == 404


def test_faults_under_load_are_judged_by_phase(shop):
    with shop.load(BRIEF, duration="5s") as run:
        run.wait("600ms")
        with shop.fault("flap", role="cache", mode="refuse", down="2s"):
            run.wait("500ms")
        with pytest.raises(InputError, match="no result"):
            run.assert_passes()
        with pytest.raises(InputError, match="under way"):
            shop.run(BRIEF)
    run.assert_passes("error_rate:before<=0.2", "error_rate:during>=0.3")
    run.assert_breaks("error_rate:home:during<=0.01")
    with pytest.raises(Failed, match="Expected proof that phantom_reads=0 breaks"):
        run.assert_breaks("phantom_reads=0")
    with pytest.raises(Inconclusive, match="too few samples"):
        run.assert_passes("window_p99_ms:before<=60000")
    with pytest.raises(Inconclusive, match="too few samples"):
        run.metric("window_p99_ms:before")
    with pytest.raises(InputError, match="no metric 'eror_rate'"):
        run.assert_passes("eror_rate=0")


def test_a_failure_carries_the_verdict_and_the_explanation(shop):
    forgetful = {"service.env.HABITS": "forget-to-delete", "workload.probes.rate": 15}
    run = shop.run(BRIEF, set=forgetful)
    with pytest.raises(Failed, match=r"(?s)FAIL.*broken +stuck_keys.*cause +lost delete.*explain"):
        run.assert_passes()
    assert (run.path / "report.html").is_file()
    assert run.metric("window_p50_ms").high == math.inf


def test_an_unconfirmed_fault_never_passes_even_if_its_error_is_caught(shop, monkeypatch):
    monkeypatch.setitem(catalogue.INJECTORS, Flush, lambda strike, _: strike.begin("a dud"))
    with shop.load(BRIEF) as run, pytest.raises(Inconclusive, match="no effect"):
        with shop.fault("flush"):
            pytest.fail("the block ran")
    for assertion in (
        shop.assert_unexamined_runs_pass,
        lambda: run.assert_breaks("reads=0"),
        lambda: run.metric("reads"),
    ):
        with pytest.raises(Inconclusive, match="did not bite"):
            assertion()


def test_a_block_or_a_fault_that_outlasts_its_load_is_inconclusive(shop):
    with shop.fault("latency", role="cache", add="20ms"), shop.load(BRIEF) as run:
        run.wait("1.2s")
    with pytest.raises(Inconclusive, match=r"(?s)outlasted the load.*still held"):
        run.assert_passes()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("partiton", {}, "no fault 'partiton'.*partition"),
        ("kill", {"rol": "cache"}, "unknown key 'rol'.*role"),
        ("kill", {"role": "cache", "for": "1s"}, "as long as its block"),
        ("partition", {"region": "mars"}, "no region 'mars'"),
        ("drop-events", {}, "only a scenario's control"),
    ],
)
def test_a_wrong_fault_is_refused(shop, name, options, message):
    with pytest.raises(InputError, match=message), shop.fault(name, **options):
        pass


def test_a_wrong_load_is_refused(shop):
    with pytest.raises(InputError, match=r"no option 'duraton'.*duration"):
        shop.run(duraton="1s")
    with pytest.raises(InputError, match="not up"):
        Lab(SHOP).run()


def test_no_second_lab_starts_that_nothing_would_take_down(monkeypatch):
    started, servers = [], SimpleNamespace(progress=print)
    monkeypatch.setattr(Session, "fresh_lab", lambda *_: started.append(1) or servers)
    with Lab(SHOP) as lab, pytest.raises(InputError, match="already up"), lab:
        pass
    with pytest.raises(InputError, match="not up"):
        lab.reset()
    assert started == [1]
