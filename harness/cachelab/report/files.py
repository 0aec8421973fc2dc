"""The report files of a run or a gate."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Report
from cachelab.gate.baseline import ScenarioBaseline
from cachelab.gate.result import GateReport
from cachelab.gate.saving import naming_failure, save
from cachelab.history.folder import RunFolder
from cachelab.report.html import render_html
from cachelab.report.junit import render_junit
from cachelab.report.markdown import render_markdown
from cachelab.report.outline import Outline, accept_command, outline_run, outline_scenario

HTML_NAME = "report.html"


def write_reports(
    run: RunFolder,
    report: Report,
    baseline: ScenarioBaseline | None = None,
    loaded: Evidence | None = None,
) -> None:
    """`report.html`, `junit.xml` and `summary.md`, in the run folder, read unless `loaded`."""
    outline = outline_run(report)
    _write_summaries(run.path, [outline])
    page = render_html(loaded or Evidence.of_run(run), report, outline, baseline)
    save(run.path / HTML_NAME, page)


def write_gate_reports(gate: GateReport, baselines: Mapping[str, ScenarioBaseline]) -> None:
    """`gate.json`, `junit.xml` and `summary.md` for the whole, and a page for each worst run."""
    folder = Path(gate.folder)
    outlines = [outline_scenario(outcome) for outcome in gate.scenarios]
    save(folder / "gate.json", gate.model_dump_json(indent=1))
    _write_summaries(folder, outlines, accept_command(gate))
    for outcome, outline in zip(gate.scenarios, outlines, strict=True):
        if outcome.worst_run:
            run = RunFolder(Path(outcome.worst_run.path))
            report = Report.model_validate_json((run.path / "report.json").read_bytes())
            page = render_html(Evidence.of_run(run), report, outline, baselines.get(outcome.name))
            save(run.path / HTML_NAME, page)


def _write_summaries(folder: Path, outlines: Sequence[Outline], accept: str | None = None) -> None:
    markdown = render_markdown(outlines, accept)
    save(folder / "junit.xml", render_junit(outlines))
    save(folder / "summary.md", markdown)
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        path = Path(step_summary)
        with naming_failure(path), path.open("a", encoding="utf-8") as file:
            file.write(f"\n{markdown}")
