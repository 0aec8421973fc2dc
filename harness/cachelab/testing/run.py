"""One load, and assertions on what it measured."""

import io
import math
import shlex
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from rich.console import Console

from cachelab.checks.evidence import Evidence
from cachelab.checks.explain import explain_evidence
from cachelab.checks.invariants import find_reading, judge_invariant
from cachelab.checks.result import Report
from cachelab.checks.verdict import judge_evidence
from cachelab.errors import InputError
from cachelab.history.folder import RunFolder
from cachelab.report.explanations import print_explanations
from cachelab.report.files import HTML_NAME, write_reports
from cachelab.report.terminal import print_verdict
from cachelab.spec.base import parse_duration
from cachelab.spec.invariant import Invariant
from cachelab.spec.limits import parse_limit
from cachelab.testing.outcome import Bounds, Failed, Inconclusive

_MESSAGE_WIDTH = 100
_EXPLAINED_BREACHES = 2


class Run:
    """Limits are written as for `--limit`: `window_p99_ms:frankfurt<=250`, `hit_rate>=0.9`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        """The run folder."""
        self._report: Report | None = None
        self._is_examined = False

    @property
    def report(self) -> Report:
        """Every figure, and the verdict on the scenario's own invariants. It asserts nothing."""
        if self._report is None:
            raise InputError("This run has no result until its `with` block has ended normally")
        return self._report

    def wait(self, duration: str | timedelta) -> None:
        """Let the load go on for a time, such as `1.5s`."""
        try:
            time.sleep(parse_duration(duration).total_seconds())
        except ValueError as error:
            raise InputError(str(error)) from None

    def assert_passes(self, *limits: str) -> None:
        """These limits hold, and so do the scenario's and the default ones."""
        __tracebackhide__ = True
        report, evidence = self._judge(self._parse(limits))
        if report.verdict != "pass":
            kind = Failed if report.verdict == "fail" else Inconclusive
            raise kind(self._describe(report, evidence, limits))

    def assert_breaks(self, limit: str) -> None:
        """This limit is proven broken, in a run without doubts. It shows that a test can fail."""
        __tracebackhide__ = True
        [invariant] = self._parse([limit])
        report, evidence = self._judge([invariant])
        status = judge_invariant(invariant, report.readings).status
        if report.doubts or status != "broken":
            kind = Failed if status == "holds" and not report.doubts else Inconclusive
            seen = self._describe(report, evidence, [limit])
            raise kind(f"Expected proof that {limit} breaks.\n{seen}")

    def metric(self, name: str) -> Bounds:
        """A figure, such as `window_p99_ms:frankfurt:during`, if the run can vouch for it."""
        __tracebackhide__ = True
        [anything] = self._parse([f"{name}>=0"])
        report, self._is_examined = self.report, True
        result = judge_invariant(anything, report.readings)
        reading = find_reading(report.readings, anything)
        if report.doubts or result.status != "holds" or not reading or reading.value is None:
            why = " ".join(report.doubts) or result.detail
            raise Inconclusive(f"Cannot vouch for {name}: {why}\nRun: {self.path}")
        return Bounds(reading.value, math.inf if reading.upper is None else reading.upper)

    def _parse(self, limits: Sequence[str]) -> list[Invariant]:
        return [parse_limit(text, self.report.regions) for text in limits]

    def _judge(self, extra: Sequence[Invariant]) -> tuple[Report, Evidence | None]:
        """The tables are loaded only if there is more to judge, and are not kept."""
        self._is_examined = True
        if not extra:
            return self.report, None
        evidence = Evidence.of_run(RunFolder(self.path))
        return judge_evidence(evidence, self.report.name, extra), evidence

    def _describe(self, report: Report, loaded: Evidence | None, limits: Sequence[str]) -> str:
        folder, text = RunFolder(self.path), io.StringIO()
        evidence = loaded or Evidence.of_run(folder)
        console = Console(file=text, width=_MESSAGE_WIDTH, color_system=None)
        print_verdict(report, console)
        if report.verdict == "fail":
            console.print()
            explanations = explain_evidence(evidence, report, _EXPLAINED_BREACHES)
            print_explanations(explanations, report, console)
        write_reports(folder, report, loaded=evidence)
        options = [word for limit in limits for word in ("--limit", limit)]
        command = shlex.join(["cachelab", "explain", str(self.path), *options])
        return f"{text.getvalue().rstrip()}\n\nReport: {self.path / HTML_NAME}\nMore: {command}"
