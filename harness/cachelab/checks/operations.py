"""A history in the compact form that the metrics work on: no column holds plain text."""

import polars as pl

from cachelab.history.schema import CHOICES

NOT_SENT = "not sent"
"""How the error of a request begins when the load generator's in-flight cap held it back."""

IS_OK = pl.col("outcome") == "ok"
IS_READ = pl.col("op") == "read"
IS_WRITE = pl.col("op") == "write"
IS_PROBE = pl.col("source") == "probe"
IS_HIT = ((pl.col("tier") == "cache") | (pl.col("tier") == "gutter")).fill_null(False)

_SPREAD = 0x9E3779B97F4A7C15  # odd, so no two keys get the same offset


def compact(history: pl.LazyFrame) -> pl.DataFrame:
    """Replace values by `version` and clients by `session`: 64-bit hashes, distinct per key."""
    key_offset = pl.col("key").to_physical().cast(pl.UInt64) * pl.lit(_SPREAD, pl.UInt64)
    return (
        history.with_columns(pl.col("key").cast(pl.Categorical(pl.Categories.random())))
        .select(
            "key",
            "start_ns",
            "end_ns",
            "lost_ns",
            "request",
            pl.col("due_ns").fill_null(pl.col("start_ns")),
            pl.col("op").cast(pl.Enum(CHOICES["op"])),
            pl.col("outcome").cast(pl.Enum(CHOICES["outcome"])).fill_null("ok"),
            pl.col("source").cast(pl.Enum(CHOICES["source"])).fill_null("load"),
            pl.col("region", "instance", "tier", "error").cast(pl.Categorical),
            version=pl.col("value").hash() + key_offset,
            absent=pl.col("value").is_null(),
            session=pl.when(pl.col("client").is_not_null()).then(
                pl.col("client").hash() + key_offset
            ),
            sent=~pl.col("error").str.starts_with(NOT_SENT).fill_null(False),
        )
        .collect(engine="streaming")
    )
