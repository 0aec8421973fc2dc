"""Plain columns of text."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(
    console: Console, headings: Sequence[str], rows: Iterable[Sequence[str | Text]]
) -> None:
    """No cell is read as markup, and a blank line follows."""
    table = Table(*headings, box=None, pad_edge=False, header_style="bold")
    for column in table.columns[:-1]:
        column.no_wrap = True
    for row in rows:
        table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    console.print(table, "")
