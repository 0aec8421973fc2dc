"""A breach, told as a short timeline."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from cachelab.checks.timeline import NEVER_NS, Timeline
from cachelab.history.manifest import Record
from cachelab.spec.invariant import Metric

Cause = Literal[
    "replica lag",
    "invalidator lag",
    "stale refill",
    "lost delete",
    "in-process copy",
    "lost write",
    "unknown",
]


class Step(Record):
    """One line of a timeline."""

    time_ns: int
    text: str


class Explanation(Record):
    """What happened, and why where the evidence shows it."""

    title: str
    metric: Metric
    region: str | None = None
    key: str | None = None
    cause: Cause | None = None
    """None for a breach that is not about staleness."""
    evidence: str
    steps: list[Step]
    statements: list[tuple[str, int]] = Field(default_factory=list)
    """For database load: the most called read queries, with their calls."""


def with_faults(steps: list[Step], timeline: Timeline, from_ns: int, until_ns: int) -> list[Step]:
    """The steps in order, among those of the faults that were active in a stretch of time."""
    return sorted([*_fault_steps(timeline, from_ns, until_ns), *steps], key=lambda one: one.time_ns)


def _fault_steps(timeline: Timeline, from_ns: int, until_ns: int) -> Iterator[Step]:
    for fault in timeline.faults or ():
        if fault.start_ns <= until_ns and from_ns <= (fault.end_ns or NEVER_NS):
            yield Step(time_ns=fault.start_ns, text=f"fault: {fault.description}")
            for event in fault.events:
                yield Step(time_ns=event.time_ns, text=event.text)
            if fault.end_ns is not None:
                yield Step(time_ns=fault.end_ns, text=f"healed: {fault.kind}")
