"""`gate.json`: what a gate or a comparison found."""

from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field

from cachelab.checks.result import InvariantResult, Report, Verdict
from cachelab.gate.figure import Direction, Figure
from cachelab.history.manifest import Manifest, Record

GATE_FORMAT = 1

Distribution = dict[str, list[float]]
"""Staleness windows by region: milliseconds at evenly spaced percentiles from 0 to 100."""


class Trial(NamedTuple):
    """A finished run, as the gate needs it."""

    path: Path
    manifest: Manifest
    report: Report
    windows: Distribution


class Comparison(Record):
    """One figure against its baseline."""

    figure: Figure
    worse: Direction
    verdict: Verdict
    before: float
    after: float | None
    """Like `before`, the median of the runs' proven values."""
    noise: float
    tolerance: float
    line: float
    """A run beyond this counts against the change."""
    detectable: float
    """A regression of this size or more would very probably not have passed."""
    runs: int
    runs_over: int
    runs_under: int
    runs_open: int


class Difference(Record):
    """One figure between two configurations that took turns."""

    figure: Figure
    before: float
    after: float
    low: float | None
    high: float | None
    """The interval of `after - before`. An open window leaves one end None."""


class RunOutcome(Record):
    """Where a run is, and how to repeat it."""

    path: str
    verdict: Verdict
    command: str


class ScenarioOutcome(Record):
    """One scenario's runs, judged together."""

    name: str
    verdict: Verdict
    reasons: list[str]
    """Why it could not be settled, beyond what the invariants and comparisons say."""
    invariants: list[InvariantResult] = Field([])
    """Each at its worst over the runs."""
    comparisons: list[Comparison] = Field([])
    differences: list[Difference] = Field([])
    changes: list[str] = Field([])
    """Settings and versions that differ from the baseline's."""
    notes: list[str] = Field([])
    runs: list[RunOutcome] = Field([])
    worst_run: RunOutcome | None = None

    def because(self, reason: str) -> Self:
        """With one more reason, put first."""
        return self.model_copy(update={"reasons": [reason, *self.reasons]})


class GateReport(Record):
    """Every scenario of one gate."""

    format: int = GATE_FORMAT
    verdict: Verdict
    scenarios: list[ScenarioOutcome]
    folder: str
    baseline: str | None = None
    """The baseline file. A comparison has none."""
    acceptable: list[str] = Field([])
    """The scenarios that the candidate baseline holds."""
