"""The names of a run's keys. Those of different namespaces never collide."""

from typing import Literal

from cachelab.errors import InputError

Purpose = Literal["load", "probe", "check"]

# Integer keys start above any rows that a service's own fixtures hold, and stay within int4.
_FIRST_INTEGER = 100_000_000
_NAMESPACE_SIZE = 4_000_000
_INTEGER_RANGES = {
    "load": range(3_500_000),
    "probe": range(3_500_000, 3_990_000),
    "check": range(3_990_000, _NAMESPACE_SIZE),
}
_PREFIXES = {"load": "k", "probe": "p", "check": "c"}
KEY_PATTERN = r"(?<![a-z0-9])(?:[kpc][0-9]+-[0-9]+|[0-9]{9,10})(?![0-9])"
"""Finds a key of either kind inside a longer name."""
INTEGER_NAMESPACES = (2**31 - _FIRST_INTEGER) // _NAMESPACE_SIZE


class Keys:
    """Names the n-th key for one purpose. Load keys run from hottest to coldest."""

    def __init__(self, kind: Literal["text", "integer"], namespace: int, purpose: Purpose) -> None:
        self._prefix = f"{_PREFIXES[purpose]}{namespace}-" if kind == "text" else None
        self._purpose = purpose
        self._range = _INTEGER_RANGES[purpose]
        self._first = _FIRST_INTEGER + namespace * _NAMESPACE_SIZE + self._range.start

    def name(self, index: int) -> str:
        """The key, as the history has it."""
        if self._prefix:
            return f"{self._prefix}{index}"
        if index >= len(self._range):
            raise InputError(
                f"one run has room for {len(self._range):,} integer {self._purpose} keys: "
                "shorten it, or insert less"
            )
        return str(self._first + index)
