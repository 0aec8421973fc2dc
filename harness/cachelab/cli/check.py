"""`cachelab check` and `cachelab explain`: judge and diagnose, with no lab."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, echo

from cachelab.cli.options import JsonOption, LimitOption

if TYPE_CHECKING:
    from cachelab.checks.evidence import Evidence
    from cachelab.checks.result import Report

SourceArgument = Annotated[
    Path,
    Argument(metavar="RUN_OR_FILE", help="A run folder, or a .parquet, .jsonl or .csv history."),
]
PreloadedOption = Annotated[
    bool, Option("--preloaded", help="The history begins with values already in place.")
]


def check(
    source: SourceArgument,
    limit: LimitOption = None,
    preloaded: PreloadedOption = False,
    json: JsonOption = False,
) -> None:
    """Judge a saved run, or a history exported from your own system."""
    from rich.console import Console

    from cachelab.checks.result import EXIT_CODES
    from cachelab.report.terminal import print_verdict

    _, report = _judge(source, limit or [], preloaded)
    if json:
        echo(report.model_dump_json(indent=1))
    else:
        print_verdict(report, Console())
    raise Exit(EXIT_CODES[report.verdict])


def explain(
    source: SourceArgument,
    limit: LimitOption = None,
    preloaded: PreloadedOption = False,
    most: Annotated[int, Option(min=1, max=100, help="How many breaches to explain.")] = 5,
    json: Annotated[bool, Option("--json", help="Print the explanations as JSON.")] = False,
) -> None:
    """Show the worst breaches as timelines, with the cause where the evidence shows it."""
    import orjson
    from rich.console import Console

    from cachelab.checks.explain import explain_evidence
    from cachelab.report.explanations import print_explanations

    evidence, report = _judge(source, limit or [], preloaded)
    explanations = explain_evidence(evidence, report, most)
    if json:
        echo(orjson.dumps([one.model_dump() for one in explanations], option=orjson.OPT_INDENT_2))
    else:
        print_explanations(explanations, report, Console())


def _judge(source: Path, limits: list[str], preloaded: bool) -> tuple["Evidence", "Report"]:
    from cachelab.checks.evidence import Evidence
    from cachelab.checks.verdict import judge_evidence
    from cachelab.errors import InputError
    from cachelab.history.folder import RunFolder
    from cachelab.history.imported import read_history
    from cachelab.spec.limits import parse_limit

    if source.is_dir():
        if preloaded:
            raise InputError("--preloaded is for imported histories: a run records its own seeding")
        run = RunFolder(source)
        manifest = run.read_manifest()
        extra = [parse_limit(text, manifest.regions) for text in limits]
        evidence = Evidence.of_run(run)
        return evidence, judge_evidence(evidence, manifest.name, extra)
    if not source.exists():
        raise InputError(f"there is no run folder or file {source}")
    extra = [parse_limit(text) for text in limits]
    rows, ignored = read_history(source)
    evidence = Evidence(rows.lazy(), preloaded=preloaded)
    report = judge_evidence(evidence, source.name, extra)
    notes = [f"Columns that were not used: {', '.join(ignored)}."] if ignored else []
    return evidence, report.model_copy(update={"notes": [*report.notes, *notes]})
