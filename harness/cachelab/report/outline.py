"""A verdict put into words and tables once, for every format to lay out."""

import shlex
from typing import Literal, NamedTuple

from cachelab.checks.result import InvariantResult, Report, Verdict
from cachelab.gate.baseline import ScenarioBaseline
from cachelab.gate.differences import CONFIDENCE
from cachelab.gate.figure import Figure
from cachelab.gate.result import Comparison, Difference, GateReport, RunOutcome, ScenarioOutcome
from cachelab.report.terminal import format_number, plain

Standing = Literal["pass", "fail", "inconclusive", "known", "skipped", "neutral"]

_INVARIANT_STATUSES: dict[str, tuple[Standing, str]] = {
    "holds": ("pass", "holds"),
    "broken": ("fail", "broken"),
    "inconclusive": ("inconclusive", "inconclusive"),
    "known": ("known", "known breach"),
    "fixed": ("pass", "holds now"),
    "skipped": ("skipped", "skipped"),
}
_COMPARISON_STATUSES = {"pass": "ok", "fail": "worse", "inconclusive": "in doubt"}


class Row(NamedTuple):
    """One invariant or figure."""

    standing: Standing
    name: str
    """The same from run to run, so that CI can track it."""
    sentence: str
    cells: list[str]
    """The first is the status."""


class Table(NamedTuple):
    """Rows of one kind."""

    title: str
    columns: list[str]
    rows: list[Row]
    legend: str = ""


class Outline(NamedTuple):
    """All that a summary says of one run, or of one scenario in a gate."""

    name: str
    verdict: Verdict
    findings: list[str]
    """What to read first."""
    tables: list[Table]
    notes: list[str]
    worst_run: RunOutcome | None = None


def outline_run(report: Report) -> Outline:
    """One run."""
    invariants = _invariant_table(report.invariants)
    findings = _sentences([invariants], report.verdict) + report.doubts
    findings += _known_and_fixed(report.invariants)
    return Outline(report.name, report.verdict, findings, [invariants], report.notes)


def outline_scenario(outcome: ScenarioOutcome) -> Outline:
    """One scenario of a gate or a comparison."""
    tables = [
        _invariant_table(outcome.invariants),
        _comparison_table(outcome.comparisons, outcome.verdict),
        _difference_table(outcome.differences),
    ]
    findings = _sentences(tables, outcome.verdict) + outcome.reasons
    if outcome.verdict == "pass":
        findings.append(f"No figure is worse after {len(outcome.runs)} runs")
    return Outline(
        outcome.name,
        outcome.verdict,
        findings + _known_and_fixed(outcome.invariants),
        [table for table in tables if table.rows],
        [f"Changed: {change}" for change in outcome.changes] + outcome.notes,
        None if outcome.verdict == "pass" else outcome.worst_run,
    )


def outline_baseline(before: ScenarioBaseline | None, after: ScenarioBaseline) -> Table:
    """What a new baseline changes."""
    old, new = before.by_figure if before else {}, after.by_figure
    rows = []
    for figure in sorted(old.keys() | new.keys(), key=lambda figure: figure.label):
        was, now = old.get(figure), new.get(figure)
        status = "" if was and now else "added" if now else "removed"
        values = (
            was.typical if was else None,
            *((now.typical, now.noise[0]) if now else (None,) * 2),
        )
        rows.append(
            Row("neutral", figure.label, "", [status, figure.label, *map(format_number, values)])
        )
    return Table("Baseline", ["", "Figure", "Before", "After", "Noise"], rows)


def accept_command(report: GateReport) -> str | None:
    """How to make a regression the new baseline, if the gate found one that can be."""
    names = [
        outcome.name
        for outcome in report.scenarios
        if outcome.verdict == "fail"
        and outcome.name in report.acceptable
        and all(run.verdict != "fail" for run in outcome.runs)  # no baseline excuses a breach
    ]
    if not (names and report.baseline):
        return None
    options = ["--from", report.folder, "--baseline", report.baseline]
    return shlex.join(["cachelab", "baseline", *names, *options])


def printable(text: str) -> str:
    """Spell out control characters, which would break a table, XML or a terminal."""
    return plain(text).plain


def _signed(value: float) -> str:
    return f"+{format_number(value)}" if value > 0 else format_number(value)


def _sentences(tables: list[Table], verdict: Verdict) -> list[str]:
    rows = (row for table in tables for row in table.rows)
    return [row.sentence for row in rows if row.standing == verdict != "pass"]


def _known_and_fixed(results: list[InvariantResult]) -> list[str]:
    return [_invariant_sentence(each) for each in results if each.status in ("known", "fixed")]


def _invariant_sentence(result: InvariantResult) -> str:
    invariant = result.invariant
    seen = "not measured" if result.seen is None else format_number(result.seen)
    sentence = f"{Figure.of(invariant).label} is {seen}, and must be {invariant.describe_limit()}"
    if result.status == "known":
        return f"Known breach: {sentence} ({invariant.known})"
    if result.status == "fixed":
        return f"{Figure.of(invariant).label} holds now: remove `known: {invariant.known}`"
    return f"{sentence} ({result.detail})" if result.detail else sentence


def _invariant_table(results: list[InvariantResult]) -> Table:
    rows = []
    for result in results:
        standing, status = _INVARIANT_STATUSES[result.status]
        label, limit = Figure.of(result.invariant).label, result.invariant.describe_limit()
        cells = [status, label, limit, format_number(result.seen)]
        rows.append(Row(standing, f"{label} is {limit}", _invariant_sentence(result), cells))
    return Table("Invariants", ["", "Invariant", "Limit", "Seen"], rows)


def _comparison_sentence(each: Comparison) -> str:
    label = each.figure.label
    if each.after is None:
        return f"{label} was not measured by any run that could vouch"
    sentence = f"{label} went from {format_number(each.before)} to {format_number(each.after)}"
    if each.verdict == "pass":
        return f"{sentence}; a regression of {format_number(each.detectable)} would not have passed"
    sentence += f": beyond {format_number(each.line)} in {each.runs_over} of {each.runs} runs"
    if each.verdict == "inconclusive":
        sentence += f", and proven within it in {each.runs_under}"
    if each.runs_open:
        sentence += f"; a window was still open at the end of {each.runs_open}"
    return sentence


def _comparison_table(comparisons: list[Comparison], verdict: Verdict) -> Table:
    rows = []
    for each in comparisons:
        # A gate stops at its first failure, so what is unsettled then is no second problem.
        cut_short = verdict == "fail" and each.verdict == "inconclusive"
        label = each.figure.label
        cells = [
            _COMPARISON_STATUSES[each.verdict],
            label,
            format_number(each.before),
            format_number(each.after),
            format_number(each.line),
            _signed(each.detectable if each.worse == "higher" else -each.detectable),
        ]
        name = f"{label} is no {each.worse} than before"
        standing: Standing = "skipped" if cut_short else each.verdict
        rows.append(Row(standing, name, _comparison_sentence(each), cells))
    return Table(
        "Regressions",
        ["", "Figure", "Before", "After", "Line", "Detects"],
        rows,
        "A run beyond the line counts against the change. "
        "A regression smaller than Detects could pass unseen.",
    )


def _difference_row(each: Difference) -> Row:
    status = ""
    if each.low is not None and each.low > 0:
        status = "higher"
    elif each.high is not None and each.high < 0:
        status = "lower"
    interval = " to ".join("open" if end is None else _signed(end) for end in (each.low, each.high))
    label, change = each.figure.label, _signed(each.after - each.before)
    cells = [status, label, format_number(each.before), format_number(each.after), change, interval]
    return Row("neutral", label, f"{label} changed by {change} ({interval})", cells)


def _difference_table(differences: list[Difference]) -> Table:
    return Table(
        "Differences",
        ["", "Figure", "Before", "After", "Change", "Interval"],
        [_difference_row(each) for each in differences],
        f"Means of proven values. The intervals hold together with {CONFIDENCE:.0%} confidence.",
    )
