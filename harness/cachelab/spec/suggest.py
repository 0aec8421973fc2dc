"""The nearest valid name, for error messages."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 40


def nearest(name: str, valid: Iterable[str], closeness: float = 0.6) -> str | None:
    """The likely intent, whatever the case and whether words are joined by - or _."""
    choices = {_folded(choice): choice for choice in valid}
    found = get_close_matches(_folded(name), choices, n=1, cutoff=closeness)
    return choices[found[0]] if found else None


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the likely intent, or else the choices."""
    choices = list(valid)
    if near := nearest(name, choices):
        return f"Did you mean {near!r}?"
    more = ", ..." if len(choices) > _MOST_LISTED else ""
    return f"Choose from: {', '.join(choices[:_MOST_LISTED])}{more}"


def _folded(name: str) -> str:
    return name.casefold().replace("-", "_")
