"""A small saved run with a fault, stale reads and a breach of database load."""

import polars as pl

from cachelab.history.folder import RunFolder, polars_schema
from cachelab.history.manifest import FaultRecord, NodeRecord, SweepRecord
from cachelab.history.recorder import Recorder
from cachelab.history.schema import DATABASE_SAMPLES, HISTORY, STATEMENTS
from cachelab.spec.invariant import Invariant
from tests.gate.trials import manifest

MS = 1_000_000
HOSTILE = "</script><img src=x onerror=console.log(1)><!--<script>[red]{{7*7}}"


def operation(op, key, value, start_ms, region, source):
    return {
        "op": op,
        "key": key,
        "value": value,
        "start_ns": start_ms * MS,
        "due_ns": start_ms * MS,
        "end_ns": (start_ms + 1) * MS,
        "outcome": "ok",
        "region": region,
        "source": source,
        "instance": f"{region}-app",
        "tier": "cache" if op == "read" else None,
    }


def save_run(path, text="plain", *, still_running=False):
    """Three seconds, in which every name, key, value and statement holds `text`."""
    region, node = f"region {text}", f"db {text}"
    history = []
    for at_ms in range(1000, 4000, 100):
        key = f"{text} {at_ms}"
        history += [
            operation("write", key, f"old {text}", 0, region, "setup"),
            operation("read", key, f"old {text}", at_ms, region, "load"),
            operation("write", key, f"new {text}", at_ms + 9, region, "probe"),
            operation("read", key, f"old {text}", at_ms + 50, region, "probe"),
            operation("read", key, f"new {text}", at_ms + 52, region, "probe"),
        ]
    server = {"node": node, "region": region, "incarnation": 1, "connections": 1, "primary": True}
    tables = {
        HISTORY.name: history,
        DATABASE_SAMPLES.name: [
            server | {"time_ns": at_ms * MS, "reads": at_ms // 2} for at_ms in range(900, 4200, 50)
        ],
        STATEMENTS.name: [server | {"query": f"SELECT {text}", "calls": 1500}],
    }
    run = RunFolder(path)
    for table in (HISTORY, DATABASE_SAMPLES, STATEMENTS):
        rows = pl.DataFrame(tables[table.name], schema=polars_schema(table))
        if still_running:
            recorder = Recorder(path, table)
            recorder.rows += rows.rows()
            recorder.flush()
        else:
            run.write(table, rows)
    fault = FaultRecord(
        kind="pause",
        description=f"pause {text}",
        nodes=[node],
        start_ns=2000 * MS,
        confirmed_ns=2000 * MS,
        end_ns=3000 * MS,
    )
    run.write_manifest(
        manifest(
            name=text,
            description=text,
            command=["run", text],
            regions=[region],
            nodes=[NodeRecord(name=node, role="db", region=region)],
            invariants=[
                Invariant(metric="window_p50_ms", max=10),
                Invariant(metric="db_reads_peak_per_s", max=300),
            ],
            load_start_ns=1000 * MS,
            load_end_ns=4000 * MS,
            faults=[fault],
            sweep=SweepRecord(keys=0, missed_keys=0),
            notes=[text],
            finished=not still_running,
        )
    )
    return run
