"""A fault with no load around it."""

from cachelab.errors import InputError, LabError
from cachelab.faults import catalogue
from cachelab.faults.healing import heal
from cachelab.faults.strike import Strike
from cachelab.history.manifest import FaultRecord
from cachelab.lab.lab import Lab
from cachelab.spec.faults import DropEvents, Fault


def hold(lab: Lab, fault: Fault) -> FaultRecord:
    """Inject a fault, and leave it in force."""
    if isinstance(fault, DropEvents):
        raise InputError(fault.refusal)
    if not fault.holdable or fault.model_fields_set & {"at", "length"}:
        what = "--at and --for need" if fault.holdable else f"{fault.do} needs"
        raise InputError(f"{what} cachelab to keep running, which --hold does not")
    catalogue.check(lab.state.topology, fault)
    strike = Strike(lab, fault.do)
    stays = False
    try:
        catalogue.inject(strike, fault)
        if lab.state.faults[strike.id].confirmed_ns is None:
            raise LabError(f"{fault.do} had no effect that could be observed, so it was undone")
        stays = fault.lasting
    finally:
        if not stays:
            heal(lab, [strike.id])
    return lab.state.faults[strike.id]
