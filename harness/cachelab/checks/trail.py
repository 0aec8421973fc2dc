"""Follow one write from the database to the cache of the region where a read missed it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from cachelab.checks.evidence import Evidence
from cachelab.checks.operations import IS_OK, IS_READ
from cachelab.checks.timeline import NEVER_NS, SECOND_NS
from cachelab.history.schema import (
    CACHE_EVENTS,
    CACHE_SAMPLES,
    COMMITS,
    DATABASE_SAMPLES,
    KEY_SHARDS,
)

Row = dict[str, Any]
TIME_NS = pl.col("time_ns")


def first_row(rows: pl.DataFrame, *conditions: pl.Expr) -> Row | None:
    """The first row that meets the conditions."""
    return next(rows.filter(True, *conditions).head(1).iter_rows(named=True), None)


def last_row(rows: pl.DataFrame, *conditions: pl.Expr) -> Row | None:
    """The last row that meets the conditions."""
    return next(rows.filter(True, *conditions).tail(1).iter_rows(named=True), None)


@dataclass(frozen=True)
class Trail:
    """A read, the write that it should have seen, and what the servers showed in between."""

    evidence: Evidence
    rows: pl.DataFrame
    """The key's operations in order of start, with their text."""
    read: Row
    missed: Row

    @property
    def due_ns(self) -> int:
        """When the read's value stopped being the right one."""
        return int(min(self.missed["settled_ns"], self.read["start_ns"]))

    @cached_property
    def local_reads(self) -> pl.DataFrame:
        """The key's `ok` reads that went through the same cache."""
        return self.rows.filter(IS_READ, IS_OK, self._shares_the_cache)

    @cached_property
    def _shares_the_cache(self) -> pl.Expr:
        manifest = self.evidence.manifest
        if manifest and manifest.topology.get("cache", {}).get("shared"):
            return pl.col("region").is_not_null()
        return pl.col("region").eq_missing(self.read["region"])

    @cached_property
    def _shard(self) -> int | None:
        home = first_row(self.evidence.table(KEY_SHARDS), pl.col("key") == self.read["key"])
        return int(home["shard"]) if home else None

    @cached_property
    def shares_the_shard(self) -> pl.Expr:
        """Whether a row's key is on this key's Postgres shard, and so in the same log."""
        homes = self.evidence.table(KEY_SHARDS)
        elsewhere = homes.filter(pl.col("shard").ne_missing(self._shard))["key"]
        return ~pl.col("key").is_in(elsewhere.implode())

    @cached_property
    def replica(self) -> tuple[Row | None, Row | None]:
        """The last sample in which the region's database lacked the write, and the next."""
        missed = self.missed
        commits = self.evidence.table(COMMITS).filter(
            pl.col("key") == missed["key"], pl.col("value").eq_missing(missed["value"])
        )
        commit = first_row(commits.sort("lsn"), missed["start_ns"] <= TIME_NS)
        if commit is None:
            return None, None
        nodes = self.evidence.nodes
        of_other_shards = [node.name for node in nodes if node.db_shard not in (None, self._shard)]
        samples = self.evidence.table(DATABASE_SAMPLES).filter(
            "serves_reads",
            ~pl.col("node").is_in(of_other_shards),
            pl.col("region").eq_missing(self.read["region"]),
            pl.col("lsn").is_not_null(),
        )
        failovers = self.evidence.failovers
        # A deposed primary's log is on another timeline, so its positions prove nothing.
        deposed = pl.col("primary") & pl.col("node").is_in(
            [one.old_primary for one in failovers if one.promoted_ns < missed["end_ns"]]
        )
        samples = samples.filter(~deposed)
        before = last_row(samples, missed["end_ns"] >= TIME_NS)
        had = first_row(samples, missed["start_ns"] <= TIME_NS, pl.col("lsn") > commit["lsn"])
        if before and had and before["primary"] and had["node"] == before["node"]:
            return None, {**had, "time_ns": self.due_ns}
        until_ns = had["time_ns"] if had else NEVER_NS
        return last_row(samples, TIME_NS.is_between(self.due_ns, until_ns, closed="left")), had

    @cached_property
    def events(self) -> pl.DataFrame:
        """The key's events on the region's cache nodes."""
        return self.region_events.filter(pl.col("key") == self.read["key"])

    @cached_property
    def region_events(self) -> pl.DataFrame:
        """Every key's events on the region's cache nodes."""
        return self.evidence.table(CACHE_EVENTS).filter(self._shares_the_cache)

    @cached_property
    def node(self) -> str | None:
        """The cache node that held the key for this read, if events and samples point to one."""
        gutters = {node.name for node in self.evidence.nodes if node.role == "gutter"}
        holders = {
            node
            for node in self.events["node"].unique()
            if (node in gutters) == (self.read["tier"] == "gutter")
        }
        if len(holders) > 1:
            holders = {node for node in holders if self.was_primary(node, self.read["start_ns"])}
        return holders.pop() if len(holders) == 1 else None

    def was_primary(self, node: str, time_ns: int) -> bool:
        """By the node's nearest sample; one that was not answering then was no primary."""
        distance_ns = (TIME_NS - time_ns).abs()
        samples = self.evidence.table(CACHE_SAMPLES).filter(
            pl.col("node") == node, distance_ns < SECOND_NS // 2
        )
        sample = first_row(samples.sort(distance_ns))
        return bool(sample and sample["primary"])

    @cached_property
    def node_events(self) -> pl.DataFrame:
        """What that node did with the key since the write began."""
        return self.events.filter(
            pl.col("node").eq_missing(self.node), self.missed["start_ns"] <= TIME_NS
        )
