"""Redis: how to start it, and how to ask it things."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from cachelab.lab.plan import bus_endpoint
from cachelab.lab.runtimes.base import Launch
from cachelab.lab.state import LabState

SENTINEL_SERVICE = "cache"

_SETTINGS = {
    "save": '""',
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
    listen, eviction = state.listen_address(node), state.topology.cache.eviction
    settings = {
        **_SETTINGS,
        **_changeable_settings(state, node),
        "maxmemory-policy": "noeviction" if eviction == "none" else f"allkeys-{eviction}",
        "bind": listen.host,
        "port": str(listen.port),
        "requirepass": state.password,
    }
    if state.plan.nodes[node].role == "cache":
        settings |= _role_settings(state, node)
    data = f"data-{state.generations.get(node, 0)}"
    forget_entries = "" if node in state.keep_entries else f"rm -f {data}/dump.rdb"
    script = _SCRIPT.format(data=data, forget_entries=forget_entries)
    config = "".join(f"{name} {value}\n" for name, value in settings.items())
    return Launch.of_server(state, node, script, {"redis.conf": config})


def _role_settings(state: LabState, node: str) -> dict[str, str]:
    layout = state.topology.cache.layout
    if layout == "cluster":
        return _cluster_settings(state, node)
    if not state.topology.cache.replicas:
        return {}
    settings = {}
    if layout == "sentinel":
        host, port = state.lab_address(f"{node}.client")
        settings = {"replica-announce-ip": host, "replica-announce-port": str(port)}
    if (primary := primary_of(state, state.plan.nodes[node].region)) != node:
        link = f"{primary}.client" if layout == "sentinel" else f"{node}.replication"
        settings["replicaof"] = "{} {}".format(*state.lab_address(link))
    return settings


def primary_of(state: LabState, region: str) -> str:
    """Outside a cluster: the node that should be a region's primary."""
    sentinels = state.plan.having("sentinel", region=region)
    choices = [choice for it in sentinels if (choice := sentinel_choice(state, it.name))]
    return max(choices, key=choices.count, default=state.cache_primaries[region])


def sentinel_choice(state: LabState, sentinel: str) -> str | None:
    """The node that a sentinel sends clients to, or None if it does not answer."""
    address = ask(state, sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", SENTINEL_SERVICE)
    links = state.plan.links.values()
    return next(
        (it.target for it in links if address and state.ports[it.name] == int(address[1])), None
    )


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
        return client.execute_command(*arguments)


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


def version(state: LabState, node: str) -> str | None:
    """None if the server does not answer, or is still loading its snapshot."""
    found = info(state, node, "server", "persistence")
    return str(found["redis_version"]) if found and not found.get("loading") else None


def entries(state: LabState, node: str) -> int:
    """How many it holds."""
    return sum(database["keys"] for database in info(state, node, "keyspace").values())


def activity(state: LabState, node: str) -> int:
    """Higher for a busier server."""
    return int(info(state, node, "stats").get("instantaneous_ops_per_sec", 0))


def flush(state: LabState, node: str) -> int:
    """Drop every entry. Returns how many were seen to go."""
    with connect(state, node) as client:
        had, _, left = client.pipeline().info("keyspace").flushall().info("keyspace").execute()
    return 0 if left else sum(database["keys"] for database in had.values())


def expire(state: LabState, node: str, key: str) -> bool:
    """Whether the server had the entry."""
    with suppress(redis.ResponseError):  # MOVED: another node has its slot
        return bool(command(state, node, "PEXPIRE", key, 1))
    return False


@contextmanager
def echoing(state: LabState, endpoint: str) -> Iterator[Callable[[bytes], object]]:
    """Sends bytes there and back, on a connection that is already open."""
    with connect(state, endpoint, timeout_s=30) as client:
        client.ping()
        yield client.echo


def configure(state: LabState, node: str) -> None:
    """Give a running server the settings that faults call for, and the defaults otherwise."""
    pairs = _changeable_settings(state, node).items()
    command(state, node, "CONFIG", "SET", *(part for pair in pairs for part in pair))
