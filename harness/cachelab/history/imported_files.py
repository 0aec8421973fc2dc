"""Read a user's Parquet, JSON Lines or CSV file into columns, and find a row's line in it."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import orjson
import polars as pl

from cachelab.errors import InputError
from cachelab.history.schema import HISTORY, REQUIRED_COLUMNS

_LINES_SEARCHED_FOR_HEADER = 50
_LINES_SEARCHED_FOR_FIELDS = 10_000
_NULL_WORDS = [
    "null",
    "NULL",
    "Null",
    "None",
    "nil",
    "(nil)",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NaN",
    "nan",
    r"\N",
]


class Sheet(NamedTuple):
    """A file's rows, under the file's own column names."""

    rows: pl.DataFrame
    locate: Callable[[int], str]
    """Says where a row is, such as `line 12`. Slow, so only for messages."""


def column_name(header: str) -> str:
    """`Start NS` and `startNs` both mean `start_ns`."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))
    return "_".join(words).lower()


def read_sheet(path: Path) -> Sheet:
    """Read by the file's extension."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            with path.open("rb") as file:
                return Sheet(pl.read_parquet(file), lambda row: f"row {row + 1}")
        if suffix in (".jsonl", ".ndjson", ".json"):
            return _read_json(path, _read_utf8(path))
        if suffix in (".csv", ".tsv"):
            return _read_csv(path, _read_utf8(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except pl.exceptions.PolarsError as error:
        raise InputError(f"cannot read {path}: {str(error).splitlines()[0]}") from None
    raise InputError(f"{path}: give a run folder, or a .parquet, .jsonl or .csv history")


def _read_utf8(path: Path) -> bytes:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8") from None
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def _read_json(path: Path, data: bytes) -> Sheet:
    if not re.match(rb"\s*\[", data):
        return _read_json_lines(path, data, "line")
    try:
        items = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        cause = f"expected one JSON array, or one object a line ({error.msg})"
        raise InputError(f"{path}, line {error.lineno}: {cause}") from None
    return _read_json_lines(path, b"\n".join(map(orjson.dumps, items)), "item")


def _read_json_lines(path: Path, data: bytes, unit: str) -> Sheet:
    """`unit` is what the user's file calls a line of `data`."""

    def lines() -> Iterator[tuple[int, bytes]]:
        return ((number, line) for number, line in enumerate(io.BytesIO(data), 1) if line.strip())

    def fields(most: int | None) -> list[str]:
        names: dict[str, object] = {}
        for number, line in islice(lines(), most):
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError as error:
                record = error.msg
            if not isinstance(record, dict):
                cause = f" ({record})" if isinstance(record, str) else ""
                wanted = f"one JSON object in each {unit}"
                raise InputError(f"{path}, {unit} {number}: expected {wanted}{cause}")
            names.update(record)
        return list(names)

    names = fields(_LINES_SEARCHED_FOR_FIELDS)
    late = _possible_fields(data, HISTORY.columns.keys() - set(map(column_name, names)))
    schema = dict.fromkeys([*names, *late], pl.String)
    try:
        rows = pl.read_ndjson(data, schema=schema) if schema else pl.DataFrame()
    except pl.exceptions.PolarsError:
        fields(None)
        raise
    rows = rows.drop(name for name in late if not rows[name].count())
    return Sheet(rows, lambda row: f"{unit} {next(islice(lines(), row, None))[0]}")


def _possible_fields(data: bytes, columns: set[str]) -> list[str]:
    """Every spelling of these columns in quotes: one such as lost_ns may first appear anywhere."""
    if not columns:
        return []
    spellings = "|".join(name.replace("_", "[ _.-]?") for name in columns)
    quoted = pl.Series([data]).cast(pl.String).str.extract_all(f'(?i)"(?:{spellings})"')[0]
    return [text.strip('"') for text in quoted.unique().sort()]


def _read_csv(path: Path, data: bytes) -> Sheet:
    header_line, offset, separator, header = _find_header(path, data)

    def records() -> Iterator[tuple[int, list[str]]]:
        lines = io.StringIO(data[offset:].decode(), newline="\n").readlines()
        csv.field_size_limit(max(len(data), csv.field_size_limit()))
        reader = csv.reader(lines, delimiter=separator, strict=True)
        first = 0
        try:
            for cells in reader:
                # Polars refuses a lone quote inside a cell, which this reader lets pass.
                if "".join(lines[first : reader.line_num]).count('"') % 2:
                    raise csv.Error("put a cell that holds one in quotes, and double its own")
                yield header_line + first + 1, cells
                first = reader.line_num
        except csv.Error as error:
            line = header_line + first + 1
            raise InputError(f"{path}, line {line}: check the quotes ({error})") from None

    def locate(row: int) -> str:
        return f"line {next(islice(records(), row, None))[0]}"

    # A spare column takes a separator at the end of each row, and shows up rows that are too long.
    names = [*(name if name.strip() else f" {at}" for at, name in enumerate(header)), " spare"]
    if len(set(names)) < len(names):
        raise InputError(f"{path}, line {header_line}: a column is named twice")
    try:
        numbered = separator.join(map(str, range(len(names))))
        body = f"{numbered}\n".encode() + data[offset:]
        rows = pl.read_csv(body, separator=separator, infer_schema=False)
        rows.columns = names
    except pl.exceptions.PolarsError:
        for line, cells in records():
            if len(cells) > len(header):
                raise _too_long(path, f"line {line}") from None
        raise
    rows = rows.select(pl.all().str.strip_chars().replace("", None))
    if (row := rows[" spare"].is_not_null().arg_true().first()) is not None:
        raise _too_long(path, locate(int(str(row))))
    return Sheet(_clear_null_words(path, rows, locate), locate)


def _find_header(path: Path, data: bytes) -> tuple[int, int, str, list[str]]:
    """The header's line, the offset after it, its separator and its cells, below any title."""
    lines = io.BytesIO(data)
    for number, line in enumerate(islice(lines, _LINES_SEARCHED_FOR_HEADER), 1):
        for separator in ",;\t|":
            text = line[:10_000].decode(errors="ignore").replace("\r", "")
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            if len(set(REQUIRED_COLUMNS) & set(map(column_name, cells))) > 1:
                return number, lines.tell(), separator, cells
    raise InputError(f"{path}: found no header line that names {', '.join(REQUIRED_COLUMNS)}")


def _too_long(path: Path, where: str) -> InputError:
    return InputError(
        f"{path}, {where}: more cells than the header has. Quote any cell that holds the separator"
    )


def _clear_null_words(path: Path, rows: pl.DataFrame, locate: Callable[[int], str]) -> pl.DataFrame:
    """Exports spell an empty cell in many ways. As a value, such a word could also be the text."""
    kept = [name for name in rows.columns if column_name(name) in ("key", "value")]
    for name in kept:
        ambiguous = rows[name].is_in(_NULL_WORDS).arg_true()
        if column_name(name) == "value" and len(ambiguous):
            raise InputError(
                f"{path}, {locate(ambiguous[0])}: the value {rows[name][ambiguous[0]]!r} could be"
                " text or mean absent. Leave the cell empty for absent, or use JSON Lines"
            )
    others = pl.exclude(kept)
    return rows.with_columns(pl.when(~others.is_in(_NULL_WORDS)).then(others))
