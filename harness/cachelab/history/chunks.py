"""Read back what recorders have appended."""

from pathlib import Path

import orjson
import polars as pl

_BATCH_BYTES = 2**20


def read_chunks(path: Path, schema: pl.Schema, offset: int = 0) -> tuple[pl.DataFrame, int]:
    """The rows of a file's whole lines from `offset` on, and the offset after them.

    A kill, or a writer that is still at work, can leave the last line short. A file can go at any
    moment of a run, and then has no rows.
    """
    frames = [pl.DataFrame(schema=schema)]
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return frames[0], offset
    with file:
        file.seek(offset)
        # A frame for each of a sampler's short lines would cost more than the parsing.
        while lines := file.readlines(_BATCH_BYTES):
            columns: dict[str, list[object]] = {name: [] for name in schema}
            for line in lines:
                if not line.endswith(b"\n"):
                    return pl.concat([*frames, pl.DataFrame(columns, schema)]), offset
                chunk = orjson.loads(line)
                for name, cells in columns.items():
                    cells += chunk[name]
                offset += len(line)
            frames.append(pl.DataFrame(columns, schema))
    return pl.concat(frames), offset
