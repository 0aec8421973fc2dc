"""From a breach seen once to a small schedule, and a count of how often it reproduces."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from cachelab.explore.findings import RELIABLE_SHARE, Case, Finding, Sighting
from cachelab.explore.outcome import Outcome, Rule
from cachelab.explore.schedule import Schedule
from cachelab.explore.shrinking import amplified, shrink

Purpose = Literal["search", "recovery", "amplify", "shrink", "recheck", "rerun"]
Run = Callable[[Schedule, Purpose], Outcome]

ON_A_NEW_LAB: tuple[Purpose, ...] = ("recovery", "recheck", "rerun")
"""These must see what `cachelab run` would, whatever earlier trials did to the lab."""

_AMPLE_STRENGTH = 2
_PATIENT_TRIES = 3


@dataclass(frozen=True)
class Pursuit:
    """Works on a finding in place, so that whatever stops it leaves the best case so far."""

    run: Run
    has_time: Callable[[], bool]
    """Shrinking stops when time is up. Reruns do not."""
    reruns: int

    def strengthened(self, case: Case) -> Case:
        """A faint breach makes a poor start, since chance would decide each cut."""
        best, is_proven = case.sighting, case.is_proven
        start = replace(best.schedule, is_hasty=False)
        for number, louder in enumerate(amplified(start)):
            is_enough = best.breach.strength >= (1 if number else _AMPLE_STRENGTH)
            if is_enough or not self.has_time():
                break
            if louder != start and (again := self._sight(louder, best.breach.rule, "amplify")):
                best, is_proven = max(again, best, key=lambda it: it.breach.strength), True
        return Case(best, is_proven)

    def shrink_strong(self, finding: Finding, start: Case) -> None:
        """Keep only cuts that leave the breach strong.

        If the result does not reproduce, chance or an earlier trial's damage misled a cut. So it
        starts again, on new labs, and asks everything twice.
        """
        earlier = [finding.case] if finding.case.reruns else []
        passes: list[tuple[Purpose, int]] = [("shrink", 1), ("recheck", 2)]
        for purpose, times in passes:
            finding.case = replace(start, reruns=[])
            self._shrink(finding, self._stays_strong(finding.rule, purpose, times), shorten=True)
            self._count(finding, give_up=purpose == "shrink" and self.has_time())
            if finding.is_reliable or not finding.case.is_proven or not self.has_time():
                break
            earlier.append(finding.case)
        if not finding.is_reliable:
            finding.case = max([finding.case, *earlier], key=lambda it: (it.share, it.is_proven))

    def shrink_faint(self, finding: Finding) -> None:
        """Give each cut several chances, and leave lengths alone: they are what chance it has."""
        rule, first = finding.rule, finding.case.sighting.schedule
        self._count(finding)
        if not finding.case.reproduced or not self.has_time():
            return

        def ever_breaks(schedule: Schedule) -> Sighting | None:
            tries = (self._sight(schedule, rule, "shrink") for _ in range(_PATIENT_TRIES))
            return next(filter(None, tries), None)

        unshrunk = finding.case
        self._shrink(finding, ever_breaks, shorten=False)
        if finding.case.sighting.schedule.steps != first.steps:
            self._count(finding)
            if not finding.case.reproduced:
                finding.case, unshrunk.is_shrunk = unshrunk, False
                self._judge(finding)

    def _shrink(
        self, finding: Finding, test: Callable[[Schedule], Sighting | None], shorten: bool
    ) -> None:
        def breaks(schedule: Schedule) -> bool:
            if self.has_time() and (sighting := test(schedule)):
                finding.case, finding.is_reliable = Case(sighting, is_proven=True), False
                return True
            return False

        shrink(replace(finding.case.sighting.schedule, is_hasty=False), breaks, shorten)
        finding.case.is_shrunk = self.has_time()

    def _stays_strong(
        self, rule: Rule, purpose: Purpose, times: int
    ) -> Callable[[Schedule], Sighting | None]:
        def test(schedule: Schedule) -> Sighting | None:
            strengths: list[float] = []
            while sighting := self._sight(schedule, rule, purpose):
                strengths.append(sighting.breach.strength)
                if len(strengths) == 2:
                    return sighting if sum(strengths) >= 1.5 else None
                if strengths[0] < 0.5:
                    break
                if strengths[0] >= 1 and times == 1:
                    return sighting
            return None

        return test

    def _count(self, finding: Finding, give_up: bool = False) -> None:
        """Rerun the case as it will be written. `give_up` once it cannot turn out reliable."""
        case = finding.case
        schedule = replace(case.sighting.schedule, is_hasty=False)
        while len(case.reruns) < self.reruns:
            outcome = self.run(schedule, "rerun")
            case.reruns.append(outcome)
            if breach := outcome.breaches.get(finding.rule):
                case.sighting, case.is_proven = Sighting(schedule, breach, outcome.path), True
            at_best = self.reruns - len(case.reruns) + case.reproduced
            if give_up and at_best < RELIABLE_SHARE * self.reruns:
                break
        self._judge(finding)

    def _judge(self, finding: Finding) -> None:
        finding.is_reliable = finding.case.reproduced >= RELIABLE_SHARE * self.reruns

    def _sight(self, schedule: Schedule, rule: Rule, purpose: Purpose) -> Sighting | None:
        outcome = self.run(schedule, purpose)
        breach = outcome.breaches.get(rule)
        return Sighting(schedule, breach, outcome.path) if breach else None
