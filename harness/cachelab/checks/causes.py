"""Name the cause of a stale read, only where the evidence shows it."""

import polars as pl

from cachelab.checks.explanation import Cause
from cachelab.checks.operations import IS_HIT, IS_WRITE
from cachelab.checks.timeline import MILLISECOND_NS
from cachelab.checks.trail import TIME_NS, Row, Trail, first_row, last_row

Finding = tuple[Cause, str]

_RECEIPT_NS = 20 * MILLISECOND_NS
"""Cache events are stamped on receipt, so one may follow the read that caused it by this much."""

_IS_SET = pl.col("event") == "set"
_IS_DELETE = pl.col("event") == "del"


def find_cause(trail: Trail) -> Finding:
    """The cause, and the evidence for it in a sentence."""
    read, (lacked, had) = trail.read, trail.replica
    if trail.missed["lost_ns"] is not None:
        return "lost write", "The newer write was acknowledged, but a failover discarded it."
    if lacked and lacked["time_ns"] >= read["start_ns"]:
        return "replica lag", f"{lacked['node']} had not replayed the write when the read began."
    if read["tier"] == "database":
        if had and had["time_ns"] <= read["start_ns"]:
            return (
                "unknown",
                f"The service says it read the database, yet {had['node']} had the write.",
            )
        return "replica lag", "The service read the old value from the region's database."
    removal = last_row(trail.node_events, ~_IS_SET, read["start_ns"] >= TIME_NS)
    if removal:
        return _after_removal(trail, removal)
    return (trail.node and _never_removed(trail)) or _lag(trail)


def _after_removal(trail: Trail, removal: Row) -> Finding:
    """The old entry was gone, so the value came back or came from somewhere else."""
    read, node = trail.read, trail.node
    sets = trail.node_events.filter(
        _IS_SET, TIME_NS.is_between(removal["time_ns"], read["end_ns"] + _RECEIPT_NS)
    )
    if sets.is_empty():
        return "in-process copy", f"{node} had dropped the key, yet the app served the old value."
    # A set may be a lease or a fresh fill, so it takes the reads to tell what the entry held.
    set_ns = sets["time_ns"][-1]
    fresh = trail.local_reads.filter(
        pl.col("version") == trail.missed["version"],
        pl.col("end_ns").is_between(set_ns - _RECEIPT_NS, read["start_ns"]),
    )
    fresh_hit = first_row(fresh, pl.col("start_ns") > set_ns, pl.col("tier").ne_missing("database"))
    if not fresh_hit and _filled_with_old_value(trail, sets):
        return "stale refill", f"After {node} dropped the key, a read put the old value back."
    if fresh.height:
        return "in-process copy", f"{node} held the new value, yet the app served the old one."
    return "unknown", f"{node} dropped the key and set it again, but no read shows to what."


def _never_removed(trail: Trail) -> Finding | None:
    """The entry outlived the write. None if its delete may merely have been late."""
    read, node, (lacked, had) = trail.read, trail.node, trail.replica
    elsewhere = trail.events.filter(
        _IS_DELETE, TIME_NS.is_between(trail.missed["start_ns"], read["start_ns"])
    )
    for delete in elsewhere.iter_rows(named=True):
        if (
            trail.was_primary(delete["node"], delete["time_ns"])
            and not trail.was_primary(str(node), delete["time_ns"])
            and trail.was_primary(str(node), read["start_ns"])
        ):
            return (
                "lost delete",
                f"{delete['node']} took the delete, but {node}, promoted later, never got it.",
            )
    later = first_row(trail.node_events, _IS_DELETE)
    if later and not _may_be_for_another_write(trail, later):
        return None
    same_value = pl.col("version") == read["version"]
    outlived_the_run = first_row(trail.local_reads, pl.col("source") == "sweep", same_value)
    if not _invalidator_moved_on(trail) and (later or not outlived_the_run):
        return None
    # Redis reports no delete of a key that it does not hold, so a late fill may have followed one.
    since_ns = lacked["time_ns"] if lacked else trail.due_ns
    sets = trail.node_events.filter(_IS_SET, TIME_NS.is_between(since_ns, read["end_ns"]))
    if _filled_with_old_value(trail, sets):
        return "stale refill", f"A read put the old value in {node} after the write."
    if had and had["time_ns"] <= read["start_ns"]:
        return "lost delete", f"{had['node']} had the write, but its delete never reached {node}."
    return None


def _lag(trail: Trail) -> Finding:
    """Blame the stage that is shown to have taken up the time."""
    read_ns, (lacked, had) = trail.read["start_ns"], trail.replica
    stale_ns = read_ns - trail.due_ns
    # A miss that returned the old value shows that the database still lacked the write.
    miss = last_row(
        trail.local_reads,
        pl.col("region").eq_missing(trail.read["region"]),
        pl.col("tier") == "database",
        pl.col("version") == trail.read["version"],
        pl.col("start_ns") < (min(had["time_ns"], read_ns) if had else read_ns),
    )
    lacked_ns = max(
        lacked["time_ns"] if lacked else trail.due_ns, miss["start_ns"] if miss else trail.due_ns
    )
    if lacked_ns - trail.due_ns > stale_ns / 2:
        waited_ms = (lacked_ns - trail.due_ns) / MILLISECOND_NS
        return (
            "replica lag",
            f"The region's database lacked the write for {waited_ms:,.0f} ms or more.",
        )
    delete = first_row(trail.node_events, _IS_DELETE)
    if had and delete and read_ns - had["time_ns"] > stale_ns / 4:
        waited_ms = (delete["time_ns"] - had["time_ns"]) / MILLISECOND_NS
        return (
            "invalidator lag",
            f"The delete came {waited_ms:,.0f} ms after {had['node']} had the write.",
        )
    if not had and not lacked:
        return "unknown", "Nothing shows when the region's database had the write."
    if not delete:
        return "unknown", "Nothing shows when the key was invalidated."
    return (
        "unknown",
        "The samples are too far apart to tell the replica's lag from the invalidator's.",
    )


def _filled_with_old_value(trail: Trail, sets: pl.DataFrame) -> bool:
    """Whether one of `sets` came during a read of the old value that was no cache hit."""
    misses = trail.local_reads.filter(pl.col("version") == trail.read["version"], ~IS_HIT)
    next_set = misses.join_asof(sets, left_on="start_ns", right_on="time_ns", strategy="forward")
    return bool(next_set.filter(pl.col("end_ns") + _RECEIPT_NS >= TIME_NS).height)


def _may_be_for_another_write(trail: Trail, delete: Row) -> bool:
    began = pl.col("start_ns").is_between(trail.missed["start_ns"], delete["time_ns"], "right")
    return first_row(trail.rows, IS_WRITE, began) is not None


def _invalidator_moved_on(trail: Trail) -> bool:
    """Whether, before the read, the node took a delete that only a later write accounts for."""
    deletes = trail.region_events.filter(
        _IS_DELETE,
        trail.shares_the_shard,
        pl.col("node") == trail.node,
        TIME_NS.is_between(trail.due_ns, trail.read["start_ns"]),
    )
    first_written = (
        trail.evidence.operations.filter(
            IS_WRITE, pl.col("end_ns") >= trail.evidence.timeline.load.start_ns
        )
        .group_by(pl.col("key").cast(pl.String))
        .agg(pl.col("start_ns").min())
    )
    later = pl.col("start_ns").is_between(trail.due_ns, TIME_NS)
    return bool(deletes.join(first_written, on="key").filter(later).height)
