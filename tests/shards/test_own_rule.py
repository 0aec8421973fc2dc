"""A service that places keys by a rule that cachelab does not know."""

from pathlib import Path

import pytest

from cachelab.testing import InputError, Lab

pytestmark = pytest.mark.servers

LIGHT = {
    "workload.keys": 20,
    "workload.mix": {"read": 70, "update": 30},
    "workload.probes.rate": 0,
    "workload.timeout": "1s",
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    topology = Path(__file__).with_name("notes.yaml")
    with Lab(topology, runtime="process", out=tmp_path_factory.mktemp("runs")) as lab:
        yield lab


def test_true_values_are_found_on_whichever_shard_has_them(lab):
    run = lab.run(duration="1s", rate=20, set=LIGHT)
    run.assert_passes("stuck_keys<=0", "wrong_finals<=0", "phantom_reads<=0")
    assert len(set(lab.database_urls)) == 2
    with pytest.raises(InputError, match="use `database_urls`"):
        _ = lab.database_url


def test_a_service_that_leaves_a_shard_unused_is_refused(lab):
    with pytest.raises(InputError, match="never queried shard 2"):
        lab.run(duration="1s", rate=20, set=LIGHT | {"service.env.SHARDS_USED": 1})
