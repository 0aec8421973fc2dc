"""Follow a table while a run is still appending to it."""

from pathlib import Path

import orjson
import polars as pl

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
            if IN_FLIGHT in path.name:
                continue
            offset = self._offsets.get(path, 0)
            try:
                with path.open("rb") as file:
                    file.seek(offset)
                    whole, newline, _ = file.read().rpartition(b"\n")
            except FileNotFoundError:  # the run has just been compacted
                continue
            self._offsets[path] = offset + len(whole) + len(newline)
            chunks += [pl.DataFrame(orjson.loads(line), schema) for line in whole.splitlines()]
        return pl.concat(chunks, rechunk=True)
