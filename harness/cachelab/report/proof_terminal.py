"""What `prove` found, for a terminal or a CI log."""

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from cachelab.checks.result import Verdict
from cachelab.gate.figure import Figure
from cachelab.report.proof import Attempt, Proof, ScenarioProof
from cachelab.report.terminal import describe_invariant, format_number, plain
from cachelab.spec.invariant import Metric

_LABELS: dict[Verdict, tuple[str, str]] = {
    "pass": ("proven", "green"),
    "fail": ("FAILED", "red"),
    "inconclusive": ("unproven", "yellow"),
}
_LOG_WIDTH = 200


def print_scenario(scenario: ScenarioProof, done: int, total: int, console: Console) -> None:
    """One line, as soon as its last run ends."""
    control = f"control {scenario.control.outcome}" if scenario.control else "no control"
    words = f"{scenario.name}: {scenario.defended.outcome}, {control} ({scenario.seconds:.0f} s)"
    count = f"[{done:>{len(str(total))}}/{total}] "
    console.print(Text.assemble(count, _label(scenario), " ", plain(words)), soft_wrap=True)


def print_proof(proof: Proof, console: Console) -> None:
    """The table, then why any scenario is not proven, then the count."""
    if not console.is_terminal:
        console.width = max(console.width, _LOG_WIDTH)
    started = [it for it in proof.scenarios if any(run.folder for run in it.attempts.values())]
    if started:
        console.print("", _table(started), "")
    for scenario in started:
        for role, attempt in scenario.attempts.items():
            breaks = scenario.breaks if role == "control" else None
            if findings := list(_findings(attempt, breaks)):
                heading = f"{scenario.name}, {role} run: {attempt.outcome}"
                console.print(plain(heading, f"bold {_LABELS[attempt.verdict][1]}"))
                for line in (*findings, f"run folder: {attempt.folder}"):
                    console.print(plain(f"  {line}"), soft_wrap=True)
                console.print()
    console.print(_summary(proof, len(started)), soft_wrap=True)


def _label(scenario: ScenarioProof) -> Text:
    word, style = _LABELS[scenario.verdict]
    return Text("passed" if scenario.verdict == "pass" and not scenario.control else word, style)


def _table(scenarios: list[ScenarioProof]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in ("", "scenario", "metric"):
        table.add_column(heading, overflow="fold", no_wrap=not heading)
    for heading in ("defended", "limit", "control", "factor", "s"):
        table.add_column(heading, justify="right", overflow="fold")
    for scenario in scenarios:
        cells = [scenario.breaks or "no control", "", "", "", ""]
        if effect := scenario.effect:
            cells = [
                Figure.of(effect.invariant).label,
                format_number(effect.defended),
                effect.invariant.describe_limit(">=", "<="),
                format_number(effect.control),
                "-" if effect.factor is None else f"{format_number(effect.factor)}x",
            ]
        cells = [scenario.name, *cells, f"{scenario.seconds:.0f}"]
        table.add_row(_label(scenario), *map(plain, cells))
    return table


def _findings(attempt: Attempt, breaks: Metric | None) -> Iterator[str]:
    """A caught control's doubts are given too: they cannot undo a breach, but may explain it."""
    yield from (attempt.error or "").splitlines()
    if not (report := attempt.report):
        return
    for result in report.invariants if attempt.verdict != "pass" else ():
        if result.status in ("broken", "inconclusive") or result.invariant.metric == breaks:
            seen = "" if result.seen is None else f": saw {result.seen:,.6g}"
            detail = f" ({result.detail})" if result.detail else ""
            yield f"{result.status}: {describe_invariant(result.invariant)}{seen}{detail}"
    yield from (f"doubt: {doubt}" for doubt in report.doubts)


def _summary(proof: Proof, started: int) -> Text:
    scenarios = proof.scenarios
    controls = [it.control for it in scenarios if it.control]
    passed = sum(it.defended.verdict == "pass" for it in scenarios)
    caught = sum(it.verdict == "pass" for it in controls)
    left = f", {len(scenarios) - started} not run" if started < len(scenarios) else ""
    return Text.assemble(
        (proof.verdict.upper(), f"bold {_LABELS[proof.verdict][1]}"),
        f"  {passed} of {len(scenarios)} scenarios passed{left}, and {caught} of {len(controls)}"
        f" controls were caught, in {proof.seconds:.0f} s. Runs: ",
        plain(proof.folder),
    )
