"""What an assertion gives back, or raises."""

from typing import NamedTuple


class Failed(AssertionError):
    """The evidence proves the assertion wrong."""


class Inconclusive(AssertionError):
    """The evidence proves nothing. It is no kind of `Failed`, so expecting a failure misses it."""


class Bounds(NamedTuple):
    """A metric lies between these. They are equal for a count."""

    low: float
    high: float
    """Infinite if, say, a staleness window was still open at the end."""
