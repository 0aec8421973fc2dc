"""Reading a trial's outcome from its judged run."""

import io
from collections import defaultdict
from pathlib import Path

import polars as pl
from rich.console import Console

from cachelab.checks.evidence import Evidence
from cachelab.checks.explain import explain_evidence
from cachelab.checks.result import InvariantResult, Report
from cachelab.checks.timeline import MILLISECOND_NS, NEVER_NS
from cachelab.explore.findings import likeliest
from cachelab.explore.outcome import Breach, Outcome
from cachelab.explore.schedule import Schedule
from cachelab.report.explanations import print_explanations
from cachelab.runner.run import Judged

_LAST_STRETCH_MS = 500
_HEALED_FOR_MS = 200
_STRAY_ERRORS = 2
_EXPLAINED = 5
_STORY_COLUMNS = 96


def read_outcome(schedule: Schedule, path: Path, judged: Judged) -> Outcome:
    report, evidence = judged
    healed_for_ms = schedule.recover_ms // 2 if schedule.recover_ms else _HEALED_FOR_MS
    sweep = evidence.manifest.sweep if evidence.manifest else None
    is_ailing = not sweep or bool(sweep.missed_keys) or _keeps_failing(evidence, healed_for_ms)
    # These limits also count a slow heal and a cold cache, which are no failure to recover.
    excused = [] if is_ailing else schedule.recovery_limits
    broken = (it for it in report.invariants if it.status == "broken")
    found = (_breach(evidence, report, it) for it in broken if it.invariant not in excused)
    breaches = {breach.rule: breach for breach in found}
    unjudged = [it for it in report.invariants if it.status == "inconclusive"]
    doubts = [*report.doubts, *(f"{it.invariant.metric}: {it.detail}" for it in unjudged)]
    return Outcome(path, bitten(schedule, report), breaches, doubts, is_ailing)


def bitten(schedule: Schedule, report: Report) -> list[bool]:
    """For each fault of the schedule, whether it was seen to bite."""
    confirmed: dict[str, list[bool]] = defaultdict(list)
    for record in sorted(report.faults, key=lambda it: it.start_ns):
        confirmed[record.kind].append(record.confirmed_ns is not None)
    kinds = [step.move.kind for step in schedule.steps]
    # A fault that was refused leaves no record, and then those of its kind cannot be told apart.
    whole = {kind for kind in kinds if len(confirmed[kind]) == kinds.count(kind)}
    return [kind in whole and confirmed[kind].pop(0) for kind in kinds]


def _keeps_failing(evidence: Evidence, healed_for_ms: int) -> bool:
    """Whether requests failed as the load ended, well after the last fault was really healed."""
    timeline = evidence.timeline
    from_ns = timeline.load.end_ns - _LAST_STRETCH_MS * MILLISECOND_NS
    healed_ns = max((it.end_ns or NEVER_NS for it in timeline.faults or ()), default=NEVER_NS)
    if healed_ns + healed_for_ms * MILLISECOND_NS > from_ns:
        return False
    return evidence.requests.filter("failed", pl.col("due_ns") >= from_ns).height > _STRAY_ERRORS


def _breach(evidence: Evidence, report: Report, result: InvariantResult) -> Breach:
    alone = report.model_copy(update={"invariants": [result], "doubts": []})
    explanations = explain_evidence(evidence, alone, _EXPLAINED)
    cause = likeliest(it.cause for it in explanations)
    typical = [it for it in explanations if it.cause == cause] or explanations
    story = io.StringIO()
    print_explanations(
        typical[:1],
        alone,
        Console(file=story, width=_STORY_COLUMNS, no_color=True, force_terminal=False),
    )
    return Breach(result.invariant, result.seen or 0, cause, story.getvalue().strip())
