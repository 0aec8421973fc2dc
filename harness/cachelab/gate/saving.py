"""Writing baselines and reports."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cachelab.errors import InputError, LabError
from cachelab.history.atomic import probe_folder, write_atomically


def save(path: Path, text: str) -> None:
    """Whole or not at all."""
    with naming_failure(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text)


def require_writable(path: Path) -> None:
    """Fail now where `save` would later, without making the file or its folders."""
    with naming_failure(path):
        probe_folder(path.parent)


@contextmanager
def naming_failure(path: Path) -> Iterator[None]:
    """A full disk is the machine's fault, and anything else that of the path given."""
    try:
        yield
    except OSError as error:
        kind = LabError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError
        raise kind(f"cannot write {path}: {error.strerror}") from None
