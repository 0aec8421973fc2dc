"""Follow a table while a run is still appending to it."""

from pathlib import Path

import polars as pl

from cachelab.history.chunks import read_chunks
from cachelab.history.folder import RunFolder, polars_schema
from cachelab.history.recorder import CHUNKS_FOLDER, IN_FLIGHT
from cachelab.history.schema import Table


class Tail:
    """Remembers how far into each recorder's file it has read."""

    def __init__(self, run: RunFolder, table: Table) -> None:
        self._folder = run.path / CHUNKS_FOLDER
        self._table = table
        self._offsets: dict[Path, int] = {}

    def read_new(self) -> pl.DataFrame:
        """The rows appended since the last call. A half-written chunk waits for the next."""
        schema = polars_schema(self._table)
        chunks = [pl.DataFrame(schema=schema)]
        for path in self._folder.glob(f"{self._table.name}.*.jsonl"):
            if IN_FLIGHT not in path.name:
                rows, self._offsets[path] = read_chunks(path, schema, self._offsets.get(path, 0))
                chunks.append(rows)
        return pl.concat(chunks, rechunk=True)
