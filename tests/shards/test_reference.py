"""The reference service on two shards."""

import zlib

import polars as pl
import pytest
from rich.console import Console

from cachelab.history.folder import RunFolder
from cachelab.history.schema import HISTORY, KEY_SHARDS
from cachelab.lab.nodes import postgres
from cachelab.runner.experiment import Options
from cachelab.runner.standing import run_load
from cachelab.spec.faults import KillPrimary
from tests.labs import Shortener, running_lab

pytestmark = pytest.mark.servers

KEYS = {1: "d", 2: "a"}


@pytest.fixture(scope="module")
def lab():
    with running_lab("process", "sharded-database") as lab:
        yield lab


def stored(lab, shard):
    with postgres.connect(lab.state, lab.state.shard(shard).primary, "app") as cursor:
        cursor.execute("select code from links")
        return {code for (code,) in cursor}


def test_rows_are_split_and_each_shards_changes_are_invalidated(lab):
    virginia, frankfurt = Shortener(lab, "virginia"), Shortener(lab, "frankfurt")
    for shard, key in KEYS.items():
        virginia.put(key, "old")
        frankfurt.cache(key, "old")
        with postgres.connect(lab.state, lab.state.shard(shard).primary, "app") as cursor:
            cursor.execute("update links set url = 'new'")
        frankfurt.cache(key, "new")
        assert stored(lab, shard) == {key}


def test_one_shards_failover_leaves_the_other_writing(lab, tmp_path):
    sets = ("workload.keys=100", "workload.probes.rate=0")
    options = Options(workload="write-heavy", sets=sets, duration="2s", rate=150)
    kill = KillPrimary(tier="db", shard=2, at="500ms", length="1s")
    report = run_load(lab, kill, options, ["load"], tmp_path, Console(quiet=True)).report
    assert lab.state.primaries == ["virginia-db-1-shard1", "virginia-db-2-shard2"]
    assert [report.metrics[it] for it in ("stuck_keys", "wrong_finals", "phantom_reads")] == [0] * 3
    folder = RunFolder(tmp_path)
    manifest = folder.read_manifest()
    assert (manifest.doubts, manifest.sweep.missed_keys) == ([], 0)
    for shard in KEYS:
        assert {zlib.crc32(key.encode()) % 2 + 1 for key in stored(lab, shard)} == {shard}

    [fault] = manifest.faults
    writes = folder.scan(HISTORY).filter(op="write").join(folder.scan(KEY_SHARDS), on="key")
    untouched = writes.filter(shard=1).collect()
    assert untouched.filter(pl.col("start_ns").is_between(fault.start_ns, fault.end_ns)).height
    assert untouched["error"].count() == untouched["lost_ns"].count() == 0
