"""Redis: how to start a cluster or gutter node, and how to ask it things."""

from datetime import timedelta
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from cachelab.lab.plan import bus_endpoint
from cachelab.lab.runtimes.base import Launch
from cachelab.lab.state import LabState

_SETTINGS = {
    "save": '""',
    "maxmemory-policy": "allkeys-lru",
    "repl-diskless-sync-delay": "0",
    "repl-diskless-load": "swapdb",
    "notify-keyspace-events": "Eg$xe",  # the evidence for `explain`
}
_SCRIPT = """\
find . -maxdepth 1 -name 'data-*' ! -name {data} -exec rm -rf {{}} +
mkdir -p {data}
{forget_entries}
exec redis-server "$PWD/redis.conf" --dir {data}
"""


def launch(state: LabState, node: str) -> Launch:
    """How to start it. A cluster node keeps its identity across restarts, but not its entries."""
    listen = state.listen_address(node)
    settings = {
        **_SETTINGS,
        **_changeable_settings(state, node),
        "bind": listen.host,
        "port": str(listen.port),
        "requirepass": state.password,
    }
    if state.plan.nodes[node].role == "cache":
        settings |= _cluster_settings(state, node)
    data = f"data-{state.generations.get(node, 0)}"
    forget_entries = "" if node in state.keep_entries else f"rm -f {data}/dump.rdb"
    script = _SCRIPT.format(data=data, forget_entries=forget_entries)
    config = "".join(f"{name} {value}\n" for name, value in settings.items())
    return Launch.of_server(state, node, script, {"redis.conf": config})


def _cluster_settings(state: LabState, node: str) -> dict[str, str]:
    announced = state.lab_address(f"{node}.client")
    timeout_ms = state.topology.cache.node_timeout // timedelta(milliseconds=1)
    return {
        "cluster-enabled": "yes",
        "cluster-port": str(state.ports[bus_endpoint(node)]),
        "cluster-node-timeout": str(timeout_ms),
        "cluster-announce-ip": announced.host,
        "cluster-announce-port": str(announced.port),
        "cluster-announce-bus-port": str(state.ports[f"{node}.bus"]),
        "cluster-require-full-coverage": "no",  # one dead shard must not stop the others
        "cluster-replica-validity-factor": "0",  # however far behind, a replica may take over
        "cluster-allow-replica-migration": "no",  # nodes stay in their planned shard
    }


def _changeable_settings(state: LabState, node: str) -> dict[str, str]:
    defaults = {"maxmemory": str(int(state.topology.cache.memory)), "masterauth": state.password}
    return defaults | state.settings_of(node)


def connect(state: LabState, endpoint: str, timeout_s: float = 5) -> redis.Redis:
    """A client that never retries. Close it, or use it as a context manager."""
    host, port = state.host_address(endpoint)
    return redis.Redis(
        host,
        port,
        password=state.password,
        protocol=2,
        decode_responses=True,
        encoding_errors="surrogateescape",  # a service's keys can be any bytes
        socket_timeout=timeout_s,
        socket_connect_timeout=timeout_s,
        retry=Retry(NoBackoff(), 0),
        driver_info=None,
    )


def command(state: LabState, node: str, *arguments: str | int) -> Any:
    """One command's reply."""
    with connect(state, node) as client:
        return client.execute_command(*arguments)  # type: ignore[no-untyped-call]


def ask(state: LabState, node: str, *arguments: str | int) -> Any:
    """One command's reply, or None if the server does not answer."""
    if node not in state.responsive:
        return None
    try:
        return command(state, node, *arguments)
    except (redis.ConnectionError, redis.TimeoutError):
        return None


def info(state: LabState, node: str, *sections: str) -> dict[str, Any]:
    """`INFO` as a mapping: empty if the server does not answer."""
    return ask(state, node, "INFO", *sections) or {}


def configure(state: LabState, node: str) -> None:
    """Give a running server the settings that faults call for, and the defaults otherwise."""
    pairs = _changeable_settings(state, node).items()
    command(state, node, "CONFIG", "SET", *(part for pair in pairs for part in pair))
