"""Explain a breach that concerns one key: a wrong read, a wrong final or a lost write."""

import polars as pl

from cachelab.checks.causes import find_cause
from cachelab.checks.evidence import Evidence
from cachelab.checks.explanation import Cause, Explanation, Step, with_faults
from cachelab.checks.operations import IS_OK, IS_READ, IS_WRITE
from cachelab.checks.timeline import MILLISECOND_NS, NEVER_NS
from cachelab.checks.trail import TIME_NS, Row, Trail, first_row, last_row
from cachelab.spec.invariant import Metric

_EVENT_WORDS = {"del": "invalidated", "set": "set", "expired": "expired", "evicted": "evicted"}


def rows_of_keys(evidence: Evidence, keys: list[str]) -> pl.DataFrame:
    """The keys' operations in order of start, with their text and each write's `settled_ns`."""
    wanted = pl.col("key").is_in(keys)
    # Compacting keeps the history's order, so the two line up.
    served_by = pl.col("tier").replace("gutter-miss", "database")
    text = evidence.history.filter(wanted).select("value", served_by, "client").collect()
    settled = (
        evidence.writes.filter(wanted).group_by("version", "start_ns").agg(pl.min("settled_ns"))
    )
    rows = evidence.operations.filter(wanted).drop("tier").hstack(text)
    return rows.join(settled, on=["version", "start_ns"], how="left").sort("start_ns", "end_ns")


def explain_key(evidence: Evidence, rows: pl.DataFrame, metric: Metric, found: Row) -> Explanation:
    """`found` is the offending operation, and `rows` include those of its key."""
    rows = rows.filter(pl.col("key") == found["key"])
    same = (
        pl.col(name).eq_missing(found[name]) for name in ("op", "version", "start_ns", "region")
    )
    operation = first_row(rows, IS_OK, *same)
    assert operation
    cause: Cause | None
    if operation["op"] == "write":
        cause, why = "lost write", "It was acknowledged, but is not on the surviving timeline."
        headline, steps = "an acknowledged write was lost", _write_steps(operation)
    elif found["last_source"] is None:
        cause, headline = None, f"{_shown(operation)} came from no write"
        why, steps = _phantom(rows, operation)
    else:
        cause, why, steps = _outdated(evidence, rows, operation, found["last_source"])
        stale_ms = found["staleness_ns"] / MILLISECOND_NS
        headline = f"stale by {stale_ms:,.1f} ms" if stale_ms else "an older value was read"
    region = f" in {operation['region']}" if operation["region"] else ""
    from_ns = operation["start_ns"] - max(found.get("staleness_ns", 0), 0)
    until_ns = max(operation["end_ns"], operation["lost_ns"] or -NEVER_NS)
    return Explanation(
        title=f"{metric}: key {operation['key']!r}{region}, {headline}",
        metric=metric,
        region=operation["region"],
        key=operation["key"],
        cause=cause,
        evidence=why,
        steps=with_faults(steps, evidence.timeline, from_ns, until_ns),
    )


def _phantom(rows: pl.DataFrame, read: Row) -> tuple[str, list[Step]]:
    write = first_row(rows, IS_WRITE, pl.col("version") == read["version"])
    if write is None:
        return "No write of this key has that value.", [_read_step(read)]
    why = "failed" if write["outcome"] == "fail" else "began only after the read had ended"
    return f"The write of that value {why}.", [*_write_steps(write), _read_step(read)]


def _outdated(
    evidence: Evidence, rows: pl.DataFrame, read: Row, last_source: int
) -> tuple[Cause, str, list[Step]]:
    writes = rows.filter(IS_WRITE, pl.col("outcome") != "fail")
    origin = evidence.writes.row(last_source, named=True)
    same_value = pl.col("version") == read["version"]
    source = first_row(writes, same_value, pl.col("start_ns") == origin["start_ns"])
    steps = [*(_write_steps(source) if source else []), _read_step(read)]
    if origin["lost_ns"] is not None and origin["lost_ns"] < read["start_ns"]:
        return "lost write", "The value comes from a write that a failover had discarded.", steps

    standing = writes.filter(~same_value, pl.col("lost_ns").fill_null(NEVER_NS) > read["end_ns"])
    missed = first_row(standing.sort("settled_ns"), pl.col("start_ns") > origin["settled_ns"])
    final = last_row(rows, pl.col("op") == "final", IS_OK)
    if missed is None and final:  # overlapping writes: the final shows which one won
        missed = last_row(standing, pl.col("version") == final["version"])
    if final and read["source"] == "sweep" and read["op"] == "read":
        steps.append(_read_step(final))
    if missed is None:
        return "unknown", "No recorded write accounts for the database's value.", steps
    steps += _write_steps(missed)
    if read["op"] == "final":
        return "lost write", "The database does not hold a write that it acknowledged.", steps

    trail = Trail(evidence, rows, read, missed)
    return *find_cause(trail), [*steps, *_trail_steps(trail), *_other_read_steps(trail)]


def _trail_steps(trail: Trail) -> list[Step]:
    lacked, had = trail.replica
    steps = [
        Step(time_ns=sample["time_ns"], text=f"{sample['node']} {text}")
        for sample, text in ((lacked, "does not have the write yet"), (had, "has the write by now"))
        if sample
    ]
    read_ns, is_set = trail.read["start_ns"], pl.col("event") == "set"
    removals = trail.events.filter(~is_set, trail.missed["start_ns"] <= TIME_NS)
    on_node = first_row(trail.node_events, ~is_set)
    # Another node's removal matters only if the one that served the read missed it.
    missed_it = on_node is None or on_node["time_ns"] > read_ns
    events = [
        first_row(removals, read_ns >= TIME_NS) if missed_it else None,
        on_node,
        last_row(trail.node_events, is_set, trail.read["end_ns"] >= TIME_NS),
    ]
    return steps + [
        Step(time_ns=event["time_ns"], text=f"{_EVENT_WORDS[event['event']]} on {event['node']}")
        for event in events
        if event
    ]


def _other_read_steps(trail: Trail) -> list[Step]:
    read, reads = trail.read, trail.local_reads
    same_value = pl.col("version") == read["version"]
    earlier = reads.filter(
        same_value, pl.col("start_ns").is_between(trail.due_ns, read["start_ns"], "none")
    )
    steps = []
    if first := first_row(earlier):
        steps.append(_read_step(first, f"the first of {earlier.height + 1:,} such reads"))
    in_session = (
        IS_READ & IS_OK & (pl.col("client") == read["client"]) if read["client"] else pl.lit(False)
    )
    newer = pl.col("version") == trail.missed["version"]
    if seen := last_row(trail.rows, in_session, newer, pl.col("end_ns") < read["start_ns"]):
        steps.append(_read_step(seen, "the same client"))
    if fresh := first_row(reads, ~same_value, pl.col("start_ns") > read["start_ns"]):
        steps.append(_read_step(fresh, "the next read of another value"))
    return steps


def _write_steps(write: Row) -> list[Step]:
    what = "delete" if write["value"] is None else f"write of {_shown(write)}"
    outcome = {"ok": "acknowledged", "fail": "failed", "unknown": "got no answer"}[write["outcome"]]
    by = f" (client {write['client']})" if write["client"] else ""
    steps = [Step(time_ns=write["end_ns"], text=f"{what} {outcome}{by}")]
    if write["outcome"] == "unknown" and write["settled_ns"] != NEVER_NS:
        steps.append(Step(time_ns=write["settled_ns"], text=f"a read shows the {what} took effect"))
    if write["lost_ns"] is not None:
        steps.append(Step(time_ns=write["lost_ns"], text=f"{what} lost in a failover"))
    return steps


def _read_step(read: Row, remark: str = "") -> Step:
    if read["op"] == "final":
        return Step(time_ns=read["start_ns"], text=f"the database finally holds {_shown(read)}")
    who = read["instance"] or read["region"]
    text = f"{'sweep ' * (read['source'] == 'sweep')}read{f' at {who}' if who else ''}"
    text += f" returns {_shown(read)}{f' from the {tier}' if (tier := read['tier']) else ''}"
    return Step(time_ns=read["start_ns"], text=f"{text} ({remark})" if remark else text)


def _shown(operation: Row) -> str:
    value = operation["value"]
    return "nothing" if value is None else repr(value if len(value) <= 40 else f"{value[:37]}...")
