"""One page that works offline."""

import shlex
from functools import cache, partial
from importlib.resources import files

from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup

from cachelab.checks.evidence import Evidence
from cachelab.checks.explain import explain_evidence
from cachelab.checks.explanation import with_faults
from cachelab.checks.result import Report
from cachelab.checks.timeline import NEVER_NS, Span, Timeline
from cachelab.gate.baseline import ScenarioBaseline
from cachelab.history.manifest import Manifest
from cachelab.report.charts import chart_data
from cachelab.report.outline import Outline, Row, Table, printable
from cachelab.report.terminal import SLAB_COLUMNS, format_moment, format_number, slab_cells
from cachelab.spec.invariant import Metric

_LONGEST_TEXT = 1000
_MOST_EVENTS = 300
_HEADLINES: tuple[Metric, ...] = (
    "window_p50_ms",
    "window_p99_ms",
    "db_reads_peak_per_s",
    "db_read_share",
    "hit_rate",
    "read_p99_ms",
    "achieved_rate_per_s",
)
_SHOWN_IF_MEASURED: tuple[Metric, ...] = (
    "cache_read_p99_ms",
    "cache_node_peak_per_s",
    "gutter_hit_rate",
)


def render_html(
    evidence: Evidence, report: Report, outline: Outline, baseline: ScenarioBaseline | None = None
) -> str:
    """A run's page, under the verdict in `outline`: the run's own, or its gate's."""
    manifest = evidence.manifest
    assert manifest
    moment = partial(format_moment, load_start_ns=report.load_start_ns, digits=3)
    return _template().render(
        styles=Markup(_asset("vendor/uPlot.min.css") + _asset("page/report.css")),
        scripts=Markup(
            f"/* uPlot: {_asset('vendor/uPlot.LICENSE')} */\n{_asset('vendor/uPlot.iife.min.js')}"
            f"\n{_asset('page/report.js')}"
        ),
        data=chart_data(evidence, report, baseline.windows if baseline else {}),
        outline=outline,
        manifest=manifest,
        figures=_figures(report),
        slabs=_slabs(report),
        topology=_nodes_by_region_and_role(manifest),
        wan_latency=manifest.topology.get("wan", {}).get("latency", ""),
        faulted={node for fault in report.faults for node in fault.nodes},
        events=with_faults([], Timeline(Span(0, 0), [], report.faults), -NEVER_NS, NEVER_NS),
        most_events=_MOST_EVENTS,
        explanations=explain_evidence(evidence, report),
        moment=moment,
        command=shlex.join(["cachelab", *manifest.command]),
    )


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=_shown, trim_blocks=True
    )
    return environment.from_string(_asset("page/report.html"))


def _asset(name: str) -> str:
    return files("cachelab.report").joinpath(name).read_text(encoding="utf-8")


def _shown(value: object) -> object:
    """Keys, values and statements can be of any length, and the page must stay small."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value[:_LONGEST_TEXT]) + ("…" if len(value) > _LONGEST_TEXT else "")


def _figures(report: Report) -> Table:
    rows = []
    measured = [metric for metric in _SHOWN_IF_MEASURED if report.metrics.get(metric) is not None]
    for metric in (*_HEADLINES, *measured):
        cells = [format_number(region.get(metric)) for region in report.regions.values()]
        rows.append(Row("neutral", metric, "", ["", metric, *cells]))
    return Table("Figures", ["", "Metric", *report.regions], rows)


def _slabs(report: Report) -> Table:
    rows = [Row("neutral", slab.node, "", ["", *slab_cells(slab)]) for slab in report.slabs]
    columns = ["", *(column.capitalize() for column in SLAB_COLUMNS)]
    return Table("Slabs", columns, rows, "As the load ended. Evictions are those during the load.")


def _nodes_by_region_and_role(manifest: Manifest) -> dict[str, dict[str, list[str]]]:
    regions: dict[str, dict[str, list[str]]] = {region: {} for region in manifest.regions}
    for node in manifest.nodes:
        regions.setdefault(node.region, {}).setdefault(node.role, []).append(node.name)
    return regions
