"""Load and faults on a lab that stays up, with its data left in place."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from rich.console import Console

from cachelab.errors import LabError
from cachelab.lab import lifecycle
from cachelab.lab.lab import Lab
from cachelab.runner.experiment import Options, build_experiment
from cachelab.runner.run import Judged, run_experiment
from cachelab.runner.session import require_empty
from cachelab.spec.base import format_duration
from cachelab.spec.document import Document
from cachelab.spec.faults import Fault

# A service that refuses everything is never stale, so even an ad hoc run limits errors.
AD_HOC_INVARIANTS = [{"metric": "error_rate", "max": 0.05}]
_DURATION = timedelta(seconds=10)
_FAULT_AT = timedelta(seconds=3)
_FAULT_LENGTH = timedelta(seconds=4)
_AFTERMATH = timedelta(seconds=3)


def run_load(
    lab: Lab,
    fault: Fault | None,
    options: Options,
    invocation: Sequence[str],
    out: Path,
    console: Console,
) -> Judged:
    """`--set` holds for this run alone."""
    require_empty(out)
    scenario: dict[str, object] = {
        "invariants": AD_HOC_INVARIANTS,
        "duration": format_duration(_DURATION),
    }
    if fault:
        scenario |= _around(fault)
    with lab.store.in_use():
        original = lab.state.topology
        name = fault.do if fault else "load"
        document = Document(scenario, f"cachelab {' '.join(invocation[:2])}")
        experiment = build_experiment(name, document, options, invocation, lab_topology=original)
        if not lab.state.ready:
            raise LabError("The lab was never finished: `cachelab down`, then `cachelab up`")
        try:
            lifecycle.retune(lab, experiment.topology)
            return run_experiment(lab, experiment, out, console)
        finally:
            lifecycle.retune(lab, original)


def _around(fault: Fault) -> Mapping[str, object]:
    """Calm before and after the fault, so that its effect can be told from the usual."""
    at = fault.at if "at" in fault.model_fields_set else _FAULT_AT
    length = fault.length or _FAULT_LENGTH
    timed = fault.model_copy(update={"at": at, "length": length if fault.lasting else None})
    duration = format_duration(at + length + _AFTERMATH)
    return {"faults": [timed.model_dump(mode="json")], "duration": duration}
