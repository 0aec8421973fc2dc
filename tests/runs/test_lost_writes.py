"""Which writes a failover discarded, given the surviving commits."""

import polars as pl
import pytest

from cachelab.history.folder import polars_schema
from cachelab.history.manifest import Failover
from cachelab.history.schema import HISTORY
from cachelab.traffic.observers.audit import mark_lost
from cachelab.traffic.observers.reads import ReadFilter, unfinished_reads

MS = 1_000_000
REGIONS = {"old": "virginia", "new": "frankfurt"}
FIRST = (100, "a", None, "v1")


def write(at_ms, value, outcome="ok", key="a", region="virginia", took_ms=10):
    times = {"start_ns": at_ms * MS, "end_ns": (at_ms + took_ms) * MS}
    where = {"region": region, "instance": "app"}
    return {"op": "write", "key": key, "value": value, "outcome": outcome, **times, **where}


def lost_ms(writes, commits=(), fenced_ms=900, on_shard_2=()):
    """Shard 1 forks at 500 ms and is promoted at 1,000 ms. A commit's position is its time."""
    rows = [(at * MS, at, *change, 1) for at, *change in (FIRST, (500, "z", None, "z1"), *commits)]
    rows += [(at * MS, 0, *change, 2) for at, *change in on_shard_2]
    columns = ["time_ns", "lsn", "key", "was", "value", "shard"]
    surviving = pl.DataFrame(sorted(rows), columns, orient="row")
    failover = Failover(
        old_primary="old",
        new_primary="new",
        promoted_ns=1000 * MS,
        fork_lsn=500,
        repointed_ns=1100 * MS,
        fenced_ns=fenced_ms * MS,
    )
    history = pl.DataFrame([write(95, "v1"), *writes], polars_schema(HISTORY))
    homes = surviving.select("key", "shard")
    marked = mark_lost(history, surviving, homes, [failover], REGIONS)["lost_ns"]
    assert marked[0] is None
    return [at and at // MS for at in marked[1:]]


def test_a_lost_write_that_is_later_overwritten_is_still_lost():
    assert lost_ms([write(600, "v2"), write(1200, "v3")], [(1205, "a", "v1", "v3")]) == [1000, None]


def test_a_write_that_timed_out_is_lost_from_its_end_unless_it_survived():
    assert lost_ms([write(600, "v2", "unknown", took_ms=5000)]) == [5600]
    assert lost_ms([write(400, "v2", "unknown", took_ms=5000)], [(405, "a", "v1", "v2")]) == [None]


def test_a_failover_does_not_excuse_a_write_that_was_never_stored():
    assert lost_ms([write(200, "v2"), write(1200, "v3"), write(600, "v4", "fail")]) == [None] * 3


def test_a_delete_is_lost_if_the_row_is_still_there():
    assert lost_ms([write(600, None)]) == [1000]
    assert lost_ms([write(495, None)], [(499, "a", "v1", None)]) == [None]


def test_a_delete_of_nothing_is_lost_only_after_a_lost_insert():
    assert lost_ms([write(600, None, key="b")]) == [None]
    assert lost_ms([write(600, "b1", key="b"), write(700, None, key="b")]) == [1000, 1000]


def test_in_a_split_brain_only_the_old_primarys_region_goes_on_losing():
    writes = [write(1500, "v2"), write(1500, None, key="b", region="frankfurt"), write(2500, "v3")]
    assert lost_ms(writes, fenced_ms=2000) == [1510, None, None]


def test_a_write_sent_before_its_region_was_repointed_can_be_lost():
    writes = [write(1050, "v2", region="frankfurt"), write(1200, "v3", region="frankfurt")]
    assert lost_ms(writes, fenced_ms=2000) == [1060, None]


def test_a_failover_does_not_excuse_a_write_that_another_shard_never_stored():
    writes = [write(600, "b2", key="b"), write(650, None, key="b"), write(600, "v2")]
    assert lost_ms(writes, on_shard_2=[(100, "b", None, "b1")]) == [None, None, 1000]


def test_another_shards_commits_say_nothing_of_when_the_fork_was():
    assert lost_ms([write(600, "v2")], on_shard_2=[(1500, "b", None, "b1")]) == [1000]


@pytest.mark.parametrize(
    ("query", "counts"),
    [
        ("select url from links where code = $1", True),
        ('/* orm */ SELECT "links"."url" FROM "links"', True),
        ("with hot as (select * from public.links) select * from hot", True),
        ("select * from links for update", True),
        ("select 1", False),
        ("select * from links_archive", False),
        ("update links set url = $1", False),
        ("with gone as (delete from links returning *) select * from gone", False),
    ],
)
def test_what_counts_as_a_database_read(query, counts):
    assert ReadFilter(["links"])(query) == counts


def test_each_unfinished_read_in_a_log_counts_once():
    log = (
        "10.000 [1] app LOG:  could not send data to client: Broken pipe\n"
        "10.000 [1] app STATEMENT:  select url from links\n"
        "10.001 [1] app FATAL:  connection to client lost\n"
        "10.001 [2] app ERROR:  canceling statement due to statement timeout\n"
        "10.001 [1] app STATEMENT:  select url from links\n"
        "10.002 [2] app CONTEXT:  while sleeping\n"
        "10.002 [2] app STATEMENT:  select url\n\tfrom links\n"
        "10.003 [3] cachelab ERROR:  division by zero\n"
        "10.003 [3] cachelab STATEMENT:  select 1 / 0 from links\n"
    )
    assert list(unfinished_reads(log, ReadFilter(["links"]))) == [10_001_000_000, 10_002_000_000]
