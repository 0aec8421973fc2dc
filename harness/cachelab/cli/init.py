"""`init`: files to start from, which run as they stand."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from cachelab.errors import InputError

_TEMPLATES = Path(__file__).with_name("templates")
_NAME = "my-service"
_TOPOLOGY = Path("topologies", f"{_NAME}.yaml")
_GITLAB_MAIN = Path(".gitlab-ci.yml")
_GITLAB_INCLUDED = Path(".gitlab", "cachelab.yml")


class CiSystem(StrEnum):
    """Where the gate runs."""

    GITHUB = "github"
    GITLAB = "gitlab"
    NONE = "none"


def init(
    directory: Annotated[Path, Argument(metavar="[DIR]", help="Your repository's root.")] = Path(),
    ci: Annotated[CiSystem, Option("--ci", help="Whose CI job to write.")] = CiSystem.GITHUB,
) -> None:
    """Write a topology, a scenario and a CI job for your own service. No file is overwritten."""
    files = _files(directory, ci)
    for name, text in files.items():
        path = directory / name
        echo(f"{'wrote' if _create(path, text) else 'kept '}  {path}")
    if _GITLAB_INCLUDED in files:
        echo(f"\nAdd this to {_GITLAB_MAIN}:\n  include: [{{local: {_GITLAB_INCLUDED}}}]")
    enter = "" if directory == Path() else f"cd {shlex.quote(str(directory))} && "
    echo(f"\nTry it as it stands:\n  {enter}cachelab run {_NAME}")
    echo(f"Then aim it at your service: edit the lines marked CHANGE in {_TOPOLOGY}.")


def _files(directory: Path, ci: CiSystem) -> dict[Path, str]:
    from cachelab.spec.schemas import schema_name, schema_text
    from cachelab.spec.shipped import NOUNS

    def template(name: str) -> str:
        return (_TEMPLATES / name).read_text(encoding="utf-8")

    files = {}
    for folder, kind in NOUNS.items():
        files[Path(folder, f"{_NAME}.yaml")] = template(f"{kind}.yaml")
        files[Path(folder, schema_name(kind))] = schema_text(kind)
    if not (directory / _TOPOLOGY).exists():  # or else the starter may have been deleted for good
        for name in ("app.py", "Dockerfile"):
            files[Path("cachelab-starter", name)] = template(f"starter/{name}")
    if ci is CiSystem.GITHUB:
        files[Path(".github", "workflows", "cachelab.yml")] = template("github.yml")
    elif ci is CiSystem.GITLAB:
        job, main = template("gitlab.yml"), directory / _GITLAB_MAIN
        is_taken = main.is_file() and b"\ncachelab:" not in b"\n" + main.read_bytes()
        files[_GITLAB_INCLUDED if is_taken else _GITLAB_MAIN] = job
    return files


def _create(path: Path, text: str) -> bool:
    """False if something has that name already."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() or path.exists():
            return False
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}: {error.filename}") from None
    return True
