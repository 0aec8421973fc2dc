"""cachelab from Python. Each name is imported on first use, so the pytest plugin costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

from cachelab.errors import InputError, LabError

if TYPE_CHECKING:
    from cachelab.testing.lab import Lab
    from cachelab.testing.outcome import Bounds, Failed, Inconclusive
    from cachelab.testing.run import Run

__all__ = ["Bounds", "Failed", "Inconclusive", "InputError", "Lab", "LabError", "Run"]

_MODULES = {
    "Lab": "lab",
    "Run": "run",
    "Bounds": "outcome",
    "Failed": "outcome",
    "Inconclusive": "outcome",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
