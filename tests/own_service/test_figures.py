"""What is measured with no help from the service."""

import json

import pytest

from cachelab.testing import Failed, Lab
from tests.labs import cachelab
from tests.own_service.files import BRIEF, LIGHT, SHOP

pytestmark = pytest.mark.servers
NEVER_USED = "never used the cache"


def test_a_service_that_skips_the_cache_is_told_and_tables_limit_its_load(shop):
    settings = {"service.env.HABITS": "no-cache count-visits", "workload.probes.rate": 0}
    every_table = shop.run(BRIEF, set=settings)
    one_table = shop.run(BRIEF, set=settings | {"service.tables": ["products"]})
    assert NEVER_USED in " ".join(every_table.report.notes)
    assert every_table.metric("db_read_share").low == pytest.approx(2, rel=0.25)
    assert one_table.metric("db_read_share").low == pytest.approx(1, rel=0.25)


def test_hit_rate_comes_from_the_caches_counters(shop):
    mix = {"workload.mix": {"read": 3, "absent_read": 1}, "workload.probes.rate": 0}
    run = shop.run(BRIEF, rate=200, set=mix)
    assert run.metric("hit_rate").low == pytest.approx(0.75, abs=0.1)
    assert NEVER_USED not in " ".join(run.report.notes)


def test_topology_aims_a_shipped_scenario_and_explain_finds_the_cause(tmp_path):
    forgetful = ["--set", "service.env.HABITS=forget-to-delete", "--duration", "1s"]
    shared = ["--set", "cache.shared=true", "--set", "regions={home: {}, away: {}}"]
    arguments = ["--topology", SHOP, "--workload", LIGHT, "--out", tmp_path, *forgetful, *shared]
    report = json.loads(cachelab("run", "steady", *arguments, "--json", exits=1).stdout)
    assert list(report["regions"]) == ["home", "away"]
    assert report["metrics"]["stuck_keys"] > 0
    explanations = json.loads(cachelab("explain", tmp_path, "--json", "--most", "20").stdout)
    probes = [one for one in explanations if one["key"].startswith("p")]
    assert {one["cause"] for one in probes} == {"lost delete"}
    assert {one["metric"] for one in probes} == {"window_p99_ms", "stuck_keys"}
    assert "away" in {one["region"] for one in probes}


def test_writes_lost_in_a_failover_are_found(tmp_path):
    standby = {"regions.home": {"databases": 2}}
    with Lab(SHOP, runtime="process", set=standby, out=tmp_path) as lab:
        scenario = tmp_path / "failover.yaml"
        scenario.write_text(
            "duration: 4s\nsettle: 0\nfaults:\n"
            "- {at: 0.3s, do: partition, node: home-db-2, mode: refuse, for: 2.2s}\n"
            "- {at: 2s, do: kill-primary, tier: db, for: 1s}\n"
        )
        run = lab.run(scenario, workload=LIGHT)
        assert run.report.metrics["lost_writes"] > 0
        with pytest.raises(Failed, match=r"cause +lost write"):
            run.assert_passes("lost_writes=0")
