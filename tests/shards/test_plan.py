"""What several shards mean for names, placeholders and faults, before anything starts."""

from pathlib import Path

import polars as pl
import pytest

from cachelab.errors import InputError
from cachelab.faults import catalogue
from cachelab.lab import lifecycle
from cachelab.lab.plan import Plan
from cachelab.lab.truth import merge_truth
from cachelab.spec.faults import CATALOGUE
from cachelab.traffic.observers.audit import locate_keys
from tests.labs import topology

NOTES = Path(__file__).with_name("notes.yaml")
ON_1, ON_2 = "d", "a"  # CRC-32 0x98dd4acc and 0xe8b7be43


@pytest.fixture(scope="module")
def sharded():
    return topology("two-region", "database.shards=2")


def test_only_several_shards_show_in_names(sharded):
    one, two = Plan(topology("two-region")), Plan(sharded)
    assert not any("shard" in name for name in one.endpoints)
    assert [node.name for node in two.having("db", "invalidator", db_shard=2)] == [
        "virginia-db-1-shard2",
        "virginia-db-2-shard2",
        "virginia-invalidator-shard2",
        "frankfurt-db-1-shard2",
        "frankfurt-invalidator-shard2",
    ]
    assert two.links["frankfurt-app-1.shard2.db-read"].db_shard == 2
    assert two.links["frankfurt-invalidator-shard2.db-read"].db_shard == 2
    assert sharded.infrastructure() != topology("two-region").infrastructure()


@pytest.mark.parametrize("placeholder", ["db.write.url", "db.read.port", "shard"])
def test_an_app_cannot_be_given_just_one_shard(placeholder):
    given = topology(NOTES, f"service.env.ONE=${{{placeholder}}}")
    with pytest.raises(InputError, match="With several shards, only `migrate`"):
        lifecycle.up(None, given, "process", print)


def test_direct_writes_need_to_know_a_keys_shard():
    with pytest.raises(InputError, match=r"give `service\.shard_by`"):
        topology(NOTES, "service.sql.delete=delete from notes where id = ${key}")


@pytest.mark.parametrize(
    ("do", "options", "told"),
    [
        ("capacity", {"shard": 3}, "there is no Postgres shard 3"),
        ("partition", {"shard": 2}, "`shard` needs a `role`"),
        ("flush", {"shard": 2}, "is of Postgres shard 2"),
        ("kill", {"role": "app", "shard": 1}, "is of Postgres shard 1"),
        ("promote", {"to": "frankfurt-db-1-shard1", "shard": 2}, "is not of shard 2"),
    ],
)
def test_a_shard_that_a_fault_would_ignore_is_refused(sharded, do, options, told):
    with pytest.raises(InputError, match=told):
        catalogue.check(sharded, CATALOGUE[do].model_validate(options))


@pytest.mark.parametrize(("do", "options"), [("kill-primary", {"tier": "db"}), ("replica-lag", {})])
def test_another_shards_primary_is_no_standby(do, options):
    alone = topology(NOTES, "regions.home.databases=1")
    with pytest.raises(InputError, match="needs a Postgres standby"):
        catalogue.check(alone, CATALOGUE[do].model_validate(options))


def test_a_fault_without_a_shard_is_saved_as_baselines_have_it():
    assert "shard" not in CATALOGUE["kill-primary"](tier="db").model_dump()
    assert "shard" not in CATALOGUE["capacity"]().model_dump()
    assert CATALOGUE["capacity"](shard=2).model_dump()["shard"] == 2


def test_a_key_has_one_true_value_or_none_is_given(sharded):
    crc32, own_rule = sharded.service, topology(NOTES).service
    swapped = [{ON_1: None, ON_2: "x", "gone": None}, {ON_1: "y", ON_2: None, "gone": None}]
    assert merge_truth(own_rule, swapped) == {ON_1: "y", ON_2: "x", "gone": None}
    with pytest.raises(InputError, match="is on shard 1, but `shard_by: crc32` puts it on shard 2"):
        merge_truth(crc32, swapped)
    with pytest.raises(InputError, match="on shards 1 and 2"):
        merge_truth(own_rule, [{ON_1: "x"}, {ON_1: "y"}])


def test_a_key_that_no_shard_committed_is_placed_only_by_a_known_rule(sharded):
    history = pl.DataFrame({"op": "write", "key": [ON_1, ON_2]})
    commits = pl.DataFrame({"time_ns": 1, "key": ON_1, "shard": 1})
    assert dict(locate_keys(history, commits, sharded).rows()) == {ON_1: 1, ON_2: 2}
    assert dict(locate_keys(history, commits, topology(NOTES)).rows()) == {ON_1: 1}
