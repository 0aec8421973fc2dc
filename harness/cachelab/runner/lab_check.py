"""Mistakes in a topology that show only beside its plan, its folder or the environment."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cachelab.errors import InputError
from cachelab.lab import lifecycle
from cachelab.lab.nodes import service as service_node
from cachelab.lab.plan import MIGRATION, SERVER_ROLES, Plan
from cachelab.spec.loading import Setting, load_topology
from cachelab.spec.origins import Origins
from cachelab.spec.service import Service, Worker
from cachelab.spec.suggest import suggestion
from cachelab.spec.template import lookalikes, placeholders
from cachelab.spec.topology import Topology
from cachelab.spec.yaml_text import Location

MAX_WORKERS = 50
MAX_NODES = 500

Mistakes = Iterator[tuple[Location, str]]


def load_startable_topology(path: Path, settings: Sequence[Setting]) -> Topology:
    """A topology for a lab that is yet to start."""
    topology = load_topology(path, settings)
    for find in (_in_nodes, _in_files, _in_templates):
        for location, cause in find(topology):
            raise Origins(path, settings).error(location, cause)
    return topology


def _in_nodes(topology: Topology) -> Mistakes:
    workers = topology.service.workers
    if len(workers) > MAX_WORKERS:
        yield (
            ("service", "workers"),
            f"{len(workers):,} workers are over the limit of {MAX_WORKERS}",
        )
    for name in workers:
        if re.fullmatch(rf"({'|'.join([*SERVER_ROLES, 'app', MIGRATION])})(-\d+)?", name):
            yield ("service", "workers", name), f"a worker cannot be named {name!r}, as a node is"
    if (nodes := len(Plan(topology).nodes)) > MAX_NODES:
        yield ("regions",), f"the lab's {nodes:,} nodes are over the limit of {MAX_NODES}"


def _in_files(topology: Topology) -> Mistakes:
    service = topology.service
    files = {
        "client": service.client and service.client.rpartition(":")[0],
        "locustfile": service.locustfile,
        "dockerfile": service.dockerfile,
    }
    for key, name in files.items():
        if name and not (path := service.directory / name).is_file():
            yield ("service", key), f"there is no file {path}"


def _in_templates(topology: Topology) -> Mistakes:
    state = lifecycle.blank_state("unstarted", topology, topology.service.runtimes[0])
    known = service_node.variables(state, state.plan.having("app")[0], python="")
    templates = dict(_templates(topology.service))
    for location, template in templates.items():
        if location[-2] == "env" and not re.fullmatch(r"[^=\s]+", str(location[-1])):
            yield location, f"{location[-1]!r} is not a variable's name: write `NAME: value`"
        for typed in lookalikes(template):
            if typed.strip().lower() in known:
                yield location, f"${{{typed}}} is not a placeholder. {suggestion(typed, known)}"
    try:
        service_node.check_templates(state)
    except InputError as error:
        culprit = placeholders(str(error))[:1]
        users = (at for at, it in templates.items() if set(culprit) & set(placeholders(it)))
        yield next(users, ("service", "inherit")), str(error)
    for name in set(placeholders(topology.service.cache_key or "")) - {"key"}:
        yield ("service", "cache_key"), f"`cache_key` takes only ${{key}}, not ${{{name}}}"


def _templates(service: Service) -> Iterator[tuple[Location, str]]:
    programs: dict[Location, Service | Worker] = {("service",): service}
    programs |= {("service", "workers", name): it for name, it in service.workers.items()}
    for at, program in programs.items():
        yield (*at, "command"), " ".join(program.command or [])
        for name, text in program.env.items():
            yield (*at, "env", name), text
    yield ("service", "migrate"), " ".join(service.migrate or [])
