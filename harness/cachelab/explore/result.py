"""`explore.json`: what was tried, and what was found."""

from typing import Any

from cachelab.checks.explanation import Cause
from cachelab.checks.result import Verdict
from cachelab.history.manifest import Record
from cachelab.spec.invariant import Invariant

EXPLORATION_FORMAT = 1


class SightingRecord(Record):
    """A drawn schedule that showed a breach."""

    faults: str
    run: str


class FindingRecord(Record):
    """A group of breaches, and the scenario that shows them."""

    scenario: str
    command: str
    invariant: Invariant
    seen: float
    cause: Cause | None
    faults: list[dict[str, Any]]
    proven: bool
    """False if it was seen only after a short settle, or only once for recovery."""
    shrunk: bool
    """False if shrinking was cut short, or never began."""
    reruns: int
    reproduced: int
    run: str
    explanation: str
    sightings: list[SightingRecord]


class KindRecord(Record):
    """One kind of fault."""

    bites: int
    misses: int
    covered: list[str]
    """The targets on which it bit."""
    uncovered: list[str]


class Exploration(Record):
    """Rewritten after every run."""

    format: int = EXPLORATION_FORMAT
    verdict: Verdict
    """`pass` says that it ran to its end and found nothing, and no more."""
    seed: int
    elapsed_s: float
    finished: bool
    schedules: int
    conclusive: int
    runs: int
    """Also those that shrank or reran a breach."""
    kinds: dict[str, KindRecord]
    overlaps: int
    """Pairs of kinds that were in force together."""
    left_out: list[str]
    """Kinds that the topology or the options ruled out."""
    doubts: dict[str, int]
    unrecovered: dict[str, str]
    """Scenarios that twice left the lab unsound, though they broke no invariant, and how."""
    findings: list[FindingRecord]
