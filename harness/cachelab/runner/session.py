"""One lab for any number of runs."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rich.console import Console

from cachelab.errors import InputError, LabError
from cachelab.faults.healing import heal_all
from cachelab.history.atomic import probe_folder
from cachelab.history.manifest import Manifest
from cachelab.lab import lifecycle
from cachelab.lab.lab import Lab
from cachelab.lab.runtimes.choose import choose_runtime
from cachelab.lab.store import DEFAULT_LAB, Store
from cachelab.report.progress import Progress
from cachelab.runner.description import describe
from cachelab.runner.experiment import Experiment, Options
from cachelab.spec.topology import Topology
from cachelab.traffic.forker import FORKER

if TYPE_CHECKING:
    from cachelab.runner.run import Judged

RUNS_FOLDER = Path("cachelab-runs")


def default_out(name: str, parent: Path = RUNS_FOLDER) -> Path:
    """A folder name that is not taken."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{name}"
    folders = (parent / (f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def require_empty(out: Path) -> None:
    """An earlier run is never overwritten, and no lab is started for a run that cannot be saved."""
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError(f"{out} is not an empty folder: remove it, or choose another --out")
        probe_folder(out)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another --out") from None


class Session:
    """Starts a lab on first use, and resets it between runs.

    It takes down a lab that it started, unless that is to be kept. One that was up stays up.
    """

    def __init__(
        self, options: Options, keep: bool = False, console: Console | None = None
    ) -> None:
        self.lab: Lab | None = None
        self._options = options
        self._progress = Progress(console or Console(stderr=True))
        self._name = options.lab or (DEFAULT_LAB if keep else None)
        self._was_up = self._name is not None and Store(self._name).exists()
        self._keep = keep or self._was_up
        self._runtime = options.runtime
        self._holding = ExitStack()

    def __enter__(self) -> Self:
        if self._name and self._was_up:
            self._hold(Lab(Store(self._name), self._progress))
        return self

    def __exit__(self, *_: object) -> None:
        with self._holding:
            if not self._keep:
                self._take_down()
        self._progress("")
        if self.lab:
            name = self.lab.state.name
            option = "" if name == DEFAULT_LAB else f" --lab {name}"
            self._progress.say(f"The lab is still up: `cachelab down{option}` removes it.")

    def describe(self, experiment: Experiment) -> Manifest:
        """What would be run, and on what, without starting anything."""
        return describe(experiment, self._choose_runtime(experiment.topology))

    def require_runnable(self, topologies: Iterable[Topology]) -> None:
        """Refuse at once what the runtime, or a lab that is up, would refuse in its turn."""
        for topology in topologies:
            self._choose_runtime(topology)
            if self.lab:
                self._fits(self.lab, topology)

    def run(self, experiment: Experiment, out: Path) -> "Judged":
        """Each run begins on a lab that is as good as new."""
        require_empty(out)
        topology = experiment.topology
        options = replace(experiment.options, runtime=self._choose_runtime(topology), lab=None)
        experiment = replace(experiment, options=options)
        try:
            lab = self.fresh_lab(topology)
            from cachelab.runner.run import run_experiment

            return run_experiment(lab, experiment, out, self._progress.console)
        finally:
            self._progress("")

    def fresh_lab(self, topology: Topology) -> Lab:
        """A lab that is as good as new, for a caller that drives it itself."""
        FORKER.start()
        self._choose_runtime(topology)
        if self.lab and self._fits(self.lab, topology):
            try:
                _reset(self.lab, topology)
                return self.lab
            except LabError as error:
                self._progress.say(f"Rebuilding the lab, since its reset failed: {error}")
        return self._rebuild(topology)

    def _rebuild(self, topology: Topology) -> Lab:
        self._take_down()
        lab = lifecycle.up(self._name, topology, str(self._runtime), self._progress, _import_run)
        self._hold(lab)
        return lab

    def _choose_runtime(self, topology: Topology) -> str:
        if self._was_up and self.lab and self._runtime is None:
            self._runtime = self.lab.state.runtime
        self._runtime = choose_runtime(self._runtime, topology.service, self._progress.say)
        return self._runtime

    def _fits(self, lab: Lab, topology: Topology) -> bool:
        state = lab.state
        same = state.topology.infrastructure() == topology.infrastructure()
        if self._was_up and not (same and state.runtime == self._runtime):
            raise InputError(
                f"Lab {state.name!r} is up with other servers or another runtime:"
                " take it down, or use another --lab"
            )
        return same

    def _hold(self, lab: Lab) -> None:
        self._holding.enter_context(lab.store.in_use())
        self.lab = lab

    def _take_down(self) -> None:
        if self.lab:
            self._progress("Taking the lab down")
            lifecycle.down(self.lab)
            self.lab = None
            self._holding.close()


def _import_run() -> None:
    """These take a third of a second, which a new Redis Cluster spends waiting anyway."""
    import_module("cachelab.runner.run")
    import_module("cachelab.report.files")


def _reset(lab: Lab, topology: Topology) -> None:
    if lab.state.effects or lab.died_unasked():
        heal_all(lab)
    lifecycle.reset(lab, topology, _import_run)
