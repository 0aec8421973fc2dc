"""A summary for a CI job's page or a pull request."""

import re
from collections.abc import Sequence

from cachelab.report.outline import Outline, Standing, Table, printable

_ICONS: dict[Standing, str] = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️", "known": "🔶"}
# Markup, HTML, GitHub's maths, mentions, emoji and bare links. An underscore in a word is inert.
_ACTIVE = re.compile(r"[\\`*\[\]<>|&~$#@]|:(?!\s)|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|^[-+](?=\s)")


def render_markdown(outlines: Sequence[Outline], accept_command: str | None = None) -> str:
    """A section for each outline."""
    blocks = [block for outline in outlines for block in _section(outline)]
    if accept_command:
        blocks += ["If this is intended, accept it:", _code(accept_command)]
    return "\n\n".join(filter(None, blocks)) + "\n\n"


def _section(outline: Outline) -> list[str]:
    blocks = [
        f"## {_ICONS[outline.verdict]} {_text(outline.name)}: {outline.verdict}",
        _bullets(outline.findings),
    ]
    if worst := outline.worst_run:
        blocks += [f"The worst run is {_text(worst.path)}. To repeat it:", _code(worst.command)]
    for table in outline.tables:
        blocks += [_table(table), table.legend]
    return [*blocks, _bullets(outline.notes)]


def _table(table: Table) -> str:
    lines = [table.columns, ["---", "---"] + ["--:"] * (len(table.columns) - 2)]
    for row in table.rows:
        status, *cells = map(_text, row.cells)
        lines.append([f"{_ICONS.get(row.standing, '')} {status}".strip(), *cells])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines)


def _code(line: str) -> str:
    """Indented, since no text can close such a block."""
    return f"    {printable(line)}"


def _text(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", printable(text).strip())
