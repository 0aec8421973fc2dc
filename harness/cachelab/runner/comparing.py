"""The sequence of a comparison: two configurations take turns on one lab."""

from datetime import timedelta
from itertools import count

from cachelab.errors import LabError
from cachelab.gate.pairs import judge_pairs
from cachelab.gate.result import GateReport, ScenarioOutcome, Trial
from cachelab.gate.tolerance import Tolerances
from cachelab.gate.verdict import outcome_of
from cachelab.report.files import write_gate_reports
from cachelab.runner.experiment import Experiment
from cachelab.runner.gating import reason_to_give_up
from cachelab.runner.trials import Budget, Trials


def run_comparison(
    trials: Trials,
    before: Experiment,
    after: Experiment,
    tolerances: Tolerances,
    runs: int,
    budget: timedelta,
) -> GateReport:
    """`runs` pairs, and more while the verdict is in doubt."""
    remaining = Budget(budget)
    sides = {"before": before, "after": after.with_seed(before.seed)}
    done: dict[str, list[Trial]] = {side: [] for side in sides}
    outcome = ScenarioOutcome(name=after.name, verdict="inconclusive", reasons=[])
    baseline = None
    for number in count(1):
        # Swapping who goes first cancels a machine that slows or speeds up steadily.
        order = ("before", "after") if number % 2 else ("after", "before")
        try:
            for side in order:
                done[side].append(trials.run(sides[side], number, side))
        except LabError as error:
            if any(trial.report.verdict == "fail" for trial in done["after"]):
                outcome = outcome_of(done["after"], "fail", [])
            outcome = outcome.because(str(error))
            break
        reason = reason_to_give_up(number, remaining)
        if number < runs:
            continue
        outcome, baseline = judge_pairs(done["before"], done["after"], tolerances)
        if outcome.verdict != "inconclusive":
            break
        if reason:
            outcome = outcome.because(reason)
            break
    report = GateReport(verdict=outcome.verdict, scenarios=[outcome], folder=str(trials.out))
    write_gate_reports(report, {outcome.name: baseline} if baseline else {})
    return report
