"""Drawing a trial's traffic.

A later write repairs a stuck entry, so a race shows only if it hit a key's last write. Few keys
make the race likely, and many keys make many last writes. Both are drawn.
"""

import random
from collections.abc import Mapping
from typing import Any

from cachelab.explore.schedule import format_ms
from cachelab.faults import invalidator
from cachelab.spec.service import Service
from cachelab.spec.workload import Workload

RATE_PER_S = 400
FEW_KEYS = 20
_MIDDLING_KEYS = 150
_MANY_KEYS = 400
_KEY_COUNTS = (FEW_KEYS, _MIDDLING_KEYS, _MIDDLING_KEYS, _MANY_KEYS)
_CHANGE_PERCENTS = (20, 35, 35, 50)
_EXTRA_PERCENT = 4
_PLAIN_FIELDS = ("rate", "keys", "zipf")


def extra_kinds(service: Service) -> list[str]:
    """What the service can be asked for, besides reads and updates."""
    kinds = ["multi_get", "absent_read", "insert"]
    if service.requests:  # a client class shows its methods only to the load generator
        kinds += ["delete", "aborted_write"]
    if invalidator.ROLE in service.workers:  # nothing else could notice a change made in SQL
        kinds += ["sql_write", "sql_delete"]
    return [it for it in kinds if not service.unmapped(Workload.model_validate({"mix": {it: 1}}))]


def draw_workload(rng: random.Random, extras: list[str], length_ms: int) -> dict[str, Any]:
    """Fields of a workload."""
    changes = rng.choice(_CHANGE_PERCENTS)
    mix = {"read": 100 - changes, "update": changes}
    workload: dict[str, Any] = {
        "rate": RATE_PER_S,
        "keys": rng.choice(_KEY_COUNTS),
        "zipf": rng.choice([0, 0, 0.8]),
        "mix": mix | {kind: _EXTRA_PERCENT for kind in extras if rng.random() < 0.4},
    }
    at = format_ms(rng.randrange(300, length_ms - 500, 100))
    surges: list[dict[str, Any]] = [
        {"spikes": [{"at": at, "for": "500ms", "times": 2.5}]},
        {"steps": [{"at": at, "times": rng.choice([0.5, 1.5])}]},
        {"burst": 5},
    ]
    return workload | (rng.choice(surges) if rng.random() < 0.4 else {})


def plainer(workload: Mapping[str, Any]) -> Mapping[str, Any]:
    """A steady rate of only reads and updates."""
    if not workload:
        return workload
    mix = {kind: workload["mix"][kind] for kind in ("read", "update")}
    return {name: workload[name] for name in _PLAIN_FIELDS} | {"mix": mix}


def with_most_races(workload: Mapping[str, Any]) -> Mapping[str, Any]:
    """The spread of keys under which a race most often hits a last write."""
    return {**workload, "keys": _MIDDLING_KEYS, "zipf": 0} if workload else workload


def stationary(workload: Mapping[str, Any]) -> Mapping[str, Any]:
    """Traffic whose database load is level from the start, so that a return to it can be seen."""
    return {**plainer(workload), "keys": FEW_KEYS} if workload else workload
