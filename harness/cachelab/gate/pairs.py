"""Judge two configurations that took turns: the first one's runs stand in for a baseline."""

from collections.abc import Sequence

from cachelab.gate.baseline import FEWEST_RUNS, ScenarioBaseline, summarise
from cachelab.gate.conditions import changes, conditions_of
from cachelab.gate.differences import differences
from cachelab.gate.result import ScenarioOutcome, Trial
from cachelab.gate.tolerance import Tolerances
from cachelab.gate.verdict import doubts_of, judge_scenario, outcome_of


def judge_pairs(
    before: Sequence[Trial], after: Sequence[Trial], tolerances: Tolerances
) -> tuple[ScenarioOutcome, ScenarioBaseline | None]:
    """Only the second of each pair must hold its invariants: the first may be what it fixes."""
    sound = [trial for trial in before if not trial.report.doubts]
    if len(sound) < FEWEST_RUNS:
        broken = any(trial.report.verdict == "fail" for trial in after)
        reason = f"only {len(sound)} of {len(before)} runs before the change could vouch"
        baseline, outcome = None, outcome_of(after, "fail" if broken else "inconclusive", [reason])
    else:
        baseline = summarise(sound)
        outcome = judge_scenario(baseline, after, tolerances)
    conditions = changes(conditions_of(before[0].manifest), conditions_of(after[0].manifest))
    reports = [(first.report, second.report) for first, second in zip(before, after, strict=True)]
    findings = {
        "differences": differences([pair for pair in reports if not any(r.doubts for r in pair)]),
        "changes": conditions + outcome.changes,
        "notes": doubts_of(before) + outcome.notes,
    }
    return outcome.model_copy(update=findings), baseline
