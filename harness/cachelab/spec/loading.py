"""Reading topologies and workloads, with `--set` applied."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import NamedTuple

from cachelab.errors import InputError
from cachelab.spec import reference_design
from cachelab.spec.document import Document, parse_value
from cachelab.spec.topology import Topology
from cachelab.spec.workload import Workload

_REFERENCE_SERVICE = Path(__file__).with_name("reference_service.yaml")
WORKLOAD_PREFIX = "workload."


class Setting(NamedTuple):
    """A value for a dotted path in the topology or, under `workload.`, in the workload."""

    path: str
    value: object
    origin: str


def parse_settings(texts: Iterable[str]) -> list[Setting]:
    """Read `--set` options."""
    settings = []
    for text in texts:
        path, equals, value = text.partition("=")
        origin = f"--set {path}"
        if not (path.strip() and equals):
            raise InputError(f"{origin}: write PATH=VALUE, such as wan.latency=200ms")
        settings.append(Setting(path.strip(), parse_value(value, origin), origin))
    return settings


def settings_in(values: Mapping[str, object], document: Document, *location: str) -> list[Setting]:
    """Those under a scenario's `set`."""
    return [Setting(path, it, document.origin((*location, path))) for path, it in values.items()]


def load_topology(path: Path, settings: Iterable[Setting]) -> Topology:
    """The service's paths come back absolute."""
    document = Document.read(path)
    topology = _validate_topology(document, settings)
    directory = (path.parent / topology.service.directory).resolve()
    if not directory.is_dir():
        raise document.error(["service", "directory"], f"there is no folder {directory}")
    return _running_in(directory, topology)


def change_topology(topology: Topology, settings: Iterable[Setting]) -> Topology:
    """A lab's topology, with settings changed."""
    changed = _validate_topology(Document(topology.model_dump(mode="json"), "the lab"), settings)
    if "directory" in changed.service.model_fields_set:
        return changed
    return _running_in(topology.service.directory, changed)


def load_workload(path: Path, settings: Iterable[Setting]) -> Workload:
    """Takes the settings under `workload.`."""
    document = Document.read(path)
    for setting in settings:
        if setting.path.startswith(WORKLOAD_PREFIX):
            document.set(setting.path.removeprefix(WORKLOAD_PREFIX), *setting[1:])
    return document.validate(Workload)


def _validate_topology(document: Document, settings: Iterable[Setting]) -> Topology:
    _expand_reference(document)
    for setting in settings:
        if not setting.path.startswith(WORKLOAD_PREFIX):
            document.set(*setting)
            _expand_reference(document)
    topology = document.validate(Topology)
    if not reference_design.is_reference(topology.service):
        return topology
    if conflict := next(reference_design.conflicts(topology), None):
        raise document.error(conflict.setting.split("."), conflict.reason)
    return topology.model_copy(update={"service": reference_design.with_workers(topology)})


def _expand_reference(document: Document) -> None:
    """Replace the name by its settings, so that later ones can change them."""
    if isinstance(name := document.data.setdefault("service", "reference"), str):
        if name != "reference":
            raise document.error(["service"], "a service is `reference`, or a section of settings")
        document.data["service"] = deepcopy(_reference_service())


@cache
def _reference_service() -> dict[str, object]:
    return Document.read(_REFERENCE_SERVICE).data


def _running_in(directory: Path, topology: Topology) -> Topology:
    service = topology.service.model_copy(update={"directory": directory})
    return topology.model_copy(update={"service": service})
