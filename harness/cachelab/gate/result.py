"""`gate.json`: what a gate or a comparison found."""

from pathlib import Path
from typing import NamedTuple

from cachelab.checks.result import InvariantResult, Report, Verdict
from cachelab.gate.figure import Direction, Figure
from cachelab.history.manifest import Manifest, Record

GATE_FORMAT = 1

Distribution = dict[str, dict[str, float]]
"""Staleness windows in milliseconds, by region and then by percentile."""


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
    invariants: list[InvariantResult] = []
    """Each at its worst over the runs."""
    comparisons: list[Comparison] = []
    differences: list[Difference] = []
    changes: list[str] = []
    """Settings and versions that differ from the baseline's."""
    notes: list[str] = []
    runs: list[RunOutcome] = []
    worst_run: RunOutcome | None = None


class GateReport(Record):
    """Every scenario of one gate."""

    format: int = GATE_FORMAT
    verdict: Verdict
    scenarios: list[ScenarioOutcome]
    seconds: float
    folder: str
    acceptable: list[str] = []
    """The scenarios that the candidate baseline holds."""
