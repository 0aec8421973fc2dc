"""A fault that lasts as long as a `with` block."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from cachelab.errors import InputError
from cachelab.faults import catalogue
from cachelab.faults.healing import heal
from cachelab.faults.strike import Strike
from cachelab.history.manifest import FaultRecord
from cachelab.lab.lab import Lab
from cachelab.lab.waiting import poll
from cachelab.spec.document import Document
from cachelab.spec.faults import CATALOGUE, DropEvents, Fault
from cachelab.spec.suggest import suggestion
from cachelab.testing.outcome import Inconclusive

_CONFIRMATION_WAIT_S = 15


def parse_fault(name: str, options: Mapping[str, object]) -> Fault:
    """By the catalogue's names, less the timing, which the block gives."""
    if name not in CATALOGUE:
        raise InputError(f"There is no fault {name!r}. {suggestion(name, CATALOGUE)}")
    fault = Document(dict(options), f"fault {name}").validate(CATALOGUE[name])
    if isinstance(fault, DropEvents):
        raise InputError(fault.refusal)
    if fault.model_fields_set & {"at", "length"}:
        raise InputError(f"fault {name} takes no `at` or `for`: it lasts as long as its block")
    return fault


@contextmanager
def striking(lab: Lab, fault: Fault, hot_key: str | None) -> Iterator[FaultRecord]:
    """The block begins once the fault is seen to bite. However it ends, the fault is healed."""
    catalogue.check(lab.state.topology, fault)
    strike = Strike(lab, fault.do, hot_key)

    def confirmed() -> FaultRecord | None:
        record = lab.state.faults.get(strike.id)
        return record if record and record.confirmed_ns is not None else None

    # A fault that is not holdable keeps its injector busy until it is told to end.
    with ThreadPoolExecutor(1) as thread:
        injection = thread.submit(catalogue.inject, strike, fault)
        try:
            if fault.holdable:
                wait([injection])
            poll(lambda: confirmed() or injection.done(), _CONFIRMATION_WAIT_S)
            if injection.done():
                injection.result()
            if not (record := confirmed()):
                raise Inconclusive(f"{fault.do} had no effect that could be observed")
            if not fault.lasting:
                heal(lab, [strike.id])
            yield record
        finally:
            strike.ending.set()
            wait([injection])
            heal(lab, [strike.id])
        injection.result()
