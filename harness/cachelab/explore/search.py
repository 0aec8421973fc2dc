"""The search: draw, run, and go after each breach that nothing found so far accounts for."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from cachelab.checks.result import Verdict
from cachelab.explore.coverage import Coverage
from cachelab.explore.findings import Case, Finding, Sighting, group_of
from cachelab.explore.outcome import Outcome
from cachelab.explore.pursuit import Pursuit
from cachelab.explore.schedule import Schedule

# A faint breach waits this many schedules for a strong one of its kind, which shrinks far sooner.
_FAINT_WAIT = 40
_CONCLUSIVE_SHARE = 0.5


class Search:
    """Knows no lab and no clock: the pursuit brings both."""

    def __init__(
        self, coverage: Coverage, draw: Callable[[], Schedule], pursuit: Pursuit, recover_ms: int
    ) -> None:
        self.coverage = coverage
        self.findings: list[Finding] = []
        self.schedules = self.conclusive = 0
        self.doubts: Counter[str] = Counter()
        """Why schedules were inconclusive."""
        self.unrecovered: list[Outcome] = []
        """Schedules after which the lab twice failed to become whole, though nothing broke."""
        self._draw, self._pursuit, self._recover_ms = draw, pursuit, recover_ms
        self._faint: list[tuple[int, Finding]] = []
        self._previous: Schedule | None = None

    @property
    def verdict(self) -> Verdict:
        """`pass` says only that nothing was found."""
        if any(finding.case.is_proven for finding in self.findings):
            return "fail"
        is_vague = not self.conclusive or self.conclusive < _CONCLUSIVE_SHARE * self.schedules
        return "inconclusive" if self.findings or self.unrecovered or is_vague else "pass"

    def run(self, most_schedules: int | None = None, stop_at_first: bool = False) -> None:
        """Until time is up, or one of the two conditions is met."""

        def is_done() -> bool:
            return stop_at_first and any(it.is_reliable for it in self.findings)

        while self._pursuit.has_time() and self.schedules != most_schedules and not is_done():
            self._try_next(is_done)
            if not is_done():
                self._pursue_faint(self.schedules - _FAINT_WAIT)
        if not is_done():
            self._pursue_faint(self.schedules)

    def _try_next(self, is_done: Callable[[], bool]) -> None:
        # One false alarm shows that this service needs the whole wait before the sweep.
        is_hasty = all(it.case.is_proven for it in self.findings)
        schedule = replace(self._draw(), is_hasty=is_hasty)
        outcome = self._pursuit.run(schedule, "search")
        self.schedules += 1
        self.conclusive += outcome.is_conclusive
        self.doubts.update(() if outcome.is_conclusive else outcome.doubts[:1])
        self.coverage.record(schedule, outcome.bitten)
        suspects = [self._previous] if outcome.found_lab_ailing and self._previous else []
        suspects += [schedule] * outcome.is_ailing
        self._previous = schedule
        self._take(schedule, outcome, is_done)
        for suspect in suspects:
            if not is_done():
                self._watch_recovery(suspect, is_done)

    def _watch_recovery(self, suspect: Schedule, is_done: Callable[[], bool]) -> None:
        watched = replace(suspect, recover_ms=self._recover_ms, is_hasty=False)
        outcome = self._pursuit.run(watched, "recovery")
        if outcome.is_ailing and not outcome.breaches:
            self.unrecovered.append(outcome)
        self._take(watched, outcome, is_done)

    def _take(self, schedule: Schedule, outcome: Outcome, is_done: Callable[[], bool]) -> None:
        for breach in outcome.breaches.values():
            if is_done():
                return
            sighting = Sighting(schedule, breach, outcome.path)
            is_doubtful = schedule.is_hasty and breach.invariant.metric == "stuck_keys"
            case = Case(sighting, is_proven=not (is_doubtful or schedule.recover_ms))
            if finding := group_of(self.findings, schedule, breach):
                finding.sightings.append(sighting)
                finding.case.is_proven |= case.is_proven
            else:
                self.findings.append(finding := Finding(case, [sighting]))
                self._faint.append((self.schedules, finding))
            if not finding.is_reliable and finding.rule == breach.rule:
                self._pursue(finding, case)

    def _pursue(self, finding: Finding, case: Case) -> None:
        case = self._pursuit.strengthened(case)
        finding.case.is_proven |= case.is_proven
        case.is_proven = finding.case.is_proven
        if case.sighting.breach.strength >= 1:
            self._previous = None  # the lab has had other schedules since
            self._pursuit.shrink_strong(finding, case)
            self._merge_into(finding)

    def _pursue_faint(self, seen_by: int) -> None:
        while self._faint and self._faint[0][0] <= seen_by:
            _, finding = self._faint.pop(0)
            if any(it is finding for it in self.findings) and not finding.case.reruns:
                self._previous = None
                self._pursuit.shrink_faint(finding)
                self._merge_into(finding)

    def _merge_into(self, finding: Finding) -> None:
        """Shrinking may show that two findings are one. The one that reproduces better stays."""
        for other in [it for it in self.findings if it is not finding]:
            if finding.accounts_for(*other.case.sighting[:2]):
                finding.sightings += other.sightings
                if other.case.share > finding.case.share:
                    finding.case, finding.is_reliable = other.case, other.is_reliable
                self.findings = [it for it in self.findings if it is not other]
