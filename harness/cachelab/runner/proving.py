"""Running scenarios and their controls, each once."""

import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from cachelab.checks.evidence import Evidence
from cachelab.checks.result import worst_verdict
from cachelab.errors import CachelabError, InputError
from cachelab.history.folder import RunFolder
from cachelab.report.files import write_reports
from cachelab.report.proof import Attempt, Proof, ScenarioProof, outcome_of, prove_scenario
from cachelab.runner.claims import Claim, by_lab
from cachelab.runner.experiment import Experiment
from cachelab.runner.session import Session


class Proving:
    """Keeps what has been found so far, so that an interrupt loses none of it."""

    def __init__(self, claims: Sequence[Claim], out: Path) -> None:
        self._claims = {claim.name: claim for claim in claims}
        self._out = out
        self._attempts: dict[Path, Attempt] = {}
        self._started = time.monotonic()

    def run(self, session: Session) -> Iterator[ScenarioProof]:
        """Yields each scenario when its last run ends."""
        for experiment in by_lab(list(self._claims.values())):
            claim = self._claims[experiment.name]
            self._attempt(session, claim, experiment)
            if all(self._folder(it) in self._attempts for it in claim.experiments):
                yield self._scenario(claim)

    def proof(self) -> Proof:
        """What has not run is inconclusive."""
        scenarios = [self._scenario(claim) for claim in self._claims.values()]
        return Proof(
            verdict=worst_verdict(scenario.verdict for scenario in scenarios),
            folder=str(self._out),
            seconds=time.monotonic() - self._started,
            scenarios=scenarios,
        )

    def _folder(self, experiment: Experiment) -> Path:
        role = "control" if experiment.options.control else "defended"
        return self._out / experiment.name / role

    def _scenario(self, claim: Claim) -> ScenarioProof:
        def attempt(experiment: Experiment) -> Attempt:
            return self._attempts.get(self._folder(experiment), Attempt())

        control = attempt(claim.control) if claim.control else None
        return prove_scenario(claim.name, claim.breaks, attempt(claim.defended), control)

    def _attempt(self, session: Session, claim: Claim, experiment: Experiment) -> None:
        folder, started = self._folder(experiment), time.monotonic()
        evidence: Evidence | None = None
        try:
            report, evidence = session.run(experiment, folder)
        except Exception as error:
            if _follows_an_interrupt(error):
                raise KeyboardInterrupt from error
            is_foreseen = isinstance(error, CachelabError | OSError)
            text = str(error) if is_foreseen else traceback.format_exc()
            attempt = Attempt(outcome="error", error=text, bad_input=isinstance(error, InputError))
        else:
            breaks = claim.breaks if experiment.options.control else None
            attempt = Attempt(outcome=outcome_of(report, breaks), report=report)
        details = {"folder": str(folder), "seconds": time.monotonic() - started}
        self._attempts[folder] = attempt.model_copy(update=details)
        if attempt.report and attempt.verdict != "pass":
            write_reports(RunFolder(folder), attempt.report, loaded=evidence)


def _follows_an_interrupt(error: BaseException | None) -> bool:
    """Cleaning up after Ctrl-C may itself fail, which must not start the next run."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None
