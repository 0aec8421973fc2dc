"""A gate's outcome in the terminal. Off a terminal, Rich leaves the colour out."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from cachelab.report.outline import Outline, Standing, Table, printable

_STYLES: dict[Standing, str] = {
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
    "known": "magenta",
    "skipped": "dim",
    "neutral": "bold",
}


def print_outline(outline: Outline, console: Console) -> None:
    """The tables, then the verdict, which is thus what stays on the screen."""
    for table in outline.tables:
        print_table(table, console)
    print_lines(outline.notes, console, "dim")
    console.print()
    verdict = f"{outline.verdict.upper()} {outline.name}"
    print_lines([verdict], console, f"bold {_STYLES[outline.verdict]}")
    lines = list(outline.findings)
    if worst := outline.worst_run:
        lines += [f"Worst run: {worst.path}", f"Repeat it with the lab kept up: {worst.command}"]
    print_lines((f"  {line}" for line in lines), console)


def print_lines(lines: Iterable[str], console: Console, style: str = "") -> None:
    """As plain text, and unwrapped so that commands and paths can be copied."""
    for line in lines:
        console.print(Text(printable(line), style), soft_wrap=True)


def print_table(table: Table, console: Console) -> None:
    """With its legend."""
    grid = RichTable(box=None, pad_edge=False)
    for index, column in enumerate(table.columns):
        grid.add_column(column, justify="right" if index > 1 else "left", overflow="fold")
    for row in table.rows:
        status, *cells = map(printable, row.cells)
        grid.add_row(Text(status, _STYLES[row.standing]), *map(Text, cells))
    console.print()
    console.print(grid)
    if table.legend:
        print_lines([table.legend], console, "dim")
