"""Pointing into a topology or a workload that is valid alone, but not with the rest."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cachelab.errors import InputError
from cachelab.spec.document import Document
from cachelab.spec.loading import Setting


class Origins(NamedTuple):
    """A file, and the settings that were applied to it."""

    path: Path
    settings: Sequence[Setting]
    prefix: str = ""

    def setting(self, *location: str | int) -> Setting | None:
        """The latest one that gave this value, or a part of it, or the section around it."""
        dotted = self.prefix + "".join(f"{part}." for part in location)
        for setting in reversed(self.settings):
            if dotted.startswith(f"{setting.path}.") or setting.path.startswith(dotted):
                return setting
        return None

    def error(self, location: Sequence[str | int], cause: str) -> InputError:
        """An error that names the option, or the file and line."""
        if setting := self.setting(*location):
            return InputError(f"{setting.origin}: {cause}")
        return Document.read(self.path).error(location, cause)
