"""What passes from a change source to the journal."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

MAX_KEYS = 100_000
"""A commit that changes more rows than this flushes the cache instead."""


class Commit(NamedTuple):
    position: int
    """Where it ends in the primary's log."""
    xid: int | None = None
    """None when nothing changed, and this only says how far the log has been read."""
    codes: Sequence[bytes] = ()
    flush: bool = False
    values: Mapping[bytes, bytes] = {}
    """The new values, if they were asked for and are in the log."""
