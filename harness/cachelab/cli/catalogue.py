"""`list`: what exists."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument

if TYPE_CHECKING:
    from pathlib import Path

    from rich.console import Console


class Kind(StrEnum):
    """What can be listed."""

    SCENARIOS = "scenarios"
    TOPOLOGIES = "topologies"
    WORKLOADS = "workloads"
    FAULTS = "faults"
    LABS = "labs"


def list_catalogue(
    kind: Annotated[Kind | None, Argument(help="Default: the three kinds of file.")] = None,
) -> None:
    """List scenarios, topologies, workloads, faults or labs."""
    from rich.console import Console

    from cachelab.report.tables import print_table
    from cachelab.spec.shipped import NOUNS, Folder, available

    console = Console()
    folders: dict[Kind, Folder] = {
        Kind.SCENARIOS: "chaos",
        Kind.TOPOLOGIES: "topologies",
        Kind.WORKLOADS: "loadtests",
    }
    for listed, folder in folders.items():
        if kind in (None, listed):
            rows = ((name, _description(path)) for name, path in available(folder).items())
            print_table(console, [NOUNS[folder], ""], rows)
    if kind == Kind.FAULTS:
        print_faults(console)
    if kind == Kind.LABS:
        from cachelab.lab.store import Store, lab_names

        labs = ((name, Store(name).read().runtime) for name in lab_names())
        print_table(console, ["lab", "runtime"], labs)


def print_faults(console: "Console") -> None:
    """Each fault's name and purpose."""
    from cachelab.report.tables import print_table
    from cachelab.spec.faults import CATALOGUE

    print_table(console, ["fault", ""], ((n, kind.__doc__ or "") for n, kind in CATALOGUE.items()))


def _description(path: "Path") -> str:
    from cachelab.errors import InputError
    from cachelab.spec.shipped import shipped_description

    if description := shipped_description(path):
        return description
    from cachelab.spec.document import Document  # slow to import

    try:
        return str(Document.read(path).data.get("description") or "")
    except InputError as error:
        return str(error)
