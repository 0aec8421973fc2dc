"""One trial's faults and traffic."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from cachelab.explore.moves import Move
from cachelab.spec.base import format_duration
from cachelab.spec.invariant import Invariant, Metric

FIRST_FAULT_MS = 200
_RECOVERY_METRICS: tuple[Metric, ...] = ("recovery_ms", "staleness_max_ms")


def format_ms(milliseconds: int) -> str:
    """As a scenario file spells it."""
    return format_duration(timedelta(milliseconds=milliseconds))


class Step(NamedTuple):
    """A fault at a time."""

    move: Move
    variant: Mapping[str, Any]
    at_ms: int
    for_ms: int | None = None
    """None for one that lasts as long as the schedule, or is over at once."""

    def __str__(self) -> str:
        timing = f" for {format_ms(self.for_ms)}" if self.for_ms else ""
        return f"{self.move}{timing}"


@dataclass(frozen=True)
class Schedule:
    """Faults in order of their start, within `length_ms` of load."""

    steps: tuple[Step, ...]
    length_ms: int
    workload: Mapping[str, Any]
    """Fields of a workload."""
    calm_ms: int = 0
    """How long the load goes on after `length_ms`, with every fault healed."""
    recover_ms: int | None = None
    """If given, the load goes on until errors must have ceased: this long after the last heal."""
    is_hasty: bool = False
    """Whether the sweep comes sooner than a stuck key can be sworn to."""

    @property
    def moves(self) -> set[Move]:
        return {step.move for step in self.steps}

    @property
    def recovery_limits(self) -> list[Invariant]:
        """By `recover_ms` after the last heal, errors must cease and changes reach readers."""
        if self.recover_ms is None:
            return []
        first_ms = self.steps[0].at_ms if self.steps else FIRST_FAULT_MS
        most_ms = self.length_ms - first_ms + self.recover_ms
        return [Invariant(metric=metric, max=most_ms) for metric in _RECOVERY_METRICS]

    def end_ms(self, step: Step) -> int:
        """When a fault is healed, or done."""
        if step.move.is_lasting:
            return step.at_ms + step.for_ms if step.for_ms else self.length_ms
        return step.at_ms + step.move.runs_ms

    def faults(self, delay_ms: int = 0, heal_all: bool = False) -> list[dict[str, Any]]:
        """As a scenario lists them. `heal_all` is for a load that goes on after `length_ms`."""
        faults = []
        for step in self.steps:
            fault = {"at": format_ms(step.at_ms + delay_ms), **step.variant}
            if step.move.is_lasting and (step.for_ms or heal_all):
                fault["for"] = format_ms(self.end_ms(step) - step.at_ms)
            faults.append(fault)
        return faults

    def __str__(self) -> str:
        return ", ".join(map(str, self.steps)) or "no fault"
