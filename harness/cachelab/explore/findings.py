"""Breaches, grouped by their cause."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cachelab.checks.explanation import Cause
from cachelab.explore.outcome import Breach, Outcome, Rule
from cachelab.explore.schedule import Schedule

RELIABLE_SHARE = 0.8


class Sighting(NamedTuple):
    """A schedule that broke an invariant in one run."""

    schedule: Schedule
    breach: Breach
    path: Path


@dataclass
class Case:
    """A schedule to hand to the user, with the evidence for it."""

    sighting: Sighting
    is_proven: bool
    """False while a hasty sweep, or one bad moment of the machine, could account for it."""
    is_shrunk: bool = False
    reruns: list[Outcome] = field(default_factory=list)

    @property
    def reproduced(self) -> int:
        return sum(self.sighting.breach.rule in it.breaches for it in self.reruns)

    @property
    def share(self) -> float:
        """Of the reruns that broke the same invariant."""
        return self.reproduced / len(self.reruns) if self.reruns else 0


@dataclass
class Finding:
    """Breaches that share a cause, and the best case for them."""

    case: Case
    sightings: list[Sighting]
    """As the search drew them."""
    is_reliable: bool = False

    @property
    def rule(self) -> Rule:
        return self.case.sighting.breach.rule

    @property
    def cause(self) -> Cause | None:
        return likeliest(it.cause for it in self._breaches(self.rule))

    def accounts_for(self, schedule: Schedule, breach: Breach) -> bool:
        """The same invariant, and the same named cause or the faults known to be enough."""
        if not (known := self._breaches(breach.rule)):
            return False
        if self.case.is_shrunk and self.case.sighting.schedule.moves <= schedule.moves:
            return True
        cause = likeliest(it.cause for it in known)
        return cause is not None and cause == breach.cause

    def _breaches(self, rule: Rule) -> list[Breach]:
        """One bug often breaks several invariants, which its reruns show."""
        rerun = [it.breaches[rule] for it in self.case.reruns if rule in it.breaches]
        return [*rerun, *[self.case.sighting.breach] * (rule == self.rule)]


def likeliest(causes: Iterable[Cause | None]) -> Cause | None:
    """The one most often named."""
    named = Counter(cause for cause in causes if cause and cause != "unknown")
    return max(named, key=named.__getitem__, default=None)


def group_of(findings: Sequence[Finding], schedule: Schedule, breach: Breach) -> Finding | None:
    """The finding that a breach belongs to. A reliable one comes first."""
    fitting = (it for it in findings if it.accounts_for(schedule, breach))
    return max(fitting, key=lambda it: it.is_reliable, default=None)
