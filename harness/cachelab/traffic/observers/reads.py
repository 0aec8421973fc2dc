"""Which statements count as database reads, and finding those that Postgres's counters miss."""

import re
from collections.abc import Iterator, Sequence

from cachelab.lab.nodes.postgres import SERVICE_USER

_QUERY = re.compile(r"(?:\s|\(|/\*.*?\*/|--[^\n]*\n)*+(?:select|with|table)\b", re.I | re.S)
_CHANGE = re.compile(r"\b(?:insert\s+into|update\s+\S+\s+set|delete\s+from|merge\s+into)\b", re.I)
_LOG_ENTRY = re.compile(
    rf"^(\d+\.\d+) \[(\d+)\] {SERVICE_USER} ([A-Z]+):  (.*(?:\n\t.*)*)", re.MULTILINE
)


class ReadFilter:
    """Takes queries of the service's tables, and not its writes, pings or catalogue look-ups."""

    def __init__(self, tables: Sequence[str]) -> None:
        names = "|".join(re.escape(table.rpartition(".")[2]) for table in tables)
        self._table = re.compile(rf"(?<![\w$])(?:{names})(?![\w$])", re.IGNORECASE)

    def __call__(self, query: str) -> bool:
        return bool(_QUERY.match(query) and self._table.search(query)) and not _CHANGE.search(query)


def unfinished_reads(log: str, is_read: ReadFilter) -> Iterator[int]:
    """When each read failed or was cancelled, in nanoseconds on the server's wall clock.

    pg_stat_statements counts only what finishes, so an overloaded server would look idle.
    """
    failed: set[str] = set()
    for stamp, pid, kind, text in _LOG_ENTRY.findall(log):
        if kind in ("ERROR", "FATAL"):
            failed.add(pid)
        elif kind in ("STATEMENT", "LOG", "WARNING") and pid in failed:
            failed.remove(pid)
            if kind == "STATEMENT" and is_read(text):
                yield round(float(stamp) * 1e9)
