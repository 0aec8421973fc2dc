"""The proxies and toxics that a lab's state calls for."""

from datetime import timedelta
from typing import Literal, NamedTuple

from cachelab.lab.effects import LinkEffect, LinkScope
from cachelab.lab.plan import Link, bus_endpoint
from cachelab.lab.state import LabState

Stream = Literal["upstream", "downstream"]
STREAMS: tuple[Stream, Stream] = ("upstream", "downstream")

# A latency this long is a true partition: bytes wait, and none is lost when it is lowered.
STALL_MS = 24 * 3600 * 1000


class Toxic(NamedTuple):
    """One toxic, in Toxiproxy's terms."""

    type: str
    stream: Stream
    attributes: dict[str, int]


class Proxy(NamedTuple):
    """One proxy, in Toxiproxy's terms."""

    listen: str
    upstream: str
    enabled: bool
    toxics: dict[str, Toxic]


def target_of(state: LabState, link: Link) -> str | None:
    """The node that a link leads to now."""
    match link.kind:
        case "db-write":
            return state.shard(link.db_shard).writers[link.region]
        case "db-read":
            return state.shard(link.db_shard).readers[link.region]
        case "replication":
            return state.shard(link.db_shard).upstreams.get(link.caller or "")
    if link.cache_region and (primary := state.cache_primaries[link.cache_region]) != link.caller:
        return primary
    return link.target


def baseline_ms(state: LabState, link: Link) -> int:
    """A link's latency each way with no fault."""
    target = target_of(state, link)
    if not state.ready or target is None or state.plan.nodes[target].region == link.region:
        return 0
    return round(state.topology.wan.latency / timedelta(milliseconds=1))


def streams_hit(state: LabState, link: Link, scope: LinkScope) -> list[Stream]:
    """The directions of a link that a scope covers. Upstream is from the caller."""
    if (target := target_of(state, link)) is None:
        return []
    far_region = state.plan.nodes[target].region
    calls_out = link.region in scope.regions and far_region in scope.peers
    is_called = far_region in scope.regions and link.region in scope.peers
    outward: Stream
    if calls_out or link.name in scope.links or link.caller in scope.nodes:
        outward = "upstream"
    elif is_called or target in scope.nodes:
        outward = "downstream"
    else:
        return []
    if scope.direction == "both":
        return list(STREAMS)
    return [stream for stream in STREAMS if (stream == outward) == (scope.direction == "out")]


def desired_proxies(state: LabState) -> dict[str, Proxy]:
    """Every link, as Toxiproxy should have it, in the order to change them.

    Near standbys come last. When a primary dies, one that was cut off sooner than a far standby
    could have less of the log, which no real crash brings about.
    """

    def turn(link: Link) -> tuple[bool, bool]:
        is_near = link.region == state.region_of(state.shard(link.db_shard))
        return link.kind == "replication", is_near

    links = sorted(state.plan.links.values(), key=turn)
    return {link.name: desired_proxy(state, link) for link in links}


def desired_proxy(state: LabState, link: Link) -> Proxy:
    """One link, as Toxiproxy should have it."""
    hits = [
        (stream, effect)
        for effects in state.effects.values()
        for effect in effects.links
        for stream in streams_hit(state, link, effect.scope)
    ]
    toxics = {
        f"{toxic.type}-{stream}": toxic
        for stream in STREAMS
        for toxic in _toxics(stream, baseline_ms(state, link), [e for s, e in hits if s == stream])
    }
    target = target_of(state, link)
    # Toxiproxy dials inside its accept loop with no timeout, and a stopped container's address
    # swallows packets. So a link to a node that is down refuses, as a dead process would.
    enabled = target in state.started and all(effect.cut != "refuse" for _, effect in hits)
    endpoint = target or state.shard(link.db_shard).primary
    upstream = state.lab_address(bus_endpoint(endpoint) if link.kind == "bus" else endpoint)
    return Proxy(str(state.listen_address(link.name)), str(upstream), enabled, toxics)


def _toxics(stream: Stream, base_ms: int, effects: list[LinkEffect]) -> list[Toxic]:
    cuts = {effect.cut for effect in effects}
    if "stall" in cuts:
        # Alone: changing any toxic in the chain would release the bytes that this one holds.
        return [Toxic("latency", stream, {"latency": STALL_MS, "jitter": 0})]
    toxics = []
    if latency_ms := base_ms + sum(effect.latency_ms for effect in effects):
        jitter_ms = sum(effect.jitter_ms for effect in effects)
        toxics.append(Toxic("latency", stream, {"latency": latency_ms, "jitter": jitter_ms}))
    if caps := [effect.kilobytes_per_s for effect in effects if effect.kilobytes_per_s]:
        toxics.append(Toxic("bandwidth", stream, {"rate": min(caps)}))
    if "drop" in cuts:
        toxics.append(Toxic("timeout", stream, {"timeout": 0}))
    if "reset" in cuts:
        toxics.append(Toxic("reset_peer", stream, {"timeout": 0}))
    return toxics
