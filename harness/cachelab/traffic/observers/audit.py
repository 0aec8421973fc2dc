"""The surviving timeline's commits, and the writes that a failover discarded."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from cachelab.history.folder import polars_schema
from cachelab.history.manifest import Failover
from cachelab.history.schema import KEY_SHARDS
from cachelab.lab.nodes import postgres
from cachelab.lab.state import LabState
from cachelab.spec.topology import Topology

_CLOCK_READINGS = 5
_CLOCK_ERROR_NS = 2_000_000
_NEVER_NS = 2**62
_CHANGES = """
select (extract(epoch from stamp) * 1e6)::bigint * 1000 - %s, (lsn - '0/0')::bigint,
    old_token, new_token, %s
from cachelab.commits where coalesce(new_token, old_token) ~ %s
"""
_CHANGE_COLUMNS = pl.Schema(
    {"time_ns": pl.Int64, "lsn": pl.Int64, "was": pl.String, "value": pl.String, "shard": pl.Int64}
)


class _Change(NamedTuple):
    time_ns: int
    was: str | None
    value: str | None


def clock_offset_ns(state: LabState) -> int:
    """The servers' wall clock less the host's monotonic one. A Docker VM has a clock of its own."""
    readings = []
    with postgres.connect(state, state.primaries[0]) as cursor:
        for _ in range(_CLOCK_READINGS):
            asked_ns = time.monotonic_ns()
            cursor.execute("select (extract(epoch from clock_timestamp()) * 1e6)::bigint * 1000")
            took_ns = time.monotonic_ns() - asked_ns
            readings.append((took_ns, cursor.fetchall()[0][0] - asked_ns - took_ns // 2))
    return int(min(readings)[1])


def read_commits(
    state: LabState, history: pl.DataFrame, namespace: int, offset_ns: int
) -> pl.DataFrame:
    """Each surviving change of one of the run's keys: `key`, and the `_CHANGE_COLUMNS`."""
    rows = []
    for shard in state.shards:
        with postgres.connect(state, shard.primary, postgres.SERVICE_DATABASE) as cursor:
            cursor.execute(_CHANGES, [offset_ns, shard.number, f"^v{namespace}-"])
            rows += cursor.fetchall()
    changes = pl.DataFrame(rows, _CHANGE_COLUMNS, orient="row")
    keys = history.filter(op="write").select("key", token="value").unique("token")
    with_tokens = changes.with_columns(token=pl.coalesce("value", "was"))
    return with_tokens.join(keys, on="token").drop("token").sort("shard", "lsn")


def locate_keys(history: pl.DataFrame, commits: pl.DataFrame, topology: Topology) -> pl.DataFrame:
    """Each written key's shard: where it was last committed or, if nowhere, where it belongs.

    A key is left out if neither is known.
    """
    committed = dict(commits.sort("time_ns").select("key", "shard").rows())
    shards, shard_of = topology.database.shards, topology.service.shard_of
    keys = history.filter(op="write")["key"].unique()
    rows = [(key, committed.get(key) or shard_of(key, shards)) for key in keys]
    return pl.DataFrame(rows, polars_schema(KEY_SHARDS), orient="row").drop_nulls()


def mark_lost(
    history: pl.DataFrame,
    commits: pl.DataFrame,
    homes: pl.DataFrame,
    failovers: Sequence[Failover],
    regions: Mapping[str, str],
) -> pl.DataFrame:
    """Fill in `lost_ns`. `homes` is from `locate_keys`, and `regions` gives each node's region."""
    changes: dict[str, list[_Change]] = defaultdict(list)
    for key, *change in commits.select("key", *_Change._fields).rows() if failovers else ():
        changes[key].append(_Change(*change))
    history = history.with_row_index("row")
    lost_ns: dict[int, int] = {}
    for failover in failovers:
        first_loss_ns: dict[str, int] = {}
        elsewhere = homes.filter(pl.col("shard") != failover.shard)
        exposed = history.join(elsewhere, on="key", how="anti", maintain_order="left")
        for write in _in_doubt(exposed, commits, failover, regions).iter_rows(named=True):
            key = write["key"]
            follows_a_loss = first_loss_ns.get(key, _NEVER_NS) < write["end_ns"]
            if write["row"] not in lost_ns and not _survived(write, changes[key], follows_a_loss):
                lost_ns[write["row"]] = max(failover.promoted_ns, write["end_ns"])
                if write["outcome"] == "ok":
                    first_loss_ns.setdefault(key, write["start_ns"])
    marks = pl.col("row").replace_strict(lost_ns, default=None, return_dtype=pl.Int64)
    return history.with_columns(lost_ns=marks).drop("row")


def _in_doubt(
    history: pl.DataFrame, commits: pl.DataFrame, failover: Failover, regions: Mapping[str, str]
) -> pl.DataFrame:
    """The writes that the old primary may have taken after the last commit that survived it.

    One that was acknowledged earlier and is missing was never stored: no failover excuses that.
    """
    before_fork = commits.filter(pl.col("lsn") <= failover.fork_lsn, shard=failover.shard)
    safe_until_ns = max(before_fork["time_ns"], default=0) - _CLOCK_ERROR_NS
    start_ns, outcome = pl.col("start_ns"), pl.col("outcome")
    # Until it is fenced, it takes its own region's writes, and any others not yet repointed.
    still_leads_there = (pl.col("region") == regions[failover.old_primary]) | (
        start_ns < (failover.repointed_ns or _NEVER_NS)
    )
    in_split_brain = still_leads_there & (start_ns < (failover.fenced_ns or _NEVER_NS))
    return history.filter(
        pl.col("op") == "write",
        (outcome == "unknown") | ((outcome == "ok") & (pl.col("end_ns") >= safe_until_ns)),
        (start_ns < failover.promoted_ns) | in_split_brain,
    ).sort("start_ns")


def _survived(write: dict[str, Any], changes: list[_Change], follows_a_loss: bool) -> bool:
    if write["value"] is not None and write["instance"] is not None:
        return any(change.value == write["value"] for change in changes)
    # A delete, or a fault's SQL, may have no token of its own, so it is matched by its time.
    from_ns = write["start_ns"] - _CLOCK_ERROR_NS
    to_ns = write["end_ns"] + _CLOCK_ERROR_NS if write["outcome"] == "ok" else _NEVER_NS
    during = [change for change in changes if from_ns <= change.time_ns <= to_ns]
    if any(change.value in (write["value"], change.was) for change in during):
        return True
    earlier = [change for change in changes if change.time_ns < from_ns]
    had_nothing_to_delete = not earlier or earlier[-1].value is None
    return write["value"] is None and had_nothing_to_delete and not follows_a_loss
