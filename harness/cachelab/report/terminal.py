"""The verdict, for a terminal or a CI log."""

from collections.abc import Iterable
from decimal import Decimal
from heapq import nlargest

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from cachelab.checks.invariants import find_reading
from cachelab.checks.result import InvariantResult, Reading, Report, Slab
from cachelab.checks.timeline import SECOND_NS
from cachelab.spec.invariant import Invariant, Metric, describe_scope

SLAB_COLUMNS = ("memcached", "slab class", "chunk bytes", "pages", "used chunks", "evictions")
_MOST_SLABS = 12
_STYLES = {
    "pass": "green",
    "holds": "green",
    "fixed": "cyan",
    "fail": "red",
    "broken": "red",
    "inconclusive": "yellow",
    "known": "yellow",
    "skipped": "dim",
}
_HEADLINES: tuple[Metric, ...] = (
    "reads",
    "stale_reads",
    "staleness_max_ms",
    "window_p50_ms",
    "window_p99_ms",
    "db_reads_peak_per_s",
    "db_read_share",
    "hit_rate",
    "error_rate",
    "read_p99_ms",
    "recovery_ms",
    "achieved_rate_per_s",
    "cache_read_p99_ms",
    "cache_node_peak_per_s",
    "gutter_hit_rate",
)
_SHOWN_IF_ANY: tuple[Metric, ...] = (
    "lost_writes",
    "read_your_writes_violations",
    "monotonic_read_violations",
)


def print_verdict(report: Report, console: Console) -> None:
    """The verdict, the invariants, the faults, the headline figures, then doubts and notes."""
    console.print(
        Text.assemble(
            (report.verdict.upper(), f"bold {_STYLES[report.verdict]}"), "  ", plain(report.name)
        )
    )
    console.print()
    print_rows(console, (_invariant_row(result, report) for result in report.invariants))
    if report.faults:
        console.print()
        print_rows(console, _fault_rows(report))
    console.print()
    console.print(Padding(_figures(report), (0, 0, 0, 2), expand=False))
    if report.slabs:
        console.print()
        console.print(Padding(_slabs(report), (0, 0, 0, 2), expand=False))
    remarks = [(Text("doubt", "yellow"), plain(doubt)) for doubt in report.doubts]
    remarks += [(Text("note", "dim"), plain(note)) for note in report.notes]
    if remarks:
        console.print()
        print_rows(console, remarks)


def plain(text: str, style: str = "") -> Text:
    """Users' text, with no power to style the output or to move the cursor."""
    return Text("".join(char if char.isprintable() else repr(char)[1:-1] for char in text), style)


def print_rows(console: Console, rows: Iterable[tuple[Text, Text]]) -> None:
    """Labels, each beside a text that wraps under itself, with no padding at the ends of lines."""
    rows = list(rows)
    width = max((label.cell_len for label, _ in rows), default=0)
    for label, text in rows:
        for line in text.wrap(console, max(console.width - width - 4, 20)):
            line.rstrip()
            console.print(Text.assemble("  ", label, " " * (width - label.cell_len + 2), line))
            label = Text()


def format_number(number: float | None) -> str:
    """Counts in full; other figures to three significant digits, or to the unit."""
    if number is None:
        return "-"
    sign, size = "-" if number < 0 else "", abs(number)
    if size >= 100 or size == int(size):
        return f"{sign}{size:,.0f}"
    return f"{sign}{Decimal(f'{size:.3g}'):f}"


def format_moment(time_ns: int, load_start_ns: int | None, digits: int = 2) -> str:
    """Seconds since the load began."""
    return f"{(time_ns - (load_start_ns or 0)) / SECOND_NS:.{digits}f} s"


def describe_invariant(invariant: Invariant) -> str:
    """Such as `window_p99_ms <= 250 in frankfurt during faults`."""
    scope = describe_scope(invariant.region, invariant.phase)
    return f"{invariant.metric} {invariant.describe_limit('>=', '<=')}{scope}"


def _invariant_row(result: InvariantResult, report: Report) -> tuple[Text, Text]:
    invariant = result.invariant
    text = plain(describe_invariant(invariant))
    if result.seen is not None:
        seen = _format_reading(find_reading(report.readings, invariant))
        if result.status == "broken" and seen in map(format_number, (invariant.max, invariant.min)):
            seen = f"{result.seen:,.10g}"
        text.append(": saw ").append(seen, "bold")
    details = [result.detail] if result.detail else []
    if result.status == "known":
        details.append(f"known: {invariant.known}")
    elif result.status == "fixed":
        details.append(f"holds now, so remove `known: {invariant.known}`")
    for detail in details:
        text.append("\n").append(plain(detail, "dim"))
    return Text(result.status, _STYLES[result.status]), text


def _fault_rows(report: Report) -> Iterable[tuple[Text, Text]]:
    moments = []
    for fault in report.faults:
        outcome = "" if fault.confirmed_ns is not None else " (did not bite)"
        outcome += "" if fault.end_ns is not None else " (not healed)"
        moments.append((fault.start_ns, plain(fault.description + outcome, "bold")))
        moments += [(event.time_ns, plain(event.text)) for event in fault.events]
        if fault.end_ns is not None:
            moments.append((fault.end_ns, plain(f"healed: {fault.kind}")))
    for time_ns, text in sorted(moments, key=lambda moment: moment[0]):
        yield Text(format_moment(time_ns, report.load_start_ns).rjust(7)), text


def _figures(report: Report) -> Table:
    regions: list[str | None] = [*report.regions]
    if len(regions) != 1:
        regions.insert(0, None)
    whole_run = {(one.metric, one.region): one for one in report.readings if one.phase is None}
    if len(regions) > 5:
        regions = [None]
    table = Table(box=None, pad_edge=False)
    table.add_column(no_wrap=True)
    for region in regions:
        table.add_column(plain(region or "all"), justify="right", overflow="fold")
    shown = [metric for metric in _HEADLINES if report.metrics.get(metric) is not None]
    shown += [metric for metric in _SHOWN_IF_ANY if report.metrics.get(metric)]
    for metric in shown:
        table.add_row(metric, *(_format_reading(whole_run.get((metric, one))) for one in regions))
    return table


def slab_cells(slab: Slab) -> list[str]:
    """A row under `SLAB_COLUMNS`."""
    figures = (slab.slab_class, slab.chunk_bytes, slab.pages, slab.used_chunks, slab.evictions)
    return [slab.node, *map(format_number, figures)]


def _slabs(report: Report) -> Table:
    """With many classes, those that evicted most and then those that are largest."""
    table = Table(box=None, pad_edge=False, caption_justify="left", caption_style="dim")
    table.add_column(SLAB_COLUMNS[0], overflow="fold")
    for column in SLAB_COLUMNS[1:]:
        table.add_column(column, justify="right")
    shown = nlargest(_MOST_SLABS, report.slabs, key=lambda slab: (slab.evictions, slab.pages))
    for slab in sorted(shown, key=report.slabs.index):
        table.add_row(*map(plain, slab_cells(slab)))
    if others := len(report.slabs) - len(shown):
        table.caption = f"and {others:,} more slab classes in the HTML report"
    return table


def _format_reading(reading: Reading | None) -> str:
    """A figure, with how much more it could be: `41.2 (+1.3)`, or `(+?)` with no upper bound."""
    if reading is None or reading.value is None:
        return "-"
    if reading.upper == reading.value:
        return format_number(reading.value)
    spread = (
        "?"
        if reading.upper is None
        else format_number(float(f"{reading.upper - reading.value:.2g}"))
    )
    return f"{format_number(reading.value)} (+{spread})"
