"""What a runtime is given, and what it offers."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from cachelab.lab.state import LabState

Liveness = Literal["running", "paused"]
START_SCRIPT = "start.sh"
AFTER_KILL_SCRIPT = "after-kill.sh"
"""If among a node's files: frees what a killed local process leaves behind."""


class Launch(NamedTuple):
    """A node, described once for every runtime."""

    name: str
    image: str
    """A key of `LabState.images`."""
    command: list[str]
    """Empty means the image's own."""
    ports: Mapping[int, int] = {}
    """With an address of its own: each port listened on, and the host's port that leads to it."""
    env: Mapping[str, str] = {}
    files: Mapping[str, str] = {}
    """Written before each start to a folder that survives restarts, where the command runs."""
    directory: Path | None = None
    """Where a local process runs, if it has no files."""
    unprivileged: bool = False
    """It refuses to run as root."""

    @classmethod
    def of_server(
        cls, state: LabState, node: str, script: str, files: Mapping[str, str] = {}
    ) -> "Launch":
        """A server, started by a script so that its command line shows no password."""
        return cls(
            name=node,
            image=state.plan.nodes[node].role,
            command=["sh", "-e", START_SCRIPT],
            files={**files, START_SCRIPT: script},
        )


class Runtime(Protocol):
    """Runs nodes. Kill and pause reach all of a node's descendants."""

    python: str
    """An interpreter that can import the reference service."""

    def prepare(self) -> None:
        """Check or make what nodes need, and record their addresses."""

    def start(self, launches: Sequence[Launch]) -> None:
        """Start nodes that are down, without waiting for them to be ready."""

    def run(self, launch: Launch, timeout_s: float) -> int | None:
        """Run a command to its end. Returns its exit code, or None if it took too long."""

    def kill(self, nodes: Collection[str]) -> None:
        """Send SIGKILL, and return once the nodes are gone."""

    def pause(self, nodes: Collection[str]) -> None:
        """Freeze nodes."""

    def resume(self, nodes: Collection[str]) -> None:
        """Thaw nodes."""

    def alive(self) -> dict[str, Liveness]:
        """The nodes that exist now."""

    def logs(self, node: str) -> str:
        """All that a node has printed."""

    def remove(self) -> None:
        """Remove all that this lab made, and nothing else."""
