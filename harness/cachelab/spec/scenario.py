"""What breaks, and what must hold."""

from datetime import timedelta
from typing import Any

from pydantic import Field

from cachelab.spec.base import Duration, Model
from cachelab.spec.faults import AnyFault
from cachelab.spec.invariant import Invariant, Metric

MAX_FAULTS = 200


class Control(Model):
    """A scenario's broken twin: one defence removed, at the same offered load."""

    set: dict[str, Any] = {}
    """Settings, as for `--set`."""
    faults: list[AnyFault] = Field([], max_length=MAX_FAULTS)
    """Added to the scenario's own."""
    breaks: Metric
    """The invariant that must then break."""


class Scenario(Model):
    """Load on a lab, with faults, judged by invariants."""

    description: str = ""
    topology: str = "two-region"
    """A name, or a path relative to this file."""
    workload: str = "redirects"
    """A name, or a path relative to this file."""
    set: dict[str, Any] = {}
    """Settings, as for `--set`."""
    duration: Duration = Field(
        timedelta(seconds=10), ge=timedelta(seconds=1), le=timedelta(hours=6)
    )
    """How long the load lasts."""
    settle: Duration = Field(timedelta(seconds=1), le=timedelta(minutes=30))
    """The wait between the replicas catching up and the sweep."""
    faults: list[AnyFault] = Field([], max_length=MAX_FAULTS)
    invariants: list[Invariant] = []
    control: Control | None = None
