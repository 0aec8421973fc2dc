"""What the page's script draws. Its size depends on the topology, not on the run's length."""

from collections.abc import Iterable
from itertools import count
from typing import TypedDict

from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Report
from cachelab.checks.series import Line, Series, time_series
from cachelab.checks.timeline import SECOND_NS
from cachelab.checks.windows import quantiles_of
from cachelab.gate.figure import Figure
from cachelab.gate.result import Distribution
from cachelab.history.manifest import Manifest

_COLOURS = 5
_MOST_LIMITS = 10


class _Line(TypedDict):
    label: str
    colour: str
    dashed: bool
    values: Line


class _Chart(TypedDict):
    title: str
    unit: str
    lines: list[_Line]


def chart_data(evidence: Evidence, report: Report, baseline: Distribution) -> dict[str, object]:
    """The time axis, the faults' spans on it, and the charts."""
    manifest, series = evidence.manifest, time_series(evidence)
    assert manifest
    colours = {region: _colour(index) for index, region in enumerate(manifest.regions)}

    def by_region(title: str, unit: str, lines: dict[str, Line]) -> _Chart:
        scale = 100 if unit == "%" else 1
        drawn = [_line(name, colours[name], values, scale=scale) for name, values in lines.items()]
        return _Chart(title=title, unit=unit, lines=drawn)

    def distribution(region: str, windows: list[float]) -> _Chart:
        lines = [_line("this run", colours[region], windows)]
        if region in baseline:
            lines.append(_line("baseline", "quiet", baseline[region], dashed=True))
        return _Chart(title=region, unit=" ms", lines=lines)

    def seconds(time_ns: int | None) -> float | None:
        return None if time_ns is None else (time_ns - (report.load_start_ns or 0)) / SECOND_NS

    database = _server_lines(series, manifest, colours) + _limit_lines(series, report)
    return {
        "seconds": series.times_s,
        "faults": [(seconds(fault.start_ns), seconds(fault.end_ns)) for fault in report.faults],
        "timeline": [
            by_region("Staleness", " ms", series.staleness_ms),
            _Chart(title="Database reads", unit="/s", lines=database),
            by_region("Hit rate", "%", series.hit_rate),
            by_region("Errors", "%", series.error_rate),
            by_region("Read latency, p99", " ms", series.read_p99_ms),
        ],
        "distributions": [distribution(*each) for each in quantiles_of(evidence).items()],
    }


def _server_lines(series: Series, manifest: Manifest, colours: dict[str, str]) -> list[_Line]:
    """A region's first server has the region's colour, and further ones take the spare colours."""
    region_of = {node.name: node.region for node in manifest.nodes}
    unused, spare = dict(colours), map(_colour, count(len(colours)))
    return [
        _line(node, unused.pop(region_of.get(node, ""), "") or next(spare), values)
        for node, values in series.db_reads_per_s.items()
    ]


def _limit_lines(series: Series, report: Report) -> list[_Line]:
    lines = []
    for limit in (result.invariant for result in report.invariants):
        if limit.metric == "db_reads_peak_per_s" and limit.max is not None:
            label = Figure.of(limit).label.replace(limit.metric, "limit", 1)
            lines.append(_line(label, "fail", [limit.max] * len(series.times_s), dashed=True))
    return lines[:_MOST_LIMITS]


def _colour(index: int) -> str:
    """The name of a variable in the style sheet."""
    return f"series-{index % _COLOURS}"


def _line(
    label: str, colour: str, values: Iterable[float | None], *, dashed: bool = False, scale: int = 1
) -> _Line:
    rounded = [None if value is None else round(value * scale, 2) for value in values]
    return _Line(label=label, colour=colour, dashed=dashed, values=rounded)
