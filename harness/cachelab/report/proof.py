"""`proof.json`: whether each scenario passes, and whether its control breaks what it names."""

from typing import Literal

from cachelab.checks.invariants import find_reading
from cachelab.checks.result import EXIT_CODES, InvariantResult, Report, Verdict, worst_verdict
from cachelab.errors import InputError
from cachelab.history.manifest import Record
from cachelab.spec.invariant import Invariant, Metric

PROOF_FORMAT = 1

Outcome = Literal["passed", "failed", "caught", "not caught", "inconclusive", "error", "not run"]
_VERDICTS: dict[Outcome, Verdict] = {
    "passed": "pass",
    "caught": "pass",
    "failed": "fail",
    "not caught": "fail",
    "inconclusive": "inconclusive",
    "error": "inconclusive",
    "not run": "inconclusive",
}
_DEFENDED: dict[Verdict, Outcome] = {
    "pass": "passed",
    "fail": "failed",
    "inconclusive": "inconclusive",
}


class Attempt(Record):
    """One run of a scenario, or of its control."""

    outcome: Outcome = "not run"
    folder: str | None = None
    seconds: float = 0
    """With the time taken to build or reset its lab."""
    report: Report | None = None
    error: str | None = None
    bad_input: bool = False
    """The error lies in the user's files, and not in the lab."""

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS[self.outcome]


class Effect(Record):
    """What the defence does to the invariant that the control names."""

    invariant: Invariant
    defended: int | float | None
    control: int | float | None
    factor: float | None
    """How many times worse the control is. None if a figure is missing, or would divide by 0."""


class ScenarioProof(Record):
    """A scenario, and its control if it has one."""

    name: str
    verdict: Verdict
    breaks: Metric | None
    effect: Effect | None
    seconds: float
    defended: Attempt
    control: Attempt | None

    @property
    def attempts(self) -> dict[str, Attempt]:
        return {"defended": self.defended} | ({"control": self.control} if self.control else {})


class Proof(Record):
    """All that `prove` was asked for, whether or not it got that far."""

    format: int = PROOF_FORMAT
    verdict: Verdict
    folder: str
    seconds: float
    scenarios: list[ScenarioProof]

    @property
    def exit_code(self) -> int:
        attempts = (it for scenario in self.scenarios for it in scenario.attempts.values())
        if self.verdict == "inconclusive" and any(attempt.bad_input for attempt in attempts):
            return InputError.exit_code
        return EXIT_CODES[self.verdict]


def outcome_of(report: Report, breaks: Metric | None) -> Outcome:
    """Of a control that names `breaks` or, without that, of a defended run."""
    if breaks is None:
        return _DEFENDED[report.verdict]
    statuses = {result.status for result in _named(report, breaks)}
    if "broken" in statuses:
        return "caught"
    unsettled = report.doubts or statuses & {"inconclusive", "skipped"}
    return "inconclusive" if unsettled else "not caught"


def prove_scenario(
    name: str, breaks: Metric | None, defended: Attempt, control: Attempt | None
) -> ScenarioProof:
    """Put a scenario's runs together."""
    attempts = [defended, control] if control else [defended]
    return ScenarioProof(
        name=name,
        verdict=worst_verdict(attempt.verdict for attempt in attempts),
        breaks=breaks,
        effect=_effect(breaks, defended.report, control.report) if breaks and control else None,
        seconds=sum(attempt.seconds for attempt in attempts),
        defended=defended,
        control=control,
    )


def _named(report: Report, metric: Metric) -> list[InvariantResult]:
    return [result for result in report.invariants if result.invariant.metric == metric]


def _effect(breaks: Metric, defended: Report | None, control: Report | None) -> Effect | None:
    """Of several limits on the metric, the first that broke is shown, the control's first."""
    results = [it for report in (control, defended) if report for it in _named(report, breaks)]
    if not results:
        return None
    invariant = next((it for it in results if it.status == "broken"), results[0]).invariant

    def figure(report: Report | None) -> int | float | None:
        reading = find_reading(report.readings, invariant) if report else None
        return reading.value if reading else None

    with_it, without = figure(defended), figure(control)
    factor = None
    if with_it is not None and without is not None:
        is_floor = invariant.max is None or (invariant.min is not None and without < invariant.min)
        above, below = (with_it, without) if is_floor else (without, with_it)
        factor = above / below if below else None
    return Effect(invariant=invariant, defended=with_it, control=without, factor=factor)
