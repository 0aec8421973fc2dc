"""A gate's outcome in the terminal. Off a terminal, Rich leaves the colour out."""

from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.table import Table as RichTable

from cachelab.gate.baseline import ScenarioBaseline
from cachelab.gate.conditions import changes
from cachelab.gate.figure import GATED_METRICS
from cachelab.gate.result import GateReport, Trial
from cachelab.report.outline import (
    Outline,
    Standing,
    Table,
    accept_command,
    outline_baseline,
    outline_scenario,
)
from cachelab.report.terminal import format_number, plain

_STYLES: dict[Standing, str] = {
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
    "known": "magenta",
    "skipped": "dim",
    "neutral": "bold",
}


def print_trial(trial: Trial, console: Console) -> None:
    """One line of progress."""
    figures = ", ".join(
        f"{metric} {format_number(trial.report.metrics.get(metric))}"
        for metric in GATED_METRICS[:3]
    )
    _print_lines([f"{trial.manifest.name} {trial.path.name}: {figures}"], console, "dim")


def print_gate(report: GateReport, console: Console) -> None:
    """Each scenario, then what to do next."""
    for outcome in report.scenarios:
        print_outline(outline_scenario(outcome), console)
    console.print()
    if command := accept_command(report):
        _print_lines([f"If this is intended, accept it: {command}"], console)
    summary = f"{report.verdict.upper()}. The runs and reports are in {report.folder}"
    _print_lines([summary], console, _STYLES[report.verdict])


def print_baseline(
    name: str, old: ScenarioBaseline | None, new: ScenarioBaseline, file: Path, console: Console
) -> None:
    """What a new baseline changes."""
    _print_table(outline_baseline(old, new), console)
    changed = changes(old.conditions | old.settings, new.conditions | new.settings) if old else []
    _print_lines((f"Changed: {change}" for change in changed), console)
    _print_lines([f"Recorded {name} from {new.runs} runs in {file}. Commit it."], console, "green")


def print_outline(outline: Outline, console: Console) -> None:
    """The tables, then the verdict, which is thus what stays on the screen."""
    for table in outline.tables:
        # What a failure left unsettled would only bury the failure.
        if judged := [row for row in table.rows if row.standing != "skipped"]:
            _print_table(table._replace(rows=judged), console)
    _print_lines(outline.notes, console, "dim")
    console.print()
    verdict = f"{outline.verdict.upper()} {outline.name}"
    _print_lines([verdict], console, f"bold {_STYLES[outline.verdict]}")
    lines = list(outline.findings)
    if worst := outline.worst_run:
        lines += [f"Worst run: {worst.path}", f"Repeat it with the lab kept up: {worst.command}"]
    _print_lines((f"  {line}" for line in lines), console)


def _print_lines(lines: Iterable[str], console: Console, style: str = "") -> None:
    """As plain text, and unwrapped so that commands and paths can be copied."""
    for line in lines:
        console.print(plain(line, style), soft_wrap=True)


def _print_table(table: Table, console: Console) -> None:
    grid = RichTable(box=None, pad_edge=False)
    for index, column in enumerate(table.columns):
        grid.add_column(column, justify="right" if index > 1 else "left", overflow="fold")
    for row in table.rows:
        status, *cells = row.cells
        grid.add_row(plain(status, _STYLES[row.standing]), *map(plain, cells))
    console.print()
    console.print(grid)
    if table.legend:
        _print_lines([table.legend], console, "dim")
