"""`run` and `load`: traffic, with a verdict."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from cachelab.cli.lab import open_lab
from cachelab.cli.options import (
    DurationOption,
    JsonOption,
    KeepOption,
    LabOption,
    LimitOption,
    OutOption,
    RateOption,
    RuntimeOption,
    SeedOption,
    SetOption,
    TopologyOption,
    WorkersOption,
    WorkloadOption,
    shared_options,
)

if TYPE_CHECKING:
    from cachelab.checks.evidence import Evidence
    from cachelab.checks.result import Report
    from cachelab.runner.experiment import Options
    from cachelab.spec.faults import Fault


def run(
    scenarios: Annotated[list[str], Argument(metavar="SCENARIO...", help="Names or files.")],
    control: Annotated[bool, Option("--control", help="Run its broken twin instead.")] = False,
    runtime: RuntimeOption = None,
    lab: LabOption = None,
    topology: TopologyOption = None,
    workload: WorkloadOption = None,
    keep: KeepOption = False,
    sets: SetOption = None,
    limits: LimitOption = None,
    seed: SeedOption = None,
    duration: DurationOption = None,
    rate: RateOption = None,
    workers: WorkersOption = 1,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Start a lab, drive load with faults, judge the run, and take the lab down."""
    options = shared_options(locals())

    from cachelab.checks.result import EXIT_CODES, worst_verdict
    from cachelab.runner.experiment import load_experiments
    from cachelab.runner.session import Session, default_out, require_empty

    experiments = load_experiments(scenarios, options)
    if out:
        require_empty(out)
    reports = []
    with Session(options, keep) as session:
        for experiment in experiments:
            inside = experiment.name if len(experiments) > 1 else ""
            folder = out / inside if out else default_out(experiment.name)
            report, evidence = session.run(experiment, folder)
            reports.append(report)
            _show(report, folder, json, evidence)
    if json:
        documents = [report.model_dump_json(indent=1) for report in reports]
        echo(documents[0] if len(documents) == 1 else f"[{','.join(documents)}]")
    raise Exit(EXIT_CODES[worst_verdict(report.verdict for report in reports)])


def load(
    workload: Annotated[str | None, Argument(help="A name or file. Default: redirects.")] = None,
    lab: LabOption = None,
    sets: SetOption = None,
    limits: LimitOption = None,
    seed: SeedOption = None,
    duration: DurationOption = None,
    rate: RateOption = None,
    workers: WorkersOption = 1,
    out: OutOption = None,
    json: JsonOption = False,
) -> None:
    """Drive traffic on a lab that is up, and judge it."""
    load_standing_lab(None, shared_options(locals()), ["load"], out, json)


def load_standing_lab(
    fault: "Fault | None",
    options: "Options",
    invocation: Sequence[str],
    out: Path | None,
    json: bool,
) -> None:
    """Run, print the verdict, and exit with its code."""
    from rich.console import Console

    from cachelab.checks.result import EXIT_CODES
    from cachelab.runner.session import default_out
    from cachelab.runner.standing import run_load

    lab = open_lab(options.lab)
    folder = out or default_out(fault.do if fault else "load")
    try:
        report, evidence = run_load(lab, fault, options, invocation, folder, Console(stderr=True))
    finally:
        lab.progress("")
    _show(report, folder, json, evidence)
    if json:
        echo(report.model_dump_json(indent=1))
    raise Exit(EXIT_CODES[report.verdict])


def _show(report: "Report", folder: Path, quietly: bool, evidence: "Evidence") -> None:
    import shlex

    from rich.console import Console

    from cachelab.history.folder import RunFolder
    from cachelab.report.files import HTML_NAME, write_reports
    from cachelab.report.terminal import print_verdict

    if not quietly:
        print_verdict(report, Console())
    write_reports(RunFolder(folder), report, loaded=evidence)
    echo(f"Report: {folder / HTML_NAME}", err=quietly)
    if report.verdict == "fail":
        echo(f"Why: cachelab explain {shlex.quote(str(folder))}", err=quietly)
