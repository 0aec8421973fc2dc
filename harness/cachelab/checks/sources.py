"""Match each read with the writes that it could have come from, and prove how stale it was.

A read's sources are the writes of its version that started by the time it ended. With each
version's writes in order of start, they are a prefix, so running maxima stored on the last source
answer every question about all of them.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import polars as pl

from cachelab.checks.operations import IS_OK, IS_READ, IS_WRITE
from cachelab.checks.timeline import NEVER_NS

IS_PHANTOM = pl.col("last_source").is_null()
IS_STALE = pl.col("staleness_ns") > 0

_READ_COLUMNS = ("op", "source", "key", "version", "session", "region", "start_ns", "end_ns")
_VERSION = pl.col("version")
_FOLLOWED = _VERSION.eq_missing(_VERSION.shift(-1))
_FOLLOWS = _VERSION.eq_missing(_VERSION.shift(1))


def nearest(
    rows: pl.DataFrame,
    others: pl.DataFrame,
    *,
    by: str | list[str],
    time: str,
    other_time: str,
    side: Literal["<", "<=", ">"],
) -> pl.DataFrame:
    """Join each row to the nearest of its group's `others` with `other_time` `side` `time`."""
    return rows.sort(time).join_asof(
        others.sort(other_time, maintain_order=True),
        left_on=time,
        right_on=other_time,
        by=by,
        strategy="forward" if side == ">" else "backward",
        allow_exact_matches=side == "<=",
        check_sortedness=False,
    )


class Traced(NamedTuple):
    """A history's writes, and what was read of them."""

    writes: pl.DataFrame
    """Those that may have taken effect, by version and start. For a write and the earlier ones of
    its version: `first_start_ns`, `all_settled_ns`, and the `next_start_ns` of any write after."""
    reads: pl.DataFrame
    """The `ok` reads, with `staleness_ns`, and `last_source`: a row number of `writes`."""
    finals: pl.DataFrame
    """The `ok` finals, judged as reads."""


def of_source(writes: pl.DataFrame, column: str) -> pl.Expr:
    """A column of each read's last source."""
    return pl.lit(writes[column].rechunk()).gather(pl.col("last_source"))


def possibly_lost_ns(unaudited_ns: Sequence[int]) -> pl.Expr:
    """When a write was lost or, if a later promotion was never audited, may have been."""
    later = (pl.when(pl.col("start_ns") < time_ns).then(time_ns) for time_ns in unaudited_ns)
    return pl.min_horizontal("lost_ns", *later)


def trace_reads(
    operations: pl.DataFrame, *, preloaded: bool = False, unaudited_ns: Sequence[int] = ()
) -> Traced:
    """Judge every read.

    With `preloaded`, keys may start with any value. `unaudited_ns` holds promotions whose lost
    writes were never identified.
    """
    seen = operations.lazy().filter(IS_OK).select(*_READ_COLUMNS)
    finals = seen.filter(pl.col("op") == "final").collect()
    reads = pl.concat([seen.filter(IS_READ).collect(), finals], rechunk=True)
    attempts = operations.lazy().filter(IS_WRITE)
    columns = ["key", "version", "absent", "start_ns", "end_ns", "lost_ns"]
    writes = attempts.filter(pl.col("outcome") != "fail").select(*columns, ok=IS_OK).collect()
    if preloaded:
        failed = attempts.filter(pl.col("outcome") == "fail").collect()
        initial = _values_in_place(reads, writes, failed)
    else:
        initial = operations.select("key", "version").filter(operations["absent"])
        initial = initial.filter(_VERSION.is_first_distinct())
    long_ago = pl.lit(-NEVER_NS, pl.Int64)
    initial = initial.with_columns(start_ns=long_ago, end_ns=long_ago, ok=True)
    writes = _settle(pl.concat([initial, writes], how="diagonal"), reads)
    writes = writes.with_columns(void_ns=possibly_lost_ns(unaudited_ns))
    # A write that is ever lost outdates others only until then, which is dealt with apart.
    lasting = writes.filter(pl.col("start_ns") > -NEVER_NS).with_columns(
        settled_ns=pl.when(pl.col("void_ns").is_null()).then("settled_ns").otherwise(NEVER_NS)
    )
    writes = _accumulate(_outdate(writes, lasting, ["key"], "lost_ns"))

    reads = reads.with_columns(last_source=_last_sources(reads, writes))
    staleness_ns = _staleness_ns(reads, of_source(writes, "all_outdated_ns"))
    redone = _outdated_by_doomed_writes(reads, writes)
    staleness_ns.scatter(redone["row"], _staleness_ns(redone, pl.col("outdated_ns")))
    reads = reads.with_columns(staleness_ns=staleness_ns)
    return Traced(writes, reads.head(reads.height - finals.height), reads.tail(finals.height))


def _staleness_ns(reads: pl.DataFrame, outdated_ns: pl.Expr) -> pl.Series:
    staleness_ns = (pl.col("start_ns") - outdated_ns).clip(0).fill_null(0)
    return reads.lazy().select(staleness_ns).collect().to_series().rechunk()


def _values_in_place(
    reads: pl.DataFrame, writes: pl.DataFrame, failed: pl.DataFrame
) -> pl.DataFrame:
    """Per key, the first value seen that no write, not even a rolled-back one, accounts for."""
    tried = pl.concat(
        [
            writes.select("version", "start_ns"),
            failed.filter(~pl.col("absent")).select("version", "start_ns"),
        ]
    ).sort("version", "start_ns")
    unexplained = reads.filter(_last_sources(reads, tried).is_null())
    return (
        unexplained.sort("end_ns", "start_ns").unique("key", keep="first").select("key", "version")
    )


def _settle(writes: pl.DataFrame, reads: pl.DataFrame) -> pl.DataFrame:
    """Add `settled_ns`: when each write had certainly taken effect."""
    unknown = writes.filter(~pl.col("ok") & ~pl.col("absent")).select("version")
    telling = (
        writes.join(unknown, on="version", how="semi")
        .filter(pl.col("version").is_unique())
        .select("version", written_ns="start_ns")
    )
    first_seen = (
        reads.lazy()
        .filter(IS_READ)
        .join(telling.lazy(), on="version")
        .filter(pl.col("end_ns") >= pl.col("written_ns"))
        .group_by("version")
        .agg(seen_ns=pl.col("end_ns").min())
        .collect()
    )
    settled_ns = pl.when("ok").then("end_ns").otherwise("seen_ns").fill_null(NEVER_NS)
    return writes.join(first_seen, on="version", how="left").select(
        "key", "version", "start_ns", "lost_ns", settled_ns=settled_ns
    )


def _outdate(writes: pl.DataFrame, later: pl.DataFrame, by: list[str], latest: str) -> pl.DataFrame:
    """Set `outdated_ns`: the first settling of one of `later` that began after it, or `latest`."""
    overwrites = later.sort("start_ns").select(
        *by,
        overwrite_ns="start_ns",
        overwritten_ns=pl.col("settled_ns").cum_min(reverse=True).over(by),
    )
    return (
        nearest(writes, overwrites, by=by, time="settled_ns", other_time="overwrite_ns", side=">")
        .with_columns(outdated_ns=pl.min_horizontal("overwritten_ns", latest).fill_null(NEVER_NS))
        .drop("overwritten_ns")
    )


def _accumulate(writes: pl.DataFrame) -> pl.DataFrame:
    """Group the writes by version in order of start, and add the running figures."""
    writes = (
        writes.sort("version")
        .with_columns(
            first_start_ns="start_ns",
            all_settled_ns="settled_ns",
            all_outdated_ns="outdated_ns",
            next_start_ns=pl.col("overwrite_ns").fill_null(NEVER_NS),
        )
        .drop("overwrite_ns")
    )
    # Windows over many tiny groups are slow, and most values are written once.
    repeated = (
        writes.filter(_FOLLOWED | _FOLLOWS)
        .sort("version", "start_ns")
        .with_columns(
            pl.col("first_start_ns").first().over("version"),
            pl.col("all_settled_ns", "all_outdated_ns", "next_start_ns").cum_max().over("version"),
        )
    )
    return pl.concat([writes.filter(~_FOLLOWED & ~_FOLLOWS), repeated], rechunk=True)


def _last_sources(reads: pl.DataFrame, writes: pl.DataFrame) -> pl.Series:
    """Each read's last source in `writes`, which are grouped by version in order of start."""
    writes = writes.select("version", written_ns="start_ns", repeated=_FOLLOWED | _FOLLOWS)
    writes = writes.with_row_index("last_source")
    firsts = writes.filter(~_FOLLOWS)
    first = _VERSION.replace_strict(
        firsts["version"], firsts["last_source"], default=None, return_dtype=pl.UInt32
    )
    matched = (
        reads.select("end_ns", last_source=first)
        .lazy()
        .select(
            pl.when(of_source(writes, "written_ns") <= pl.col("end_ns")).then("last_source"),
            repeated=of_source(writes, "repeated"),
        )
        .collect()
    )
    # Only a value that was written more than once needs a search by time.
    rows = matched["repeated"].arg_true()
    searched = nearest(
        reads.select("version", "end_ns")[rows].with_columns(row=rows),
        writes.filter("repeated"),
        by="version",
        time="end_ns",
        other_time="written_ns",
        side="<=",
    )
    return matched["last_source"].rechunk().scatter(searched["row"], searched["last_source"])


def _outdated_by_doomed_writes(reads: pl.DataFrame, writes: pl.DataFrame) -> pl.DataFrame:
    """Redo the reads that ended before a write of their key was lost: for them it still counts.

    Reads with the same next loss (`epoch_ns`) see the same writes, so they share the work.
    """
    doomed = writes.filter(pl.col("settled_ns") < pl.col("void_ns"))
    epochs = doomed.select("key", epoch_ns="void_ns").unique()
    reach = doomed.group_by("key").agg(
        from_ns=pl.col("settled_ns").min(), until_ns=pl.col("void_ns").max()
    )
    affected = (
        reads.lazy()
        .select("key", "version", "start_ns", "end_ns")
        .with_row_index("row")
        .join(reach.lazy(), on="key")
        .filter(pl.col("start_ns") > pl.col("from_ns"), pl.col("end_ns") < pl.col("until_ns"))
        .select("row", "key", "version", "start_ns", "end_ns")
        .collect()
    )
    affected = nearest(affected, epochs, by="key", time="end_ns", other_time="epoch_ns", side=">")
    standing = doomed.join(epochs, on="key").filter(pl.col("void_ns") >= pl.col("epoch_ns"))
    sources = writes.join(affected.select("version", "epoch_ns").unique(), on="version")
    group = ["version", "epoch_ns"]
    sources = (
        _outdate(sources, standing, ["key", "epoch_ns"], "outdated_ns")
        .sort("start_ns")
        .select(*group, pl.col("outdated_ns").cum_max().over(group), written_ns="start_ns")
    )
    return nearest(affected, sources, by=group, time="end_ns", other_time="written_ns", side="<=")
