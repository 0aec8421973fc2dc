"""Finding topologies, workloads and scenarios by name."""

from pathlib import Path
from typing import Literal

from cachelab.errors import InputError
from cachelab.spec.suggest import suggestion

Folder = Literal["topologies", "loadtests", "chaos"]
NOUNS: dict[Folder, str] = {"topologies": "topology", "loadtests": "workload", "chaos": "scenario"}
_SUFFIXES = (".yaml", ".yml")
_PACKAGE = Path(__file__).resolve().parents[1]


def shipped_folder(folder: Folder) -> Path:
    """Inside the wheel, or at the top of a checkout."""
    in_wheel = _PACKAGE / "shipped"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1]) / folder


def available(folder: Folder) -> dict[str, Path]:
    """Files by name. The user's own folder hides shipped files of the same name."""
    files = [*shipped_folder(folder).glob("*"), *Path(folder).glob("*")]
    return dict(sorted({file.stem: file for file in files if file.suffix in _SUFFIXES}.items()))


def find(folder: Folder, name: str, beside: Path = Path()) -> Path:
    """Resolve a name, or a path relative to `beside`."""
    if name.endswith(_SUFFIXES) or "/" in name:
        if not (path := beside / name).is_file():
            raise InputError(f"There is no {NOUNS[folder]} file {path}")
        return path
    files = available(folder)
    if name not in files:
        raise InputError(f"There is no {NOUNS[folder]} named {name!r}. {suggestion(name, files)}")
    return files[name]
