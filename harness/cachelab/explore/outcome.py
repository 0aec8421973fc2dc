"""What one trial showed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cachelab.checks.explanation import Cause
from cachelab.spec.invariant import Invariant, Metric, Phase

_COUNTS = ("_reads", "_keys", "_finals", "_writes", "_violations")
# Where offenders come by chance and five are usual, fewer than one run in a hundred has none.
_SURE_COUNT = 5
_SURE_MARGIN = 0.2


class Rule(NamedTuple):
    """An invariant without its limit, which for recovery depends on the schedule."""

    metric: Metric
    region: str | None = None
    phase: Phase | None = None


class Breach(NamedTuple):
    """A broken invariant."""

    invariant: Invariant
    seen: float
    cause: Cause | None = None
    """None if the evidence names none."""
    story: str = ""
    """The explanation of the worst offender."""

    @property
    def rule(self) -> Rule:
        return Rule(self.invariant.metric, self.invariant.region, self.invariant.phase)

    @property
    def strength(self) -> float:
        """At 1 or more, it is so far past the limit that a rerun should break it too."""
        most, least = self.invariant.max, self.invariant.min
        limit = most if most is not None and self.seen > most else least or 0
        if self.invariant.metric.endswith(_COUNTS):
            return abs(self.seen - limit) / max(_SURE_COUNT, limit * _SURE_MARGIN)
        return abs(self.seen - limit) / (limit * _SURE_MARGIN) if limit else 1


@dataclass(frozen=True)
class Outcome:
    """A run, as far as the search cares."""

    path: Path
    bitten: Sequence[bool]
    """For each fault of the schedule."""
    breaches: Mapping[Rule, Breach] = field(default_factory=dict)
    doubts: Sequence[str] = ()
    is_ailing: bool = False
    """It ended in an error, requests kept failing after the last heal, or the sweep failed."""
    found_lab_ailing: bool = False
    """It could not begin on the lab as the run before had left it."""

    @property
    def is_conclusive(self) -> bool:
        return bool(self.breaches) or not self.doubts
