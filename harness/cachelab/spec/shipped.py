"""Finding topologies, workloads and scenarios by name."""

import re
from pathlib import Path
from typing import Literal

from cachelab.errors import InputError
from cachelab.spec.suggest import nearest, suggestion
from cachelab.spec.yaml_text import parse_yaml

Folder = Literal["topologies", "loadtests", "chaos"]
NOUNS: dict[Folder, str] = {"topologies": "topology", "loadtests": "workload", "chaos": "scenario"}
_SUFFIXES = (".yaml", ".yml")
_DESCRIPTION = re.compile(rb"^description:(.*(?:\n+ .*)*)", re.MULTILINE)
_PLAIN = re.compile(rb" [A-Z][^#\n]*")  # text that YAML takes as it is
_PACKAGE = Path(__file__).resolve().parents[1]


def shipped_folder(folder: Folder) -> Path:
    """Inside the wheel, or at the top of a checkout."""
    in_wheel = _PACKAGE / "shipped"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1]) / folder


def available(folder: Folder) -> dict[str, Path]:
    """Files by name. The user's own folder hides shipped files of the same name."""
    files = [*_yaml_files(shipped_folder(folder)), *_yaml_files(Path(folder))]
    return dict(sorted({file.stem: file for file in files}.items()))


def shipped_description(file: Path) -> str | None:
    """None unless the file is shipped. Those are known to be sound, so the rest is not parsed."""
    is_shipped = file.resolve().parent in map(shipped_folder, NOUNS)
    entry = _DESCRIPTION.search(file.read_bytes()) if is_shipped else None
    if entry is None:
        return None
    return entry[1].decode().strip() if _PLAIN.fullmatch(entry[1]) else str(parse_yaml(entry[1])[0])


def find(folder: Folder, name: str, beside: Path = Path()) -> Path:
    """Resolve a name, or a path relative to `beside`."""
    if name.lower().endswith(_SUFFIXES) or "/" in name:
        return _existing(beside / name, NOUNS[folder])
    files = available(folder)
    if name not in files:
        nearby = [file.name for file in _yaml_files(beside) if file.stem == name]
        advice = suggestion(name, files) if not nearby else f"For the file, write {nearby[0]!r}"
        raise InputError(f"There is no {NOUNS[folder]} named {name!r}. {advice}")
    return files[name]


def _existing(path: Path, noun: str) -> Path:
    try:
        if path.is_file():
            return path
        near = nearest(path.name, (file.name for file in _yaml_files(path.parent)), closeness=0.8)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None
    advice = f". Did you mean {near!r}?" if near else ""
    if "\\" in str(path):
        advice = ". Write / between folders"
    raise InputError(f"There is no {noun} file {path}{advice}")


def _yaml_files(folder: Path) -> list[Path]:
    return [file for file in folder.glob("[!.]*") if file.suffix.lower() in _SUFFIXES]
