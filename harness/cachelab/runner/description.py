"""What is about to be run, and on what."""

import os
import platform
from datetime import UTC, datetime
from importlib.metadata import version

from cachelab.history.manifest import Machine, Manifest, NodeRecord
from cachelab.lab.nodes import postgres
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.nodes.toxiproxy import Toxiproxy
from cachelab.lab.plan import TOXIPROXY, Plan
from cachelab.lab.state import LabState
from cachelab.runner.experiment import Experiment
from cachelab.spec.base import to_ns
from cachelab.spec.secrets import shareable
from cachelab.spec.template import placeholders


def describe(experiment: Experiment, runtime: str) -> Manifest:
    """A run's manifest, as far as it is known before the lab starts."""
    topology, scenario = experiment.topology, experiment.scenario
    nodes = [n for n in Plan(topology).nodes.values() if n.role != TOXIPROXY and not n.spare]
    knows_ttl = any("settings" in placeholders(text) for text in topology.service.env.values())
    return Manifest(
        name=experiment.name,
        description=scenario.description,
        started_at=datetime.now(UTC).isoformat(timespec="seconds"),
        command=experiment.command,
        seed=experiment.seed,
        runtime=runtime,
        machine=Machine(system=platform.system(), architecture=platform.machine(), cores=_cores()),
        versions={"python": platform.python_version()}
        | {package: version(package) for package in ("cachelab", "locust")},
        topology=shareable(topology),
        workload=experiment.workload.model_dump(mode="json"),
        scenario=scenario.model_dump(mode="json", include={"duration", "settle", "faults"}),
        invariants=scenario.invariants,
        regions=list(topology.regions),
        nodes=[
            NodeRecord(name=n.name, role=n.role, region=n.region, db_shard=n.db_shard)
            for n in nodes
        ],
        cache_ttl_ns=to_ns(topology.cache.ttl) if knows_ttl else None,
    )


def server_versions(state: LabState) -> dict[str, str]:
    """Of the servers that answer."""
    rows = postgres.ask(state, state.primaries[0], "show server_version")
    found = {
        "postgres": rows and rows[0][0].split()[0],
        state.topology.cache.engine: engine_of(state).version(
            state, state.cache_members(None)[0].name
        ),
        "toxiproxy": Toxiproxy(state).version(),
    }
    return {server: str(number) for server, number in found.items() if number}


def _cores() -> int:
    """Those that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
