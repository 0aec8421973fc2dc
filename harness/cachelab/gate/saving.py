"""Writing baselines and reports."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from cachelab.errors import InputError, LabError
from cachelab.history.atomic import write_atomically


def save(path: Path, text: str) -> None:
    """Whole or not at all."""
    with naming_failure(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text)


def require_writable(path: Path) -> None:
    """Fail now where `save` would later, without making the file or its folders."""
    with naming_failure(path):
        nearest = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
        TemporaryFile(dir=nearest).close()


@contextmanager
def naming_failure(path: Path) -> Iterator[None]:
    """A full disk is the machine's fault, and anything else that of the path given."""
    try:
        yield
    except OSError as error:
        kind = LabError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
        raise kind(f"cannot write {path}: {error.strerror}") from None
