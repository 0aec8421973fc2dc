import json
from pathlib import Path

import pytest

from tests.labs import cachelab
from tests.own_service.files import SHOP

CARELESS = (
    *("--set", "service.command=${python} -m tests.explore.careless"),
    *("--set", "service.migrate=${python} -m tests.own_service.shop migrate"),
    *("--set", "service.directory=../.."),
    *("--set", "regions.home.apps=1"),
)


@pytest.mark.servers
def test_a_lost_delete_is_found_and_shrunk_to_a_scenario_that_fails_by_itself(tmp_path):
    quick = ("--duration=1s", "--settle=0", "--reruns=1", "--rate=200", "--first")
    among = ("--fault=reset", "--fault=sql", "--target=*.cache-home", "--target=db lock")
    arguments = (SHOP, *CARELESS, *quick, *among, "--runtime=process", "--out=found")
    printed = cachelab("explore", *arguments, exits=1, cwd=tmp_path).stdout

    (finding,) = json.loads((tmp_path / "found" / "explore.json").read_text())["findings"]
    assert [(it["do"], it["link"]) for it in finding["faults"]] == [
        ("reset", "home-app-1.cache-home")
    ]
    assert "sql" in finding["sightings"][0]["faults"]
    assert "Reproduced in 1 of 1 reruns" in printed
    assert "# stuck_keys: key" in Path(tmp_path, finding["scenario"]).read_text()
    rerun = cachelab(*finding["command"].split()[1:], "--json", exits=1, cwd=tmp_path)
    assert json.loads(rerun.stdout)["metrics"]["stuck_keys"] > 0
