"""Build small runs by hand. Times are in milliseconds from the start of the load."""

import polars as pl

from cachelab.checks.evidence import Evidence
from cachelab.history.folder import RunFolder, polars_schema
from cachelab.history.manifest import FaultRecord, Machine, Manifest, SweepRecord
from cachelab.history.schema import HISTORY, TABLES

ORIGIN_NS = 7_000_000_000_000


def ns(time_ms):
    return None if time_ms is None else ORIGIN_NS + round(time_ms * 1_000_000)


def operation(op, key, value, start, end=None, *, lost=None, due=None, **columns):
    region = columns.pop("region", "east")
    return {
        "op": op,
        "key": key,
        "value": value,
        "start_ns": ns(start),
        "end_ns": ns(start + 1 if end is None else end),
        "lost_ns": ns(lost),
        "due_ns": ns(start if due is None else due),
        "outcome": "ok",
        "source": "load",
        "region": region,
        "instance": f"{region}-app-1",
        **columns,
    }


def read(*arguments, **columns):
    return operation("read", *arguments, **columns)


def write(*arguments, **columns):
    return operation("write", *arguments, **columns)


def final(*arguments, **columns):
    return operation("final", *arguments, source="sweep", **columns)


def quiet_load(until=10_000, every=50, **columns):
    """Fresh reads in both regions, and a clean sweep."""
    rows = [write("calm", "c", -500, source="setup"), final("calm", "c", until + 1_100)]
    for region in ("east", "west"):
        rows += [read("calm", "c", at, region=region, **columns) for at in range(0, until, every)]
        rows.append(read("calm", "c", until + 1_000, region=region, source="sweep"))
    return rows


def fault(start, end, **fields):
    defaults = {"kind": "cut", "description": "cut the link", "confirmed_ns": ns(start)}
    return FaultRecord(start_ns=ns(start), end_ns=ns(end), **{**defaults, **fields})


def samples(reads_by, times=range(-100, 10_101, 50), node="east-db", **columns):
    """Database samples, with `reads_by(time)` as the counter."""
    defaults = {"incarnation": 1, "connections": 1, "primary": False, "serves_reads": True}
    return [
        {
            "time_ns": ns(time),
            "node": node,
            "region": node.split("-")[0],
            "reads": int(reads_by(time)),
            **defaults,
            **{name: cell(time) if callable(cell) else cell for name, cell in columns.items()},
        }
        for time in times
    ]


def frame(table, rows):
    return pl.DataFrame(rows, schema=polars_schema(table))


def imported(rows, **options):
    return Evidence(frame(HISTORY, rows).lazy(), **options)


def save_run(path, history, **parts):
    """`parts` are other tables' rows, by name, or fields of the manifest."""
    run = RunFolder(path)
    path.mkdir(exist_ok=True)
    parts["history"] = history
    for table in TABLES:
        if table.name in parts:
            run.write(table, frame(table, parts.pop(table.name)))
    defaults = {
        "name": "trial",
        "started_at": "2026-01-01T00:00:00Z",
        "command": ["run", "trial"],
        "seed": 1,
        "runtime": "process",
        "machine": Machine(system="Linux", architecture="x86_64", cores=2),
        "versions": {},
        "topology": {},
        "workload": {},
        "scenario": {},
        "invariants": [],
        "regions": ["east", "west"],
        "nodes": [],
        "load_start_ns": ns(0),
        "load_end_ns": ns(10_000),
        "sweep": SweepRecord(keys=1, missed_keys=0),
        "finished": True,
    }
    run.write_manifest(Manifest(**{**defaults, **parts}))
    return run


def bounds(readings, metric, region=None, phase=None):
    """The value and upper bound of one reading."""
    [found] = [r for r in readings if (r.metric, r.region, r.phase) == (metric, region, phase)]
    return found.value, found.upper
