"""Running trials on one lab, which is reset only when it has to be."""

import shutil
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from cachelab.errors import CachelabError
from cachelab.explore.outcome import Outcome
from cachelab.explore.reading import read_outcome
from cachelab.explore.schedule import Schedule
from cachelab.explore.subject import Subject
from cachelab.history.folder import RunFolder
from cachelab.lab.caches.layout import primaries
from cachelab.runner.experiment import Experiment, load_experiment
from cachelab.runner.run import Judged, run_experiment
from cachelab.runner.session import Session

# Each run leaves its rows, entries and logs behind, and integer keys run out.
_MOST_RUNS_UNRESET = 30
_MOST_FAILURES_IN_A_ROW = 3


class Bench:
    """Every trial is written as a scenario file, and is run from that file."""

    def __init__(self, session: Session, subject: Subject, folder: Path, console: Console) -> None:
        self.runs = 0
        self._session, self._subject = session, subject
        self._folder, self._console = folder, console
        self._lab = session.fresh_lab(subject.topology)
        self._cache_primaries = primaries(self._lab.state)
        self._is_sound = True
        self._failures = 0
        folder.mkdir(parents=True, exist_ok=True)

    def run(self, schedule: Schedule, on_a_new_lab: bool) -> Outcome:
        """A run's folder is kept only if it has something to show."""
        self.runs += 1
        run = RunFolder(self._folder / f"{self.runs:04}")
        file = run.path.with_suffix(".yaml")
        self._subject.write(schedule, file)
        experiment = load_experiment(str(file), self._subject.options)
        reuses = self._is_sound and not on_a_new_lab
        self._is_sound = False
        try:
            judged = self._run_as_it_stands(experiment, run) if reuses else None
            found_ailing = reuses and judged is None
            judged = judged or self._session.run(experiment, run.path)
        except CachelabError as error:
            self._failures += 1
            if self.runs == 1 or self._failures == _MOST_FAILURES_IN_A_ROW:
                raise
            unbitten = [False] * len(schedule.steps)
            return Outcome(run.path, unbitten, doubts=[str(error)], is_ailing=True)
        self._failures = 0
        outcome = replace(read_outcome(schedule, run.path, judged), found_lab_ailing=found_ailing)
        self._lab = self._session.lab or self._lab
        self._is_sound = not outcome.is_ailing and self._is_as_good_as_new()
        if not (outcome.breaches or outcome.doubts or outcome.is_ailing):
            shutil.rmtree(run.path)
        return outcome

    def _run_as_it_stands(self, experiment: Experiment, run: RunFolder) -> Judged | None:
        """None if the service no longer gets as far as the load."""
        try:
            return run_experiment(self._lab, experiment, run.path, self._console)
        except CachelabError:
            has_begun = (run.path / "run.json").exists() and run.read_manifest().load_start_ns
            if has_begun or self.runs == 1:
                raise
            shutil.rmtree(run.path, ignore_errors=True)
            return None
        finally:
            self._lab.progress("")

    def _is_as_good_as_new(self) -> bool:
        """Once a role has moved, a schedule no longer means what it would on a new lab."""
        state = self._lab.state
        if state.effects or state.failovers or state.runs >= _MOST_RUNS_UNRESET:
            return False
        return primaries(state) == self._cache_primaries
