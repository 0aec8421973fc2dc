"""Put the starting keys into the database, and then into the caches."""

import math
from time import monotonic

from cachelab.errors import LabError
from cachelab.traffic.call import Call
from cachelab.traffic.generator.gateway import Gateway
from cachelab.traffic.generator.persevere import each_at_once, persevere
from cachelab.traffic.generator.service import Service

_BATCH_ROWS = 500
_BATCH_BYTES = 4_000_000
_BATCH_PATIENCE_S = 30
_WARM_KEYS = 50_000
_WARM_BATCH_KEYS = 50
_WARM_BATCHES_AT_ONCE = 4
_WARM_LIMIT_S = 20
_WARM_PATIENCE_S = 2


def seed(service: Service, keys: list[str]) -> None:
    """Write each key, in SQL or through the instances near the primary."""
    workload = service.job.workload
    if service.job.api.seed == "sql":
        rows = max(1, min(_BATCH_ROWS, _BATCH_BYTES // workload.value_bytes))
        for first in range(0, len(keys), rows):
            batch = keys[first : first + rows]
            service.written_keys.update(dict.fromkeys(batch))
            calls = [Call("write", key, "setup", next(service.tokens)) for key in batch]
            service.database.apply(calls, _BATCH_PATIENCE_S)
        return
    turn, last_failure = 0, ""

    def create(key: str) -> bool:
        nonlocal turn, last_failure
        turn += 1
        gateway = service.near_primary(turn, key)
        if (call := service.create(gateway, key)).outcome != "ok":
            last_failure = gateway.quote(call)
        return call.outcome == "ok"

    if left := persevere(create, keys, workload.timeout.total_seconds()):
        raise LabError(f"{len(left):,} of {len(keys):,} keys could not be seeded{last_failure}")


def warm(service: Service, keys: list[str]) -> None:
    """Read the first keys through each instance. Those that stay cold are left to the load."""
    deadline_s = monotonic() + _WARM_LIMIT_S

    def warm_instance(gateway: Gateway) -> None:
        def read(key: str) -> bool:
            return service.read(gateway, key, "setup").outcome == "ok"

        cold = _warm_in_batches(service, gateway, keys[:_WARM_KEYS], deadline_s)
        persevere(read, cold, _WARM_PATIENCE_S, deadline_s)

    each_at_once(warm_instance, service.gateways)


def _warm_in_batches(
    service: Service, gateway: Gateway, keys: list[str], deadline_s: float
) -> list[str]:
    """Returns the keys that are still to be read.

    A multi-get may fill another cache than a read does, or none, so a batch counts only if a read
    of its last key is then a hit. The multi-get is not recorded: no preflight may have checked it.
    """
    requests = service.job.api.requests
    if not (requests and requests.multi_get and requests.read.tier_header):
        return keys
    size = max(1, min(_WARM_BATCH_KEYS, _BATCH_BYTES // service.job.workload.value_bytes))
    warmed: set[str] = set()
    is_working = True

    def fill(first: int) -> bool:
        nonlocal is_working
        if is_working:
            batch = keys[first : first + size]
            filled = gateway.ask(Call("multi_get", ",".join(batch), None)).outcome == "ok"
            if filled and service.read(gateway, batch[-1], "setup").tier == "cache":
                warmed.update(batch)
            else:
                is_working = False
        return True

    persevere(fill, range(0, len(keys), size), math.inf, deadline_s, _WARM_BATCHES_AT_ONCE)
    return [key for key in keys if key not in warmed]
