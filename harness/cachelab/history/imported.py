"""A history that someone exported from their own system, checked and put in the run's schema."""

from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from cachelab.errors import InputError
from cachelab.history.folder import polars_schema
from cachelab.history.imported_files import Sheet, column_name, read_sheet
from cachelab.history.schema import CHOICES, HISTORY, REQUIRED_COLUMNS, TIER_ALIASES
from cachelab.spec.suggest import suggestion

MOST_REGIONS = 50

_TIMES = ("start_ns", "end_ns", "lost_ns", "due_ns")
_LARGEST_TIME_NS = 4 * 10**18
_NS_PER_UNIT = {"ms": 10**6, "us": 10**3, "ns": 1}
# One dot or comma before three digits could be either a decimal point or a thousands separator.
_GROUPED_DIGITS = r"^[-+]?(?:\d{1,3}(?:[.,]\d{3}){2,}|\d+(?:[ _'’\u00a0\u202f]\d{3})*)$"  # noqa: RUF001


class ImportedHistory(NamedTuple):
    """A user's file, ready to be judged."""

    rows: pl.DataFrame
    ignored_columns: list[str]


def read_history(path: Path) -> ImportedHistory:
    """Read Parquet, JSON Lines or CSV. Anything wrong or ambiguous is an error naming its line."""
    sheet = read_sheet(path)
    if not sheet.rows.width:
        return ImportedHistory(pl.DataFrame(schema=polars_schema(HISTORY)), [])
    headers, ignored = _match_columns(path, sheet.rows.columns)
    rows = pl.DataFrame({name: sheet.rows[header] for name, header in headers.items()})
    rows = rows.with_row_index("row").filter(pl.any_horizontal(pl.col(*headers).is_not_null()))
    rows = rows.with_columns(
        pl.lit(None, pl.String).alias(name) for name in HISTORY.columns if name not in headers
    )
    rows = _Cleaner(path, sheet, rows).clean()
    if "error" not in headers:
        # A run marks a write that it aborted on purpose by giving no error. A user's file cannot.
        rows = rows.with_columns(error=pl.when(pl.col("outcome") != "ok").then("outcome"))
    if (regions := rows["region"].drop_nulls().n_unique()) > MOST_REGIONS:
        raise InputError(f"{path} has {regions:,} regions, and the limit is {MOST_REGIONS}")
    return ImportedHistory(rows.select(*HISTORY.columns), ignored)


def _match_columns(path: Path, found: list[str]) -> tuple[dict[str, str], list[str]]:
    """The file's header for each known column, and the headers left over."""
    headers: dict[str, str] = {}
    ignored = []
    for header in found:
        name = column_name(header)
        if name in headers:
            raise InputError(f"{path}: {headers[name]!r} and {header!r} are the same column")
        if name in HISTORY.columns:
            headers[name] = header
        elif name and not header.startswith(" "):
            ignored.append(header)
    absent = [name for name in HISTORY.columns if name not in headers]
    for header in ignored:
        # Ignoring a misspelt `outcome` or `lost_ns` would silently change the verdict.
        if meant := get_close_matches(column_name(header), absent, n=1, cutoff=0.8):
            unit = ", in nanoseconds" if meant[0] in _TIMES else ""
            raise InputError(
                f"{path}: unknown column {header!r}. Did you mean {meant[0]!r}{unit}?"
                " If not, rename or remove it"
            )
    if missing := [name for name in REQUIRED_COLUMNS if name in absent]:
        needed = ", ".join(REQUIRED_COLUMNS)
        raise InputError(f"{path} has no column {', '.join(missing)}. A history needs {needed}")
    return headers, ignored


class _Cleaner:
    """Converts one column after another, stopping at the first row that makes no sense."""

    def __init__(self, path: Path, sheet: Sheet, rows: pl.DataFrame) -> None:
        self._path, self._sheet, self._rows = path, sheet, rows

    def clean(self) -> pl.DataFrame:
        """The rows in the history's types."""
        for name in HISTORY.columns:
            dtype = self._rows[name].dtype
            if dtype.is_nested():
                raise InputError(f"{self._path}: {name} holds lists or records. Store it as text")
            if dtype == (pl.Binary if name in _TIMES else pl.Duration):
                raise InputError(f"{self._path}: {name} holds {dtype}. Store it as a number")
            if name in _TIMES:
                self._convert_time(name)
            elif name == "request":
                self._set(request=pl.col(name).rank("dense").cast(pl.Int64))
            elif dtype == pl.Binary:
                self._set(**{name: pl.col(name).bin.encode("hex")})
            else:
                self._set(**{name: pl.col(name).cast(pl.String)})
        for name, choices in CHOICES.items():
            self._convert_choice(name, choices)
        self._set(
            pl.col("region", "client", "instance", "error").replace("", None),
            outcome=pl.col("outcome").fill_null("ok"),
        )
        start_ns, end_ns, lost_ns = pl.col("start_ns"), pl.col("end_ns"), pl.col("lost_ns")
        # An operation that got no reply has no end.
        self._set(end_ns=end_ns.fill_null(pl.when(pl.col("outcome") != "ok").then(start_ns)))
        for name in ("op", "key", "start_ns", "end_ns"):
            self._refuse(pl.col(name).is_null(), f"{name} is missing")
        self._refuse(end_ns < start_ns, "end_ns {end_ns} is before start_ns {start_ns}")
        self._refuse(lost_ns.is_not_null() & (pl.col("op") != "write"), "only a write has lost_ns")
        self._refuse(
            lost_ns < start_ns,
            "lost_ns {lost_ns} is before the write began. Leave it empty unless the write was lost",
        )
        self._set(lost_ns=pl.when(lost_ns < end_ns).then(end_ns).otherwise(lost_ns))
        return self._rows

    def _convert_time(self, name: str) -> None:
        column, dtype = pl.col(name), self._rows[name].dtype
        number: pl.Expr
        if isinstance(dtype, pl.Datetime | pl.Duration):
            # Polars's own conversion to nanoseconds wraps around where they overflow.
            ticks, tick_ns = column.to_physical(), _NS_PER_UNIT[dtype.time_unit]
            number = pl.when(ticks.abs() <= _LARGEST_TIME_NS // tick_ns).then(ticks * tick_ns)
        elif dtype.is_integer():
            number = column.cast(pl.Int64, strict=False)
        elif dtype.is_float():
            self._set(column.fill_nan(None))
            exact = (column == column.round()) & (column.abs() <= 2**53)
            number = pl.when(exact).then(column.cast(pl.Int64, strict=False))
        else:
            self._set(column.cast(pl.String).replace("", None))
            number = column.cast(pl.Int64, strict=False)
            if self._rows.select(number.count() < column.count()).item():
                whole = column.str.strip_chars().str.replace(r"[.,]0{1,2}$", "")
                digits = whole.str.replace_all(r"[^-\d]", "").cast(pl.Int64, strict=False)
                number = pl.when(whole.str.contains(_GROUPED_DIGITS)).then(digits)
        self._refuse(
            column.is_not_null()
            & ~number.is_between(-_LARGEST_TIME_NS, _LARGEST_TIME_NS).fill_null(False),
            f"{name} is {{{name}!r}}. Write it as a whole number of nanoseconds, with every digit",
        )
        self._set(**{name: number})

    def _convert_choice(self, name: str, choices: tuple[str, ...]) -> None:
        column = pl.col(name)
        if self._rows.select(column.is_in(choices).all()).item():
            return
        aliases = {"": None, **(TIER_ALIASES if name == "tier" else {})}
        self._set(column.str.strip_chars().str.to_lowercase().replace(aliases))
        wrong = ~column.is_in(choices)
        if found := self._rows.filter(wrong)[name].first():
            self._refuse(wrong, f"{name} is {{{name}!r}}. {suggestion(str(found), choices)}")

    def _set(self, *columns: pl.Expr, **named: pl.Expr) -> None:
        self._rows = self._rows.with_columns(*columns, **named)

    def _refuse(self, wrong: pl.Expr, message: str) -> None:
        """`message` is a format string over the row's cells."""
        first = self._rows.filter(wrong).head(1).with_columns(cs.temporal().dt.to_string())
        for row in first.iter_rows(named=True):
            where = self._sheet.locate(row["row"])
            raise InputError(f"{self._path}, {where}: {message.format_map(row)}")
