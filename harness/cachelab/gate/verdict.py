"""Judge a scenario's runs so far: fixed invariants first, then each figure against its baseline."""

import shlex
from collections.abc import Sequence

from cachelab.checks.result import InvariantResult, Report, Verdict, worst_verdict
from cachelab.gate.baseline import ScenarioBaseline
from cachelab.gate.comparison import LEAD_TO_PASS, Observation, compare
from cachelab.gate.conditions import changes, settings_of
from cachelab.gate.figure import (
    Direction,
    Figure,
    gated_figures,
    is_gated,
    known_breaches,
    measured,
    thinly_sampled,
)
from cachelab.gate.result import Comparison, RunOutcome, ScenarioOutcome, Trial
from cachelab.gate.tolerance import Tolerances
from cachelab.spec.invariant import Invariant

_STATUSES_BEST_FIRST = ("skipped", "holds", "fixed", "known", "inconclusive", "broken")


def judge_scenario(
    baseline: ScenarioBaseline,
    trials: Sequence[Trial],
    tolerances: Tolerances,
    scenarios_in_gate: int = 1,
) -> ScenarioOutcome:
    """Inconclusive means that another run might settle it."""
    manifest = trials[0].manifest
    # A run with doubts, such as a starved generator, measured the machine and not the service.
    sound = [trial for trial in trials if not trial.report.doubts]
    observed = [_observations(trial.report) for trial in sound]
    recorded = baseline.by_figure
    watched: dict[tuple[Figure, Direction], None] = dict.fromkeys(
        [(figure, "higher") for figure in recorded if is_gated(figure)]
    )
    watched |= dict.fromkeys(known_breaches(manifest.invariants))
    comparisons = [
        compare(
            recorded[figure],
            [run.get(figure, Observation(None)) for run in observed],
            worse=worse,
            tolerances=tolerances,
            figures_in_gate=len(watched) * scenarios_in_gate,
        )
        for figure, worse in watched
        if figure in recorded
    ]
    gaps = [
        f"the baseline has no {figure.label} to hold the known breach to"
        for figure, _ in watched
        if figure not in recorded
    ]
    if not comparisons:
        gaps.append("the baseline has no window or database figures to compare with")
    passes = sum(trial.report.verdict == "pass" for trial in trials)
    if passes < max(LEAD_TO_PASS, len(trials) / 2):
        gaps.append(f"only {passes} of {len(trials)} runs could vouch for their invariants")

    verdicts = [comparison.verdict for comparison in comparisons]
    verdicts += ["fail" for trial in trials if trial.report.verdict == "fail"]
    verdict = worst_verdict([*verdicts, "inconclusive" if gaps else "pass"])
    unwatched = {figure for trial in sound for figure in gated_figures(trial.report)}
    return outcome_of(trials, verdict, gaps if verdict == "inconclusive" else []).model_copy(
        update={
            "comparisons": comparisons,
            "changes": changes(baseline.settings, settings_of(manifest)),
            "notes": doubts_of(trials)
            + sorted(
                f"{figure.label} is not compared, since the baseline had too few samples of it"
                for figure in unwatched - recorded.keys()
            ),
            "worst_run": _run_outcome(_worst_trial(trials, comparisons)),
        }
    )


def outcome_of(trials: Sequence[Trial], verdict: Verdict, reasons: list[str]) -> ScenarioOutcome:
    """What can be said of at least one run without a baseline."""
    counted = [trial for trial in trials if verdict != "pass" or trial.report.verdict == "pass"]
    by_invariant: dict[Invariant, list[InvariantResult]] = {}
    for trial in counted:
        for result in trial.report.invariants:
            by_invariant.setdefault(result.invariant, []).append(result)
    return ScenarioOutcome(
        name=trials[0].manifest.name,
        verdict=verdict,
        reasons=reasons,
        invariants=[max(results, key=_severity) for results in by_invariant.values()],
        notes=doubts_of(trials),
        runs=[_run_outcome(trial) for trial in trials],
        worst_run=_run_outcome(_worst_trial(trials, [])),
    )


def _observations(report: Report) -> dict[Figure, Observation]:
    # Half of what a baseline asks, so that a figure on the edge does not come and go.
    thin = thinly_sampled(report, share=0.5)
    return {
        figure: Observation(bounds, may_pass=report.verdict == "pass" and figure not in thin)
        for figure, bounds in measured(report).items()
    }


def _severity(result: InvariantResult) -> tuple[int, float]:
    sign = -1 if result.invariant.max is None else 1
    return _STATUSES_BEST_FIRST.index(result.status), sign * (result.seen or 0)


def doubts_of(trials: Sequence[Trial]) -> list[str]:
    """A line for each reason that a run was set aside."""
    return [
        f"{trial.path.name} could not vouch: {doubt}"
        for trial in trials
        for doubt in trial.report.doubts
    ]


def _worst_trial(trials: Sequence[Trial], comparisons: list[Comparison]) -> Trial:
    """One that broke an invariant, or else the one furthest towards the lines that matter."""
    verdict = worst_verdict(comparison.verdict for comparison in comparisons)
    deciding = [comparison for comparison in comparisons if comparison.verdict == verdict]

    def badness(trial: Trial) -> tuple[bool, bool, float]:
        reading = measured(trial.report)
        progress = [
            (reading[each.figure].lower - each.before) / (each.line - each.before)
            for each in deciding
            if each.figure in reading
        ]
        return trial.report.verdict == "fail", not trial.report.doubts, max(progress, default=0)

    return max(trials, key=badness)


def _run_outcome(trial: Trial) -> RunOutcome:
    return RunOutcome(
        path=str(trial.path),
        verdict=trial.report.verdict,
        command=shlex.join(["cachelab", *trial.manifest.command, "--keep"]),
    )
