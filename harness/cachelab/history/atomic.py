"""Replace a file so that a crash or a full disk leaves the old one whole."""

import os
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory


def write_atomically(path: Path, text: str) -> None:
    """Write beside `path`, then rename over it."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def probe_folder(folder: Path) -> None:
    """Raise the OSError that writing in it would, without making it or leaving anything."""
    nearest = next(it for it in (folder, *folder.absolute().parents) if os.path.lexists(it))
    TemporaryDirectory(dir=nearest).cleanup()
