"""Hold readings against limits. A limit is broken by what is proven, and held only by a bound."""

from collections.abc import Iterator, Sequence

from cachelab.checks.result import InvariantResult, Reading
from cachelab.checks.windows import WINDOW_PERCENTILES
from cachelab.spec.invariant import DEFAULT_INVARIANTS, Invariant, Metric
from cachelab.spec.limits import with_limits

FEWEST_SAMPLES: dict[Metric, int] = {
    "window_p50_ms": 10,
    "window_p99_ms": 20,
    "window_max_ms": 20,
    "read_p99_ms": 20,
    "cache_read_p99_ms": 20,
}
"""What a limit needs in order to hold; other metrics need one. A breach needs no minimum."""

_NEEDS: dict[Metric, str] = {
    "stuck_keys": "no sweep reads",
    "wrong_finals": "no final rows",
    "lost_writes": "no audited writes",
    **dict.fromkeys(WINDOW_PERCENTILES, "no probes"),
    **dict.fromkeys(
        ("read_your_writes_violations", "monotonic_read_violations"), "no reads with a client"
    ),
    **dict.fromkeys(("db_reads_peak_per_s", "db_connections_peak"), "no samples of the database"),
    "db_read_share": "no samples of the database, or no reads",
    "hit_rate": "no tier on reads and no samples of the cache",
    "cache_read_p99_ms": "no single reads whose tier is the cache",
    "cache_node_peak_per_s": "no samples of the cache",
    "gutter_hit_rate": "no reads whose tier is gutter or gutter-miss",
    "error_rate": "no load requests",
    "achieved_rate_per_s": "no load requests",
    "recovery_ms": "no fault with half a second of load before it",
}
_WHY_UNBOUNDED: dict[Metric, str] = {
    **dict.fromkeys(WINDOW_PERCENTILES, "a window was still open at the end"),
    "recovery_ms": "it was not seen to recover for a whole second",
    "read_p99_ms": "too many failed reads have no end_ns",
}


def invariants_in_force(
    given: Sequence[Invariant], extra: Sequence[Invariant], readings: Sequence[Reading]
) -> list[Invariant]:
    """The scenario's, with `extra` replacing their like, and the defaults wherever those allow."""
    own = with_limits(given, extra)
    defaults = (it for default in DEFAULT_INVARIANTS for it in _beside(default, own, readings))
    return [*own, *defaults]


def _beside(
    default: Invariant, own: Sequence[Invariant], readings: Sequence[Reading]
) -> list[Invariant]:
    """What is left of a default. A limit for one region or phase excuses no other."""
    limits = [it for it in own if it.metric == default.metric and it.max is not None]
    excuses = [it for it in limits if it.max or it.known or not (it.region or it.phase)]
    if not excuses:
        return [default]

    def is_apart(reading: Reading, excuse: Invariant) -> bool:
        pairs = ((reading.region, excuse.region), (reading.phase, excuse.phase))
        return any(one and other and one != other for one, other in pairs)

    measured = [it for it in readings if it.metric == default.metric and it.value is not None]
    scopes = [
        (reading.region, reading.phase)
        for reading in measured
        if all(is_apart(reading, excuse) for excuse in excuses)
    ]
    apart = [
        default.model_copy(update={"region": region, "phase": phase})
        for region, phase in scopes
        if not (region and phase and {(region, None), (None, phase)} & set(scopes))
    ]
    unplaced = (it for it in _unplaced(measured, excuses) if (it.region, None) not in scopes)
    return [*apart, *unplaced]


def _unplaced(readings: Sequence[Reading], excuses: Sequence[Invariant]) -> Iterator[Invariant]:
    """A limit on each total that exceeds its parts: a warm-up's phantom is in no phase."""
    totals = [it for it in readings if not it.phase]
    for total in totals:
        if any(not it.phase and it.region in (None, total.region) for it in excuses):
            continue
        phases = [it for it in readings if it.phase and it.region == total.region]
        parts = phases if total.region else [it for it in totals if it.region]
        if (total.value or 0) > (placed := sum(it.value or 0 for it in parts)):
            yield Invariant(metric=total.metric, region=total.region, max=placed)


def find_reading(readings: Sequence[Reading], invariant: Invariant) -> Reading | None:
    """The reading that an invariant is about."""
    wanted = (invariant.metric, invariant.region, invariant.phase)
    return next((one for one in readings if (one.metric, one.region, one.phase) == wanted), None)


def judge_invariant(
    invariant: Invariant, readings: Sequence[Reading], *, optional: bool = False
) -> InvariantResult:
    """An `optional` invariant is skipped, not inconclusive, when there is nothing to measure."""
    reading = find_reading(readings, invariant)
    if reading is None or reading.value is None:
        why = (
            _NEEDS.get(invariant.metric, "no reads") if reading else _no_scope(invariant, readings)
        )
        return InvariantResult(
            invariant=invariant,
            status="skipped" if optional else "inconclusive",
            seen=None,
            detail=f"not measured: {why}",
        )
    result = InvariantResult(
        invariant=invariant, status="holds", seen=reading.value, detail=reading.worst or ""
    )
    too_high = invariant.max is not None and reading.value > invariant.max
    too_low = (
        invariant.min is not None and reading.upper is not None and reading.upper < invariant.min
    )
    if too_high or too_low:
        return result.model_copy(update={"status": "known" if invariant.known else "broken"})
    if why_not := _why_unproven(invariant, reading, reading.value):
        return result.model_copy(update={"status": "inconclusive", "detail": why_not})
    return result.model_copy(update={"status": "fixed" if invariant.known else "holds"})


def _why_unproven(invariant: Invariant, reading: Reading, value: float) -> str | None:
    is_window = invariant.metric in WINDOW_PERCENTILES
    if reading.samples < (fewest := FEWEST_SAMPLES.get(invariant.metric, 1)):
        where = " in one region" if is_window and invariant.region is None else ""
        return f"too few samples: {reading.samples}{where}, and it takes {fewest}"
    if invariant.max is not None and reading.upper is None:
        why = _WHY_UNBOUNDED.get(invariant.metric, "samples of a server are missing")
        return f"no upper bound: {why}"
    may_be_high = invariant.max is not None and (reading.upper or 0) > invariant.max
    if may_be_high or (invariant.min is not None and value < invariant.min):
        most = "no upper bound" if reading.upper is None else f"{reading.upper:,.6g}"
        return f"the limit lies between what is proven ({value:,.6g}) and possible ({most})"
    return None


def _no_scope(invariant: Invariant, readings: Sequence[Reading]) -> str:
    if all(reading.region != invariant.region for reading in readings):
        return f"there is no region {invariant.region}"
    if all(reading.phase != invariant.phase for reading in readings):
        return f"there is no {invariant.phase!r} phase"
    return f"{invariant.metric} is not split by {'phase' if invariant.phase else 'region'}"
