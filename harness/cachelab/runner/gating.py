"""The sequence of a gate: run each scenario until its answer is clear, or time is up."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from cachelab.checks.result import worst_verdict
from cachelab.errors import LabError
from cachelab.gate.baseline import FEWEST_RUNS, ScenarioBaseline, summarise
from cachelab.gate.baseline_file import CANDIDATE_NAME, baseline_for, store_baselines
from cachelab.gate.comparison import MOST_RUNS
from cachelab.gate.result import GateReport, ScenarioOutcome, Trial
from cachelab.gate.tolerance import Tolerances
from cachelab.gate.verdict import judge_scenario
from cachelab.report.files import write_gate_reports
from cachelab.runner.experiment import Experiment
from cachelab.runner.trials import Budget, Trials


def run_gate(
    trials: Trials,
    experiments: Sequence[Experiment],
    baseline_file: Path,
    tolerances: Tolerances,
    budget: timedelta,
) -> GateReport:
    """Leaves the runs, the reports and a candidate baseline in the trials' folder."""
    baselines = {
        experiment.name: baseline_for(trials.session.describe(experiment), baseline_file)
        for experiment in experiments
    }
    outcomes, candidates = [], {}
    for experiment in experiments:
        baseline = baselines[experiment.name]
        outcome, done = _settle(
            trials, experiment, baseline, tolerances, Budget(budget), len(experiments)
        )
        outcomes.append(outcome)
        passed = [trial for trial in done if trial.report.verdict == "pass"]
        if len(passed) >= FEWEST_RUNS:
            candidates[experiment.name] = summarise(passed, baseline)
    store_baselines(trials.out / CANDIDATE_NAME, candidates)
    report = GateReport(
        verdict=worst_verdict(outcome.verdict for outcome in outcomes),
        scenarios=outcomes,
        folder=str(trials.out),
        baseline=str(baseline_file),
        acceptable=list(candidates),
    )
    write_gate_reports(report, baselines)
    return report


def _settle(
    trials: Trials,
    experiment: Experiment,
    baseline: ScenarioBaseline,
    tolerances: Tolerances,
    budget: Budget,
    scenarios_in_gate: int,
) -> tuple[ScenarioOutcome, list[Trial]]:
    done: list[Trial] = []
    outcome = ScenarioOutcome(name=experiment.name, verdict="inconclusive", reasons=[])
    while True:
        try:
            done.append(trials.run(experiment, len(done) + 1))
        except LabError as error:
            return outcome.because(str(error)), done
        outcome = judge_scenario(baseline, done, tolerances, scenarios_in_gate)
        if outcome.verdict != "inconclusive":
            return outcome, done
        if reason := reason_to_give_up(len(done), budget):
            return outcome.because(reason), done


def reason_to_give_up(rounds: int, budget: Budget) -> str | None:
    """Why an answer that is still in doubt must stay so, if it must."""
    if rounds >= MOST_RUNS:
        return f"still in doubt after {rounds} runs"
    if not budget.allows_another():
        return f"no time for run {rounds + 1}: raise --budget"
    return None
