"""What the harness asks of a region's cache, however it is arranged."""

from typing import Protocol

from cachelab.lab.caches import cluster, standalone
from cachelab.lab.lab import Lab
from cachelab.lab.state import LabState


class Layout(Protocol):
    """The modules `cluster` and `standalone`."""

    def form(self, lab: Lab, region: str) -> object: ...
    def is_primary(self, state: LabState, node: str) -> bool: ...
    def problem(self, state: LabState, region: str) -> str | None: ...
    def restore_roles(self, lab: Lab, region: str) -> None: ...


def layout_of(state: LabState) -> Layout:
    """That of a lab's caches."""
    return cluster if state.topology.cache.layout == "cluster" else standalone


def primaries(state: LabState, region: str | None = None) -> list[str]:
    """The cache nodes that answer and take writes."""
    names = (node.name for node in state.cache_members(region))
    return [name for name in names if layout_of(state).is_primary(state, name)]
