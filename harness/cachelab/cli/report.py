"""`report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    folder: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    baseline_file: Annotated[
        Path | None,
        Option("--baseline", metavar="FILE", help="Draw the windows against this baseline."),
    ] = None,
) -> None:
    """Write a saved run's HTML, JUnit and Markdown reports into its folder."""
    from cachelab.checks.evidence import Evidence
    from cachelab.checks.verdict import judge_evidence
    from cachelab.gate.baseline_file import baseline_for
    from cachelab.history.folder import RunFolder
    from cachelab.report.files import HTML_NAME, write_reports

    run = RunFolder(folder)
    manifest = run.read_manifest()
    baseline = baseline_for(manifest, baseline_file) if baseline_file else None
    evidence = Evidence.of_run(run)
    write_reports(run, judge_evidence(evidence, manifest.name), baseline, evidence)
    print(folder / HTML_NAME)
