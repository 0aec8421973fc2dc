"""What a lab looks like now, as its servers tell it."""

from cachelab.history.manifest import FaultRecord, Record
from cachelab.lab.caches.layout import layout_of
from cachelab.lab.lab import Lab
from cachelab.lab.links import STALL_MS, Proxy, target_of
from cachelab.lab.nodes import postgres, redis, service
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.nodes.toxiproxy import Toxiproxy, ToxiproxySilentError
from cachelab.lab.plan import CACHE_ROLES, TOXIPROXY, Node
from cachelab.lab.state import LabState
from cachelab.lab.waiting import in_parallel

_TOXIC_WORDS = {"timeout": "dropping", "reset_peer": "resetting"}


class NodeStatus(Record):
    """One node."""

    name: str
    role: str
    state: str
    """up, paused, down or not answering."""
    detail: str
    address: str


class LinkStatus(Record):
    """One link."""

    name: str
    target: str
    condition: str
    """Empty if it is clear."""


class LabStatus(Record):
    """A whole lab."""

    name: str
    runtime: str
    nodes: list[NodeStatus]
    links: list[LinkStatus]
    faults: list[FaultRecord]


def lab_status(lab: Lab) -> LabStatus:
    """Trusts the state file for nothing but addresses and the list of faults."""
    recorded, alive = lab.state, lab.runtime.alive()
    running = {node for node, liveness in alive.items() if liveness == "running"}
    state = recorded.model_copy(update={"started": running, "effects": {}})
    try:
        proxies = Toxiproxy(state).proxies() if TOXIPROXY in running else None
    except ToxiproxySilentError:
        proxies = None
    written = {it.number: postgres.position(state, it.primary) for it in state.shards}

    def describe(node: Node) -> NodeStatus:
        role, detail = node.role, None
        if node.name not in running:
            condition = "paused" if node.name in alive else "down"
        else:
            if node.role == TOXIPROXY:
                detail = None if proxies is None else f"{len(proxies)} links"
            else:
                role, detail = _ask(state, node, written.get(node.db_shard or 0))
            condition = "not answering" if detail is None else "up"
        address = str(state.host_address(node.name))
        return NodeStatus(
            name=node.name, role=role, state=condition, detail=detail or "", address=address
        )

    shown = [n for n in state.plan.nodes.values() if not n.spare or n.name in state.enrolled]
    links = [
        LinkStatus(name=name, target=target, condition=_condition((proxies or {}).get(name)))
        for name, link in state.plan.links.items()
        if (target := target_of(state, link) or "") in {node.name for node in shown}
    ]
    return LabStatus(
        name=state.name,
        runtime=state.runtime,
        nodes=in_parallel(describe, shown),
        links=links,
        faults=[recorded.faults[fault_id] for fault_id in recorded.effects],
    )


def connection_urls(state: LabState) -> dict[str, str]:
    """For psql and redis-cli on the host. They include the password."""
    urls = {
        node.name: postgres.url(state, state.host_address(node.name), postgres.SERVICE_USER)
        for node in state.plan.having("db")
    }
    is_redis = state.topology.cache.engine == "redis"
    scheme = f"redis://default:{state.password}@" if is_redis else "memcached://"
    caches = (node.name for node in state.plan.having(*CACHE_ROLES) if node.name in state.enrolled)
    return urls | {name: f"{scheme}{state.host_address(name)}" for name in caches}


def _ask(state: LabState, node: Node, written: int | None) -> tuple[str, str | None]:
    """A running node's role, and a few words on it: None if it does not answer."""
    if node.role == "db":
        rows = postgres.ask(
            state, node.name, f"select pg_is_in_recovery(), {postgres.POSITION_SQL}"
        )
        if not rows:
            return node.role, None
        [(is_standby, position)] = rows
        if not is_standby:
            return "db-primary", ""
        lag = "unknown" if written is None else f"{max(written - int(position), 0):,} bytes"
        return "db-replica", f"lag {lag}"
    if node.is_service:
        return node.role, None if service.readiness_problem(state, node.name) else ""
    if engine_of(state).version(state, node.name) is None:
        return node.role, None
    if node.role == "sentinel":
        return node.role, f"names {redis.sentinel_choice(state, node.name)}"
    keys = f"{engine_of(state).entries(state, node.name):,} keys"
    if node.role == "gutter":
        return node.role, keys
    if layout_of(state).is_primary(state, node.name):
        return "cache-primary", keys
    link = redis.info(state, node.name, "replication").get("master_link_status")
    return "cache-replica", keys if link == "up" else f"{keys}, cut off"


def _condition(proxy: Proxy | None) -> str:
    if proxy is None:
        return "gone"
    if not proxy.enabled:
        return "refusing"
    streams: dict[str, list[str]] = {}
    for toxic in proxy.toxics.values():
        if toxic.type == "latency":
            latency_ms = toxic.attributes["latency"]
            words = "stalled" if latency_ms == STALL_MS else f"+{latency_ms} ms"
        else:
            words = _TOXIC_WORDS.get(toxic.type) or f"{toxic.attributes.get('rate')} KB/s"
        streams.setdefault(words, []).append(toxic.stream)
    return ", ".join(
        f"{words} {'each way' if len(hit) > 1 else hit[0]}" for words, hit in streams.items()
    )
