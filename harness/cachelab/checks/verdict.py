"""Take every reading, hold the invariants against them, and give the verdict."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

from cachelab.checks.cache import cache_readings, find_slabs
from cachelab.checks.database import database_readings, database_tier
from cachelab.checks.doubts import find_doubts, find_notes
from cachelab.checks.durability import durability_readings
from cachelab.checks.evidence import Evidence
from cachelab.checks.invariants import invariants_in_force, judge_invariant
from cachelab.checks.recovery import recovery_readings
from cachelab.checks.result import Metrics, Reading, Report, Verdict
from cachelab.checks.sessions import session_readings
from cachelab.checks.staleness import staleness_readings
from cachelab.checks.traffic import traffic_readings
from cachelab.checks.windows import window_readings
from cachelab.history.folder import RunFolder
from cachelab.spec.invariant import Invariant, Metric


def judge(run: RunFolder, extra: Sequence[Invariant] = ()) -> Report:
    """Judge a run. An `extra` limit replaces the invariant of the same metric, region and phase."""
    return judge_evidence(Evidence.of_run(run), run.read_manifest().name, extra)


def judge_evidence(evidence: Evidence, name: str, extra: Sequence[Invariant] = ()) -> Report:
    """Judge a run or an imported history, which skips the defaults that it has no rows for."""
    manifest, timeline = evidence.manifest, evidence.timeline
    readings = _take_readings(evidence)
    # A run that wrote nothing has a sweep with nothing to read.
    nothing_to_sweep = bool(manifest and manifest.sweep and not manifest.sweep.keys)
    given = manifest.invariants if manifest else []
    results = [
        judge_invariant(
            invariant,
            readings,
            optional=(not manifest or nothing_to_sweep) and invariant not in (*given, *extra),
        )
        for invariant in invariants_in_force(given, extra, readings)
    ]
    doubts = list(find_doubts(evidence))
    statuses = {result.status for result in results}
    verdict: Verdict = "pass"
    if "broken" in statuses:
        verdict = "fail"
    elif doubts or "inconclusive" in statuses:
        verdict = "inconclusive"
    return Report(
        name=name,
        verdict=verdict,
        metrics=_whole_run(readings, None),
        regions={region: _whole_run(readings, region) for region in timeline.regions},
        invariants=results,
        faults=manifest.faults if manifest else [],
        load_start_ns=timeline.load.start_ns,
        readings=readings,
        slabs=find_slabs(evidence),
        doubts=doubts,
        notes=list(find_notes(evidence)),
    )


def _of_values(evidence: Evidence) -> list[Reading]:
    return [
        *staleness_readings(evidence),
        *window_readings(evidence),
        *durability_readings(evidence),
        *session_readings(evidence),
    ]


def _of_load(evidence: Evidence) -> list[Reading]:
    databases = database_tier(evidence)
    return [
        *database_readings(evidence, databases),
        *cache_readings(evidence),
        *traffic_readings(evidence),
        *recovery_readings(evidence, databases),
    ]


def _take_readings(evidence: Evidence) -> list[Reading]:
    # The halves share no work, and each runs Python while the other waits for Polars.
    with ThreadPoolExecutor(1) as thread:
        of_load = thread.submit(_of_load, evidence)
        readings = _of_values(evidence) + of_load.result()
    order = get_args(Metric)
    return sorted(readings, key=lambda reading: order.index(reading.metric))


def _whole_run(readings: list[Reading], region: str | None) -> Metrics:
    return {one.metric: one.value for one in readings if (one.region, one.phase) == (region, None)}
