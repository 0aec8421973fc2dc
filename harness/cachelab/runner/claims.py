"""Scenarios paired with their controls, checked before anything starts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cachelab.checks.invariants import DEFAULT_INVARIANTS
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
            if flaw := _flaw(control, defended, twin):
                location, cause = flaw
                raise Document.read(find("chaos", scenario)).error(["control", *location], cause)
        claims.append(Claim(defended, twin))
    return claims


def by_lab(claims: Sequence[Claim]) -> list[Experiment]:
    """Every run, with those that can share a lab side by side, and otherwise in order."""
    experiments = [experiment for claim in claims for experiment in claim.experiments]
    labs = [experiment.topology.infrastructure() for experiment in experiments]
    return sorted(experiments, key=lambda it: labs.index(it.topology.infrastructure()))


def _flaw(control: Control, defended: Experiment, twin: Experiment) -> tuple[list[str], str] | None:
    """Where the control goes wrong, and how."""
    limited = dict.fromkeys(
        it.metric for it in (*defended.scenario.invariants, *DEFAULT_INVARIANTS)
    )
    if control.breaks not in limited:
        return ["breaks"], (
            f"the control breaks {control.breaks}, but the scenario sets no limit on that."
            f" It limits {', '.join(limited)}"
        )
    for path in control.set:
        if path.startswith(WORKLOAD_PREFIX):
            return ["set", path], f"a control keeps the offered load, so it cannot set {path}"
    same = twin.topology.model_copy(update={"description": defended.topology.description})
    if same == defended.topology and not control.faults:
        overruled = " once --set is applied" if defended.options.sets else ""
        return [], (
            f"the control changes nothing{overruled}: it needs a fault, or a setting that differs"
            " from the scenario's"
        )
    return None
