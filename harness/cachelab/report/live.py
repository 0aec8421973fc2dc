"""What a terminal shows while the load runs."""

import time
from collections.abc import Callable
from typing import Self

import polars as pl
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from cachelab.checks.live import keep_recent, recent_figures
from cachelab.checks.timeline import NEVER_NS, SECOND_NS
from cachelab.history.folder import RunFolder, polars_schema
from cachelab.history.schema import DATABASE_SAMPLES, HISTORY
from cachelab.history.tail import Tail
from cachelab.report.terminal import format_number, plain
from cachelab.spec.base import parse_duration

_REFRESHES_PER_SECOND = 1  # The lab shares this machine, so the view must stay cheap.


class LiveView:
    """Redraws itself until it is closed, and then vanishes. Off a terminal it does nothing."""

    def __init__(
        self,
        console: Console,
        run: RunFolder,
        nodes: Callable[[], list[tuple[str, str, str]]],
        faults: Callable[[], list[str]],
    ) -> None:
        """`nodes` gives each node's name, role and state, and `faults` the active faults."""
        self._console = console
        self._run = run
        self._nodes = nodes
        self._faults = faults
        tables = (HISTORY, DATABASE_SAMPLES)
        self._tails = [Tail(run, table) for table in tables]
        self._recent = [pl.DataFrame(schema=polars_schema(table)) for table in tables]
        self._live: Live | None = None

    def __enter__(self) -> Self:
        # FORCE_COLOR, common in CI, makes Rich take a log for a terminal.
        if self._console.file.isatty() and not self._console.is_dumb_terminal:
            self._live = Live(
                console=self._console,
                get_renderable=self.frame,
                refresh_per_second=_REFRESHES_PER_SECOND,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def frame(self) -> Group:
        """The view as of now."""
        manifest = self._run.read_manifest()
        duration_s = parse_duration(manifest.scenario["duration"]).total_seconds()
        started_ns = manifest.load_start_ns
        elapsed_s = 0 if started_ns is None else (time.monotonic_ns() - started_ns) / SECOND_NS
        elapsed_s = min(max(elapsed_s, 0), duration_s)
        progress = Table.grid(padding=(0, 2))
        progress.add_row(
            plain(manifest.name, "bold"),
            ProgressBar(duration_s, elapsed_s, width=30),
            f"{elapsed_s:.0f} of {duration_s:g} s",
        )

        rows = Table.grid(padding=(0, 2))
        rows.add_column(style="dim", no_wrap=True)
        for label, text in self._figures(started_ns or NEVER_NS).items():
            rows.add_row(label, plain(text or "-"))
        faults = [plain(fault, "bold yellow") for fault in self._faults()]
        rows.add_row("faults", Text("\n").join(faults) or "none")
        rows.add_row()
        for role, names in self._nodes_by_role().items():
            rows.add_row(plain(role), Text("  ").join(names))
        return Group(progress, Text(), rows)

    def _figures(self, load_start_ns: int) -> dict[str, str]:
        self._recent = [
            keep_recent(pl.concat([rows, tail.read_new()]))
            for rows, tail in zip(self._recent, self._tails, strict=True)
        ]
        history, samples = self._recent
        # The warm-up's misses would look like a stampede.
        figures = recent_figures(history, samples.filter(pl.col("time_ns") >= load_start_ns))
        return {
            "load": f"{format_number(figures.rate_per_s)} requests/s   "
            f"hits {_percent(figures.hit_rate)}   errors {_percent(figures.error_rate)}",
            "staleness": _each(figures.staleness_ms, " ms"),
            "database reads": _each(figures.db_reads_per_s, "/s"),
        }

    def _nodes_by_role(self) -> dict[str, list[Text]]:
        by_role: dict[str, list[Text]] = {}
        for name, role, state in self._nodes():
            healthy = state == "up"
            text = plain(name, "green") if healthy else plain(f"{name}({state})", "bold red")
            by_role.setdefault(role, []).append(text)
        return by_role


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _each(figures: dict[str, float], unit: str) -> str:
    return "   ".join(f"{name} {value:,.0f}{unit}" for name, value in figures.items())
