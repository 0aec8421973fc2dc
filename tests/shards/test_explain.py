"""A stale read is explained by its own shard's log. The write is acknowledged at 1,000 ms."""

import pytest

from cachelab.checks.evidence import Evidence
from cachelab.checks.explain import explain_evidence
from cachelab.checks.verdict import judge
from cachelab.history.manifest import NodeRecord
from tests.checks.runs import ns, samples, save_run, write
from tests.checks.test_explain import CACHED, WRITES, event, roles, west_read


@pytest.mark.parametrize(("replayed_at", "cause"), [(2_500, "replica lag"), (1_040, "unknown")])
def test_another_shards_log_and_deletes_prove_nothing(tmp_path, replayed_at, cause):
    def positions(shard, lsn):
        return samples(lambda _: 0, range(shard, 3_000, 50), f"west-db-{shard}", lsn=lsn)

    run = save_run(
        tmp_path,
        [*WRITES, west_read("old", 2_000), write("other", "x", 1_300)],
        nodes=[
            NodeRecord(name=f"west-db-{it}", role="db", region="west", db_shard=it) for it in (1, 2)
        ],
        key_shards=[{"key": "other", "shard": 1}, {"key": "k", "shard": 2}],
        commits=[{"time_ns": ns(1_001), "key": "k", "value": "new", "lsn": 700}],
        database_samples=positions(1, 9_000) + positions(2, lambda at: 700 + (at >= replayed_at)),
        cache_events=[CACHED, event("del", 1_350, key="other")],
        cache_samples=roles(9_000),
    )
    [explanation] = explain_evidence(Evidence.of_run(run), judge(run))
    assert explanation.cause == cause
