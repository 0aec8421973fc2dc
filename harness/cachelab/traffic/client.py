"""What a service's own client class looks like."""

from typing import Protocol


class NotApplied(Exception):
    """Raise this when the service certainly did nothing. After any other error, that is unknown."""


class Client(Protocol):
    """One logged-in session on one app instance. It is never asked two things at once.

    It may also have `insert(key, value)`, `delete(key)`, `abort(key, value)` and
    `multi_get(keys)`, which returns a dict by key.
    """

    def __init__(self, base_url: str) -> None: ...

    def login(self) -> None:
        """Called once, before anything else."""

    def read(self, key: str | int) -> str | None:
        """The key's value, or None if it is absent."""

    def write(self, key: str | int, value: str) -> bool | None:
        """Set the key's value. With `insert`, return False if there is no such key."""
