"""Options that several commands share."""

from collections.abc import Mapping
from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from cachelab.runner.experiment import Options


class RuntimeName(StrEnum):
    """Where nodes run."""

    DOCKER = "docker"
    PROCESS = "process"


RuntimeOption = Annotated[
    RuntimeName | None,
    Option("--runtime", help="Default: Docker if an engine answers.", envvar="CACHELAB_RUNTIME"),
]
LabOption = Annotated[str | None, Option("--lab", metavar="NAME", help="The lab to use.")]
TopologyOption = Annotated[
    str | None, Option("--topology", metavar="NAME", help="Replaces the scenario's topology.")
]
WorkloadOption = Annotated[
    str | None, Option("--workload", metavar="NAME", help="Replaces the scenario's workload.")
]
KeepOption = Annotated[bool, Option("--keep", help="Leave the lab up.")]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="PATH=VALUE", help="Change a topology setting, or workload.PATH."),
]
LimitOption = Annotated[
    list[str] | None, Option("--limit", metavar="METRIC=MAX", help="Add or replace an invariant.")
]
SeedOption = Annotated[
    int | None, Option("--seed", min=0, max=2**32 - 1, help="Fixes the keys and the schedule.")
]
DurationOption = Annotated[
    str | None, Option("--duration", metavar="TIME", help="How long the load lasts, such as 30s.")
]
RateOption = Annotated[float | None, Option("--rate", help="Requests a second, over all regions.")]
WorkersOption = Annotated[int, Option("--workers", min=1, max=64, help="Locust worker processes.")]
OutOption = Annotated[Path | None, Option("--out", metavar="DIR", help="The run folder.")]
JsonOption = Annotated[bool, Option("--json", help="Print the report alone, as JSON.")]


def shared_options(parameters: Mapping[str, Any]) -> "Options":
    """Gather the shared options from a command's parameters, which carry the same names."""
    from cachelab.traffic.forker import FORKER

    FORKER.start()  # every such command drives load, and Locust can be imported on another core
    from cachelab.runner.experiment import Options

    given = {field.name: parameters.get(field.name) for field in fields(Options)}
    frozen = {name: tuple(it) if isinstance(it, list) else it for name, it in given.items()}
    chosen: dict[str, Any] = {name: it for name, it in frozen.items() if it is not None}
    return Options(**chosen)
