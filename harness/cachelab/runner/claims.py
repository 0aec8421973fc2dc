"""Scenarios paired with their controls, checked before anything starts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cachelab.errors import InputError
from cachelab.runner.experiment import Experiment, Options, load_experiment, load_experiments
from cachelab.spec.document import Document
from cachelab.spec.invariant import Metric
from cachelab.spec.loading import WORKLOAD_PREFIX
from cachelab.spec.scenario import Control
from cachelab.spec.shipped import find


class Claim(NamedTuple):
    """That a scenario passes, and that its control, if it has one, breaks what it names."""

    defended: Experiment
    control: Experiment | None

    @property
    def name(self) -> str:
        return self.defended.name

    @property
    def breaks(self) -> Metric | None:
        control = self.defended.scenario.control
        return control.breaks if control else None

    @property
    def experiments(self) -> list[Experiment]:
        return [self.defended, self.control] if self.control else [self.defended]


def load_claims(scenarios: Sequence[str], options: Options) -> list[Claim]:
    """Refuses a control that could prove nothing."""
    claims = []
    for scenario, defended in zip(scenarios, load_experiments(scenarios, options), strict=True):
        twin = None
        if control := defended.scenario.control:
            twin = load_experiment(scenario, replace(options, control=True))
            _require_one_defence_removed(control, defended, twin)
        claims.append(Claim(defended, twin))
    return claims


def by_lab(claims: Sequence[Claim]) -> list[Experiment]:
    """Every run, with those that can share a lab side by side, and otherwise in order."""
    experiments = [experiment for claim in claims for experiment in claim.experiments]
    labs = [experiment.topology.infrastructure() for experiment in experiments]
    return sorted(experiments, key=lambda it: labs.index(it.topology.infrastructure()))


def _require_one_defence_removed(control: Control, defended: Experiment, twin: Experiment) -> None:
    for path in control.set:
        if path.startswith(WORKLOAD_PREFIX):
            cause = f"a control keeps the offered load, so it cannot set {path}"
            raise _error(twin, ["set", path], cause)
    same = twin.topology.model_copy(update={"description": defended.topology.description})
    if same == defended.topology and not control.faults:
        overruled = " once --set is applied" if defended.options.sets else ""
        remedy = "it needs a fault, or a setting that differs from the scenario's"
        raise _error(twin, [], f"the control changes nothing{overruled}: {remedy}")


def _error(experiment: Experiment, location: Sequence[str], cause: str) -> InputError:
    """With the file and line of that part of the control."""
    _, scenario = experiment.invocation
    return Document.read(find("chaos", scenario)).error(["control", *location], cause)
