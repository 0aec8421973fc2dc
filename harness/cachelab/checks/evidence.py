"""What a run or an imported history offers, loaded once and shared by all the metrics."""

from functools import cached_property

import polars as pl

from cachelab.checks.operations import IS_OK, IS_READ, IS_WRITE, compact
from cachelab.checks.sources import trace_reads
from cachelab.checks.timeline import Span, Timeline
from cachelab.errors import InputError
from cachelab.history.folder import RunFolder, polars_schema
from cachelab.history.manifest import Manifest
from cachelab.history.schema import HISTORY, Table

_IS_LOAD = (pl.col("source") == "load") & (pl.col("op") != "final")


class Evidence:
    """A history, with the run around it if there is one."""

    def __init__(
        self, history: pl.LazyFrame, run: RunFolder | None = None, *, preloaded: bool = False
    ) -> None:
        self.manifest: Manifest | None = run.read_manifest() if run else None
        self.history = history
        self.preloaded = preloaded
        self.operations = compact(history)
        self._run = run
        self._tables: dict[str, pl.DataFrame] = {}

    @classmethod
    def of_run(cls, run: RunFolder) -> "Evidence":
        """Load a run folder, finished or not."""
        try:
            return cls(run.scan(HISTORY), run)
        except (pl.exceptions.PolarsError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"the history in {run.path} is damaged: {cause}") from None

    def scan(self, table: Table) -> pl.LazyFrame:
        """One of the run's other tables. An imported history has none of their rows."""
        return self._run.scan(table) if self._run else pl.LazyFrame(schema=polars_schema(table))

    def table(self, table: Table) -> pl.DataFrame:
        """The same, in order of time, and read only once."""
        if table.name not in self._tables:
            self._tables[table.name] = self.scan(table).sort("time_ns").collect()
        return self._tables[table.name]

    @cached_property
    def timeline(self) -> Timeline:
        """Where the manifest does not say when the load ran, the history does."""
        manifest = self.manifest
        start_ns = manifest.load_start_ns if manifest else None
        end_ns = manifest.load_end_ns if manifest else None
        if start_ns is None or end_ns is None:
            first_ns, last_ns = (
                self.operations.lazy()
                .filter(_IS_LOAD)
                .select(pl.col("due_ns").min(), pl.col("start_ns").max() + 1)
                .collect()
                .row(0)
            )
            start_ns = (first_ns or 0) if start_ns is None else start_ns
            end_ns = start_ns if last_ns is None else last_ns
        if manifest:
            return Timeline(Span(start_ns, end_ns), manifest.regions, manifest.faults)
        regions = sorted(self.operations["region"].unique().drop_nulls())
        return Timeline(Span(start_ns, end_ns), regions, None)

    @cached_property
    def unaudited_ns(self) -> tuple[int, ...]:
        """The failovers of a run that was killed before it could tell which writes they lost."""
        if not self.manifest or self.manifest.finished or self.operations["lost_ns"].count():
            return ()
        return tuple(
            max(failover.promoted_ns, failover.fenced_ns or 0)
            for failover in self.manifest.failovers
        )

    @cached_property
    def _traced(self) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        writes, seen = trace_reads(
            self.operations, preloaded=self.preloaded, unaudited_ns=self.unaudited_ns
        )
        return writes, seen.filter(IS_READ), seen.filter(~IS_READ)

    @property
    def writes(self) -> pl.DataFrame:
        """The writes that may have taken effect, by version and start."""
        return self._traced[0]

    @property
    def reads(self) -> pl.DataFrame:
        """The `ok` reads, each with its `last_source` and `staleness_ns`."""
        return self._traced[1]

    @property
    def finals(self) -> pl.DataFrame:
        """The `ok` finals, judged as reads."""
        return self._traced[2]

    @cached_property
    def acknowledged(self) -> pl.DataFrame:
        """The `ok` writes."""
        return self.operations.filter(IS_WRITE & IS_OK)

    @property
    def load(self) -> pl.DataFrame:
        """The load's operations, with whether each `failed`: one aborted on purpose did not."""
        aborted = IS_WRITE & (pl.col("outcome") == "fail") & pl.col("error").is_null()
        return self.operations.with_columns(failed=~IS_OK & ~aborted).filter(_IS_LOAD)

    @cached_property
    def requests(self) -> pl.DataFrame:
        """The load's requests. A multi-get is one, with counts of its keys."""
        rows = self.load.lazy().with_columns(
            read=IS_READ,
            direct=IS_WRITE & pl.col("instance").is_null(),
            keys_read=(IS_READ & pl.col("sent")).cast(pl.UInt32),
            keys_tiered=(IS_READ & IS_OK & pl.col("hit").is_not_null()).cast(pl.UInt32),
            keys_hit=(IS_READ & IS_OK & pl.col("hit").fill_null(False)).cast(pl.UInt32),
        )
        counts = ["keys_read", "keys_tiered", "keys_hit"]
        largest = ["start_ns", "end_ns", "read", "failed", "direct", "sent"]
        columns = ["region", "due_ns", *largest, *counts]
        multi_gets = (
            rows.filter(pl.col("request").is_not_null())
            .group_by("request", "region", "due_ns")
            .agg(pl.col(largest).max(), pl.col(counts).sum())
        )
        single = rows.filter(pl.col("request").is_null())
        return pl.concat([single.select(columns), multi_gets.select(columns)]).collect()
