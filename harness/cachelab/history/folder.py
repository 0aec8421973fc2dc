"""The run folder: `run.json`, a Parquet file per table, and the nodes' logs."""

import shutil
from pathlib import Path

import orjson
import polars as pl
from pydantic import ValidationError

from cachelab.errors import InputError
from cachelab.history.atomic import write_atomically
from cachelab.history.chunks import read_chunks
from cachelab.history.manifest import RUN_FORMAT, Manifest
from cachelab.history.recorder import CHUNKS_FOLDER
from cachelab.history.schema import TABLES, Table

_POLARS_TYPES = {"text": pl.String, "integer": pl.Int64, "boolean": pl.Boolean}


def polars_schema(table: Table) -> pl.Schema:
    """A table's columns as Polars types."""
    return pl.Schema({name: _POLARS_TYPES[kind] for name, kind in table.columns.items()})


class RunFolder:
    """Reads the same whether the run finished or was killed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.logs = path / "logs"

    def read_manifest(self) -> Manifest:
        """Load `run.json`."""
        file = self.path / "run.json"
        try:
            stored = orjson.loads(file.read_bytes())
            if stored["format"] > RUN_FORMAT:
                raise InputError(f"{self.path} was written by a newer cachelab: upgrade to read it")
            return Manifest.model_validate(stored)
        except FileNotFoundError:
            raise InputError(f"{self.path} is not a run folder: it has no run.json") from None
        except (ValidationError, orjson.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error}") from None

    def write_manifest(self, manifest: Manifest) -> None:
        """Replace `run.json`."""
        write_atomically(self.path / "run.json", manifest.model_dump_json(indent=1))

    def scan(self, table: Table) -> pl.LazyFrame:
        """A table's rows, in no particular order; empty if none were recorded."""
        if (parquet := self._parquet(table)).exists():
            return pl.scan_parquet(parquet, glob=False)
        schema = polars_schema(table)
        files = sorted((self.path / CHUNKS_FOLDER).glob(f"{table.name}.*.jsonl"))
        chunks = (read_chunks(file, schema)[0] for file in files)
        return pl.concat([pl.DataFrame(schema=schema), *chunks], rechunk=True).lazy()

    def write(self, table: Table, rows: pl.DataFrame) -> None:
        """Store a table whole. From then on its chunks are ignored."""
        partial = self._parquet(table).with_suffix(".partial")
        rows.write_parquet(partial)
        partial.replace(self._parquet(table))

    def compact(self) -> None:
        """Turn the remaining chunks into Parquet."""
        for table in TABLES:
            if not self._parquet(table).exists():
                self.write(table, self.scan(table).collect())
        shutil.rmtree(self.path / CHUNKS_FOLDER, ignore_errors=True)

    def _parquet(self, table: Table) -> Path:
        return self.path / f"{table.name}.parquet"
