"""Match each read with the writes that it could have come from, and prove how stale it was.

A read's sources are the writes of its version that started by the time it ended. With each
version's writes in order of start, they are a prefix, so running maxima stored on the last source
answer every question about all of them.
"""

from typing import Literal

import polars as pl

from cachelab.checks.operations import IS_OK, IS_READ, IS_WRITE
from cachelab.checks.timeline import NEVER_NS

IS_PHANTOM = pl.col("last_source").is_null()
IS_STALE = pl.col("staleness_ns") > 0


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


def trace_reads(
    operations: pl.DataFrame, *, preloaded: bool = False, unaudited_ns: tuple[int, ...] = ()
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The writes that may have taken effect, and the `ok` reads and finals with their staleness.

    A read's `last_source` is a row number of the writes. With `preloaded`, keys may start with any
    value. `unaudited_ns` holds promotions whose lost writes were never identified.
    """
    reads = (
        operations.lazy()
        .filter(~IS_WRITE & IS_OK)
        .select("op", "source", "key", "version", "session", "region", "start_ns", "end_ns")
        .collect()
    )
    attempts = operations.filter(IS_WRITE)
    writes = attempts.filter(pl.col("outcome") != "fail").select(
        "key", "version", "absent", "start_ns", "end_ns", "lost_ns", ok=IS_OK
    )
    if preloaded:
        initial = _values_in_place(reads, writes, attempts.filter(pl.col("outcome") == "fail"))
    else:
        initial = operations.lazy().filter("absent").select("key", "version").unique().collect()
    long_ago = pl.lit(-NEVER_NS, pl.Int64)
    initial = initial.with_columns(start_ns=long_ago, end_ns=long_ago, ok=True)
    writes = _settle(pl.concat([initial, writes], how="diagonal"), reads)
    # A write stops outdating others once it is lost, or may have been.
    promotions = (pl.when(pl.col("start_ns") < time_ns).then(time_ns) for time_ns in unaudited_ns)
    writes = writes.with_columns(void_ns=pl.min_horizontal("lost_ns", *promotions))
    writes = _outdate(writes, writes.filter(pl.col("void_ns").is_null()), ["key"], "lost_ns")
    writes = writes.sort("version", "start_ns")

    last_source = _last_sources(reads, writes)
    outdated_ns = writes.select(pl.col("outdated_ns").cum_max().over("version")).to_series()
    outdated_ns = outdated_ns.gather(last_source)
    earlier = _outdated_by_doomed_writes(reads, writes)
    if earlier.height:
        outdated_ns = outdated_ns.scatter(earlier["row"], earlier["outdated_ns"])
    staleness_ns = (pl.col("start_ns") - outdated_ns).clip(0).fill_null(0)
    return writes, reads.with_columns(last_source=last_source, staleness_ns=staleness_ns)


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
        .drop("overwrite_ns", "overwritten_ns")
    )


def _last_sources(reads: pl.DataFrame, writes: pl.DataFrame) -> pl.Series:
    """Each read's last source in `writes`, which are sorted by version and start."""
    numbered = writes.select("version", written_ns="start_ns").with_row_index("last_source")
    version = pl.col("version")
    firsts = numbered.with_columns(repeated=version.eq_missing(version.shift(-1))).filter(
        version.ne_missing(version.shift(1))
    )
    matched = (
        reads.lazy()
        .select("version", "end_ns")
        .join(firsts.lazy(), on="version", how="left", maintain_order="left")
        .select(pl.when(pl.col("written_ns") <= pl.col("end_ns")).then("last_source"), "repeated")
        .collect()
    )
    # Most values are written once. Only the others need a search by time.
    rows = matched["repeated"].arg_true()
    searched = nearest(
        reads.select("version", "end_ns")[rows].with_columns(row=rows),
        numbered.join(firsts.filter("repeated"), on="version", how="semi", maintain_order="left"),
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
        .select("row", "key", "version", "end_ns")
        .collect()
    )
    affected = nearest(affected, epochs, by="key", time="end_ns", other_time="epoch_ns", side=">")
    standing = doomed.join(epochs, on="key").filter(pl.col("void_ns") >= pl.col("epoch_ns"))
    sources = writes.join(affected.select("version", "epoch_ns").unique(), on="version")
    group = ["version", "epoch_ns"]
    sources = (
        _outdate(sources, standing, ["key", "epoch_ns"], "outdated_ns")
        .sort("start_ns")
        .select(*group, "start_ns", pl.col("outdated_ns").cum_max().over(group))
    )
    return nearest(affected, sources, by=group, time="end_ns", other_time="start_ns", side="<=")
