"""The sequences that make a baseline: from fresh runs, or from a gate's candidate."""

from collections.abc import Sequence
from pathlib import Path

from cachelab.errors import InputError
from cachelab.gate.baseline import ScenarioBaseline, summarise
from cachelab.gate.baseline_file import CANDIDATE_NAME, read_baselines
from cachelab.gate.result import ScenarioOutcome, Trial
from cachelab.gate.verdict import outcome_of
from cachelab.runner.experiment import Experiment
from cachelab.runner.trials import Trials


def record_baseline(
    trials: Trials, experiment: Experiment, runs: int
) -> ScenarioBaseline | ScenarioOutcome:
    """A baseline from `runs` passing runs, or else why there is none."""
    done: list[Trial] = []
    passed: list[Trial] = []
    while len(passed) < runs:
        trial = trials.run(experiment, len(done) + 1)
        done.append(trial)
        if trial.report.verdict == "fail":
            advice = "no baseline was recorded: fix the breach, or mark it `known: REASON`"
            return outcome_of(done, "fail", [advice])
        if trial.report.verdict == "pass":
            passed.append(trial)
        elif len(done) - len(passed) >= runs:
            reason = f"no baseline was recorded: only {len(passed)} of {len(done)} runs could vouch"
            return outcome_of(done, "inconclusive", [reason])
    return summarise(passed)


def read_candidates(folder: Path, names: Sequence[str]) -> dict[str, ScenarioBaseline]:
    """What the gate in `folder` measured: the named scenarios, or else all."""
    file = folder / CANDIDATE_NAME
    if not file.is_file():
        raise InputError(f"{folder} is not a gate's folder: it has no {CANDIDATE_NAME}")
    candidates = read_baselines(file)
    missing = [name for name in names if name not in candidates]
    if missing or not candidates:
        raise InputError(
            f"{file} has no candidate for {', '.join(missing) or 'any scenario'}: "
            "one needs two runs that held their invariants"
        )
    return {name: candidates[name] for name in names or candidates}
