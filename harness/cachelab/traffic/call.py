"""One request to the service, from the moment it is due until its outcome is known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Action = Literal["read", "multi_get", "write", "insert", "delete", "abort"]
Source = Literal["load", "probe", "sweep", "setup"]
READS = ("read", "multi_get")


@dataclass(slots=True)
class Call:
    """A `fail` with no `error` is an expected answer: an abort, or a change to an absent key."""

    action: Action
    key: str
    """For a multi-get, the keys joined by commas."""
    source: Source | None
    """None keeps it out of the history."""
    token: str | None = None
    """What is written or, once answered, what was read."""
    client: str | None = None
    due_ns: int | None = None
    then: Callable[["Call"], object] | None = None
    start_ns: int = 0
    end_ns: int = 0
    outcome: Literal["ok", "fail", "unknown"] = "unknown"
    error: str | None = None
    tier: str | None = None
    tokens: list[str | None] | None = None
    """What a multi-get read, in the order of its keys."""
    status: int = 0
    """The reply's HTTP status, or 0 without one."""
    reply: bytes = b""

    def not_sent(self, why: str) -> None:
        """It never left this process."""
        self.outcome, self.error = "fail", f"not sent: {why}"
