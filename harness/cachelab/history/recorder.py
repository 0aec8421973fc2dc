"""Append rows as self-contained chunks, so that a killed run is still readable."""

import uuid
from pathlib import Path

import orjson

from cachelab.history.schema import Table

CHUNKS_FOLDER = "chunks"
IN_FLIGHT = "in-flight"
"""In the name of a chunk file that is rewritten, since its rows stand in for ones to come."""


class Recorder:
    """One writer's share of a table. Append tuples to `rows`, and flush a few times a second."""

    def __init__(self, run_path: Path, table: Table) -> None:
        self.rows: list[tuple[object, ...]] = []
        self._columns = list(table.columns)
        self._path = run_path / CHUNKS_FOLDER / f"{table.name}.{uuid.uuid4().hex}.jsonl"

    def flush(self) -> None:
        """Write the pending rows as one line of columns."""
        rows = self.rows[:]
        if not rows:
            return
        chunk = dict(zip(self._columns, zip(*rows, strict=True), strict=True))
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("ab") as file:
            file.write(orjson.dumps(chunk, option=orjson.OPT_APPEND_NEWLINE))
        del self.rows[: len(rows)]
