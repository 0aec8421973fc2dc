"""What a run or an imported history offers, loaded once and shared by all the metrics."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import polars as pl

from cachelab.checks.operations import IS_HIT, IS_OK, IS_READ, IS_WRITE, compact
from cachelab.checks.sources import Traced, trace_reads
from cachelab.checks.timeline import NEVER_NS, Scope, Span, Timeline
from cachelab.errors import InputError
from cachelab.history.folder import RunFolder, polars_schema
from cachelab.history.manifest import Manifest
from cachelab.history.schema import HISTORY, Table

IS_TIMED_READ = pl.col("keys_read") > 0
"""Among requests: a read that was sent, whatever came of it."""
IS_CACHE_READ = (pl.col("tier") == "cache") & pl.col("single") & ~pl.col("failed")
"""Among requests: a read of one key that the cache served."""

_KEY_COUNTS = ("keys_read", "keys_tiered", "keys_hit")
_IS_LOAD = (pl.col("source") == "load") & (pl.col("op") != "final")


@contextmanager
def _reading(run: RunFolder, table: Table) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError, ValueError, KeyError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{run.path}: its {table.name} table is damaged: {cause}") from None


class Evidence:
    """A history, with the run around it if there is one."""

    def __init__(
        self, history: pl.LazyFrame, run: RunFolder | None = None, *, preloaded: bool = False
    ) -> None:
        self.manifest: Manifest | None = run.read_manifest() if run else None
        self.nodes = self.manifest.nodes if self.manifest else []
        self.failovers = self.manifest.failovers if self.manifest else []
        self.history = history
        self.preloaded = preloaded
        self.operations = compact(history)
        self._run = run
        self._tables: dict[str, pl.DataFrame] = {}

    @classmethod
    def of_run(cls, run: RunFolder) -> "Evidence":
        """Load a run folder, finished or not."""
        with _reading(run, HISTORY):
            return cls(run.scan(HISTORY), run)

    def table(self, table: Table) -> pl.DataFrame:
        """One of the run's other tables, in order of time. An imported history has no such rows."""
        if self._run is None:
            return pl.DataFrame(schema=polars_schema(table))
        if table.name not in self._tables:
            with _reading(self._run, table):
                rows = self._run.scan(table).collect()
            self._tables[table.name] = rows.sort("time_ns") if "time_ns" in rows else rows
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
    def load_alone(self) -> Span:
        """The load, widened to the end of the warm-up and the start of the sweep."""
        source, end_ns = pl.col("source"), pl.col("end_ns")
        warmed_ns = end_ns.filter(source == "setup", end_ns <= self.timeline.load.start_ns).max()
        sweep_ns = pl.col("start_ns").filter(source == "sweep").min()
        return Span(
            *self.operations.lazy()
            .filter(IS_READ, source != "load")
            .select(warmed_ns.fill_null(-NEVER_NS), sweep_ns.fill_null(NEVER_NS))
            .collect()
            .row(0)
        )

    @cached_property
    def unaudited_ns(self) -> tuple[int, ...]:
        """The failovers of a run that was killed before it could tell which writes they lost."""
        if not self.manifest or self.manifest.finished or self.operations["lost_ns"].count():
            return ()
        return tuple(
            max(failover.promoted_ns, failover.fenced_ns or 0) for failover in self.failovers
        )

    @cached_property
    def _traced(self) -> Traced:
        return trace_reads(
            self.operations, preloaded=self.preloaded, unaudited_ns=self.unaudited_ns
        )

    @property
    def writes(self) -> pl.DataFrame:
        """The writes that may have taken effect, by version and start."""
        return self._traced.writes

    @property
    def reads(self) -> pl.DataFrame:
        """The `ok` reads, each with its `last_source` and `staleness_ns`."""
        return self._traced.reads

    @property
    def finals(self) -> pl.DataFrame:
        """The `ok` finals, judged as reads."""
        return self._traced.finals

    @cached_property
    def acknowledged(self) -> pl.DataFrame:
        """The `ok` writes."""
        return self.operations.filter(IS_WRITE & IS_OK)

    @property
    def load(self) -> pl.LazyFrame:
        """The load's operations, with whether each `failed`: one aborted on purpose did not."""
        aborted = IS_WRITE & (pl.col("outcome") == "fail") & pl.col("error").is_null()
        return self.operations.lazy().filter(_IS_LOAD).with_columns(failed=~IS_OK & ~aborted)

    @cached_property
    def requests(self) -> pl.DataFrame:
        """The load's requests. A multi-get is one, with counts of its keys."""
        tier = pl.col("tier")
        rows = self.load.with_columns(
            tier=pl.when(IS_READ).then(tier),
            single=pl.col("request").is_null(),
            direct=IS_WRITE & pl.col("instance").is_null(),
            keys_read=(IS_READ & pl.col("sent")).cast(pl.UInt32),
            keys_tiered=(IS_READ & IS_OK & tier.is_not_null()).cast(pl.UInt32),
            keys_hit=(IS_READ & IS_OK & IS_HIT).cast(pl.UInt32),
        )
        largest = ["start_ns", "end_ns", "failed", "direct", "sent", "single"]
        columns = ["region", "due_ns", "tier", *largest, *_KEY_COUNTS]
        rows = rows.select("request", *columns).collect().lazy()
        multi_gets = (
            rows.filter(pl.col("request").is_not_null())
            .group_by("request", "region", "due_ns")
            .agg(pl.col("tier").first(), pl.col(largest).max(), pl.col(_KEY_COUNTS).sum())
        )
        single = rows.filter(pl.col("request").is_null())
        return pl.concat([single.select(columns), multi_gets.select(columns)]).collect()

    @cached_property
    def read_counts(self) -> dict[Scope, dict[str, int]]:
        """The `ok` reads of each scope, and how many were `in_session`."""
        return self.timeline.tally(self.reads, in_session=pl.col("session").is_not_null())

    @cached_property
    def request_counts(self) -> dict[Scope, dict[str, int]]:
        """The requests that were due in each scope, with the totals of their counts."""
        tier, failed = pl.col("tier"), pl.col("failed")
        return self.timeline.tally(
            self.requests,
            "due_ns",
            timed=IS_TIMED_READ,
            endless=IS_TIMED_READ & failed & (pl.col("end_ns") == pl.col("start_ns")),
            cache_reads=IS_CACHE_READ,
            gutter_hits=(tier == "gutter") & ~failed,
            gutter_misses=(tier == "gutter-miss") | ((tier == "gutter") & failed),
            database_reads=tier == "database",
            lost_reads=IS_TIMED_READ & failed & tier.is_null(),
            **{name: pl.col(name) for name in ("failed", *_KEY_COUNTS)},
        )
