"""Repeated runs on one lab, as baselines, gates and comparisons need them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from rich.console import Console

from cachelab.checks.windows import quantiles_of
from cachelab.gate.result import Trial
from cachelab.history.folder import RunFolder
from cachelab.report.gate_terminal import print_trial
from cachelab.runner.experiment import Experiment, Options
from cachelab.runner.session import Session, require_empty


@dataclass(frozen=True)
class Trials:
    """Runs experiments into one folder, and prints a line for each."""

    session: Session
    out: Path
    console: Console

    def run(self, experiment: Experiment, number: int, label: str = "run") -> Trial:
        """Each number has a seed of its own, so that the noise includes the workload's luck."""
        run = RunFolder(self.out / experiment.name / f"{label}-{number}")
        seeded = experiment.with_seed(experiment.seed + number - 1)
        report, evidence = self.session.run(seeded, run.path)
        trial = Trial(run.path, run.read_manifest(), report, quantiles_of(evidence))
        print_trial(trial, self.console)
        return trial


@contextmanager
def open_trials(
    experiments: Sequence[Experiment], options: Options, keep: bool, out: Path, console: Console
) -> Iterator[Trials]:
    """The lab starts with the first run, and goes at the end unless it is to be kept."""
    require_empty(out)
    with Session(options, keep=keep) as session:
        session.require_runnable(experiment.topology for experiment in experiments)
        yield Trials(session, out, console)


class Budget:
    """Time for rounds of runs, counted from now."""

    def __init__(self, allowed: timedelta) -> None:
        self._round_started = time.monotonic()
        self._deadline = self._round_started + allowed.total_seconds()

    def allows_another(self) -> bool:
        """Ask after each round: would one more like it end in time?"""
        now = time.monotonic()
        took, self._round_started = now - self._round_started, now
        return now + took <= self._deadline
