"""The nearest valid name, for error messages."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 25


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the likely intent, or else the choices."""
    choices = list(valid)
    if nearest := get_close_matches(name, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    more = ", ..." if len(choices) > _MOST_LISTED else ""
    return f"Choose from: {', '.join(choices[:_MOST_LISTED])}{more}"
