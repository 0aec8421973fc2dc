"""What it means to hold a rate, and the search for the highest that is held."""

from collections.abc import Callable
from math import sqrt
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cachelab.history.folder import RunFolder
from cachelab.history.schema import HISTORY

MOST_ERRORS = 0.01
ON_TIME_P99_MS = 50
LEAST_ANSWERED = 0.97
STEP = 1.5


class Pace(NamedTuple):
    """How a load went. Probes, seeding and the sweep are not counted."""

    answered_per_s: float
    """Successes before the load's end. A backlog that is cleared afterwards does not count."""
    error_rate: float
    late_p99_ms: float

    def holds(self, rate: float) -> bool:
        return (
            self.error_rate < MOST_ERRORS
            and self.late_p99_ms <= ON_TIME_P99_MS
            and self.answered_per_s >= LEAST_ANSWERED * rate
        )

    def __str__(self) -> str:
        return (
            f"{self.answered_per_s:,.0f}/s answered, {self.error_rate:.2%} errors,"
            f" p99 sent {self.late_p99_ms:.1f} ms late"
        )


def pace_of(run: Path, start_ns: int, end_ns: int) -> Pace:
    is_ok = pl.col("outcome") == "ok"
    load = RunFolder(run).scan(HISTORY).filter(source="load")
    figures = load.select(
        answered_per_s=(is_ok & (pl.col("end_ns") <= end_ns)).sum() * 1e9 / (end_ns - start_ns),
        error_rate=1 - is_ok.mean(),
        late_p99_ms=(pl.col("start_ns") - pl.col("due_ns")).quantile(0.99) / 1e6,
    )
    return Pace(*figures.collect().row(0))


def highest_held(offer: Callable[[int], Pace], first_rate: float, runs: int) -> int:
    """Step up or down until one rate is held and one is not, then bisect. 0 if none is held."""
    rate, held, missed = round(first_rate), 0, 0
    for _ in range(runs):
        pace = offer(rate)
        held, missed = (rate, missed) if pace.holds(rate) else (held, rate)
        print(f"  offered {rate:,}/s: {pace}: {'held' if held == rate else 'not held'}", flush=True)
        rate = round(sqrt(held * missed) or held * STEP or missed / STEP)
    if not (held and missed):
        print("  The limit lies beyond the rates that were tried: use more --runs to find it.")
    return held
