"""Cutting a schedule down to the fewest, shortest faults that still break an invariant.

Every question costs a run, so the boldest cut is tried first and nothing is asked twice.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from cachelab.explore import workloads
from cachelab.explore.schedule import FIRST_FAULT_MS, Schedule, Step

Breaks = Callable[[Schedule], bool]

_SHORTEST_LOAD_MS = 1000
_SHORTEST_FAULT_MS = 300


def shrink(schedule: Schedule, breaks: Breaks, shorten: bool = True) -> Schedule:
    """The last schedule that `breaks` accepted, or else the one given."""
    asked = [schedule]
    for cuts in (_fewer_faults, _shorter) if shorten else (_fewer_faults,):
        while smaller := _first_that_breaks(cuts(schedule), breaks, asked):
            schedule = smaller
    return schedule


def amplified(schedule: Schedule) -> Iterator[Schedule]:
    """The same faults, with no later write to repair what they do. Then each delay unhindered."""
    steps = tuple(step._replace(for_ms=None) for step in schedule.steps)
    workload = workloads.with_most_races(schedule.workload)
    louder = replace(schedule, steps=steps, workload=workload, calm_ms=0)
    yield louder
    for step in steps if len(steps) > 1 else ():
        if step.move.is_delay:
            yield replace(louder, steps=(step._replace(at_ms=FIRST_FAULT_MS),))


def _first_that_breaks(
    candidates: Iterable[Schedule], breaks: Breaks, asked: list[Schedule]
) -> Schedule | None:
    for candidate in candidates:
        if candidate not in asked:
            asked.append(candidate)
            if breaks(candidate):
                return candidate
    return None


def _fewer_faults(schedule: Schedule) -> Iterator[Schedule]:
    """Most breaches need one fault, and most often one that lasts."""
    steps = schedule.steps
    for step in sorted(steps, key=lambda it: -schedule.end_ms(it)):
        yield replace(schedule, steps=(step,))
    is_last_fault_needed = len(steps) == 1 and schedule.recover_ms is not None
    for index in range(0 if is_last_fault_needed else len(steps)):
        yield replace(schedule, steps=steps[:index] + steps[index + 1 :])


def _shorter(schedule: Schedule) -> Iterator[Schedule]:
    plain = replace(schedule, workload=workloads.plainer(schedule.workload))
    yield _squeezed(plain, 0)
    yield plain
    yield _squeezed(schedule, 0)
    halved = _squeezed(schedule, 0.5)
    if halved.length_ms <= schedule.length_ms - _SHORTEST_FAULT_MS:
        yield halved
    for index, step in enumerate(schedule.steps):
        half_ms = _rounded((schedule.end_ms(step) - step.at_ms) / 2)
        if step.move.is_lasting and half_ms >= _SHORTEST_FAULT_MS and len(schedule.steps) > 1:
            before, after = schedule.steps[:index], schedule.steps[index + 1 :]
            yield replace(schedule, steps=(*before, step._replace(for_ms=half_ms), *after))


def _squeezed(schedule: Schedule, share: float) -> Schedule:
    """With no wait for the first fault, and a share of each length. Gaps between starts stay."""
    early_ms = schedule.steps[0].at_ms - FIRST_FAULT_MS if schedule.steps else 0

    def cut(length_ms: int) -> int:
        return min(max(_rounded(length_ms * share), _SHORTEST_FAULT_MS), length_ms)

    def least_end_ms(step: Step) -> int:
        fixed_ms = 0 if step.move.is_lasting else step.move.runs_ms
        return step.at_ms + (step.for_ms or max(fixed_ms, _SHORTEST_FAULT_MS))

    steps = tuple(
        step._replace(at_ms=step.at_ms - early_ms, for_ms=step.for_ms and cut(step.for_ms))
        for step in schedule.steps
    )
    scaled_ms = _rounded((schedule.length_ms - early_ms) * share)
    length_ms = max(_SHORTEST_LOAD_MS, scaled_ms, *map(least_end_ms, steps))
    return replace(schedule, steps=steps, length_ms=length_ms, calm_ms=0)


def _rounded(milliseconds: float) -> int:
    return round(milliseconds / 100) * 100
