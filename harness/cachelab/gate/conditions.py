"""What was run on what. Conditions must match a baseline's; settings are what a gate judges."""

import json
from collections import Counter
from collections.abc import Mapping

from pydantic import JsonValue

from cachelab.history.manifest import Manifest

Facts = dict[str, JsonValue]
"""Values by dotted path."""

_SCALE = (
    "regions",
    "cache.layout",
    "cache.engine",
    "cache.primaries",
    "cache.replicas",
    "cache.gutter",
)
_INCIDENTAL = ("description", "service.directory", "service.dockerfile")
"""Prose, and paths that differ from one checkout to the next."""


def conditions_of(manifest: Manifest) -> Facts:
    """The workload, faults, runtime, scale and machine."""
    nodes = Counter(f"{node.region}.{node.role}" for node in manifest.nodes)
    topology = _essentials(manifest.topology)
    return _flatten(
        {
            "runtime": manifest.runtime,
            "machine": manifest.machine.model_dump(),
            "duration": manifest.scenario.get("duration"),
            "faults": manifest.scenario.get("faults"),
            "workload": _essentials(manifest.workload),
            "nodes": dict(nodes),
            "home_region": manifest.regions[0],
        }
    ) | {path: value for path, value in topology.items() if _is_scale(path)}


def settings_of(manifest: Manifest) -> Facts:
    """The rest of the topology, and the versions."""
    topology = _essentials(manifest.topology)
    settings = {path: value for path, value in topology.items() if not _is_scale(path)}
    return settings | _flatten({"versions": dict(manifest.versions)})


def changes(before: Facts, after: Facts) -> list[str]:
    """A line such as `invalidator.delay: 0s -> 25ms` for each value that differs."""
    return [
        f"{path}: {_shown(before.get(path))} -> {_shown(after.get(path))}"
        for path in sorted(before.keys() | after.keys())
        if before.get(path) != after.get(path)
    ]


def _essentials(spec: Facts) -> Facts:
    return {path: value for path, value in _flatten(spec).items() if path not in _INCIDENTAL}


def _is_scale(path: str) -> bool:
    return any(f"{path}.".startswith(f"{scale}.") for scale in _SCALE)


def _flatten(tree: Mapping[str, JsonValue], prefix: str = "") -> Facts:
    flat: Facts = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        elif value is not None:
            flat[f"{prefix}{key}"] = value
    return flat


def _shown(value: JsonValue) -> str:
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
