"""Any SQL, with the changes that it makes recorded as writes."""

import time
from pathlib import Path

import psycopg2
from psycopg2.extensions import cursor as Cursor

from cachelab.errors import LabError
from cachelab.faults import targets
from cachelab.faults.strike import Strike
from cachelab.history.recorder import Recorder
from cachelab.history.schema import HISTORY
from cachelab.lab.database import SERVICE_TABLES_SQL
from cachelab.lab.nodes import postgres
from cachelab.lab.state import LabState, Shard
from cachelab.lab.truth import read_truth
from cachelab.lab.waiting import wait_for
from cachelab.spec import faults

_RECORDING_WAIT_S = 15
_QUOTED_CHARACTERS = 60


def run_sql(strike: Strike, fault: faults.Sql) -> None:
    quoted = " ".join(fault.sql.split())[:_QUOTED_CHARACTERS]
    with targets.aiming_at_shards(strike, fault) as shards:
        primaries = [shard.primary for shard in shards]
        strike.begin(f"SQL{targets.on_shard(fault)}: {quoted}", nodes=primaries)
    # Outside the lab's lock, since the statements may take any time.
    run_path = strike.lab.store.current_run()
    changed = sum(_commit(strike.state, shard, fault.sql, run_path) for shard in shards)
    if run_path:
        strike.note(f"{changed:,} keys changed")
    strike.confirm(lambda: True)  # every shard has committed, or `_commit` would have raised


def _commit(state: LabState, shard: Shard, statements: str, run_path: Path | None) -> int:
    """Returns how many of the run's keys changed."""
    api = state.topology.service
    try:
        with postgres.connect(state, shard.primary, postgres.SERVICE_DATABASE) as cursor:
            cursor.execute("begin")
            keys = _hold_writers(cursor, run_path, state.runs - 1) if run_path else []
            start_ns = time.monotonic_ns()
            before = read_truth(cursor, api, keys)
            cursor.execute(statements)
            after = read_truth(cursor, api, keys)
            cursor.execute("commit")
            end_ns = time.monotonic_ns()
    except psycopg2.Error as error:
        raise LabError(f"the SQL failed on {shard.primary}: {str(error).strip()}") from None
    changed = {key: value for key, value in after.items() if value != before[key]}
    if run_path:
        recorder = Recorder(run_path, HISTORY)
        shared = {"op": "write", "start_ns": start_ns, "end_ns": end_ns, "outcome": "ok"}
        shared |= {"region": state.region_of(shard), "source": "setup"}
        for key, value in changed.items():
            row = shared | {"key": key, "value": value}
            recorder.rows.append(tuple(row.get(column) for column in HISTORY.columns))
        recorder.flush()
    return len(changed)


def _hold_writers(cursor: Cursor, run_path: Path, namespace: int) -> list[str]:
    """Block writes, so that any difference is this fault's. Returns every key written so far."""
    from cachelab.history.folder import RunFolder  # slow to import, unless in a run, as here

    cursor.execute(SERVICE_TABLES_SQL)
    cursor.execute(f"lock {', '.join(name for name, _, _ in cursor)} in exclusive mode")
    inserted = "select new_token from cachelab.commits where old_token is null and new_token ~ %s"
    cursor.execute(inserted, [f"^v{namespace}-"])
    committed = {token for (token,) in cursor}

    def recorded_keys() -> list[str] | None:
        history = RunFolder(run_path).scan(HISTORY).filter(op="write")
        writes = history.select("key", "value").collect()
        return writes["key"].unique().to_list() if committed <= set(writes["value"]) else None

    return wait_for(recorded_keys, "the latest inserts to be recorded", _RECORDING_WAIT_S)
