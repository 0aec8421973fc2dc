"""Redis Sentinel: how to start one, and whom the sentinels take for the primary."""

import hashlib
from datetime import timedelta

from cachelab.lab.nodes import redis
from cachelab.lab.runtimes.base import Launch
from cachelab.lab.state import LabState

# Sentinel keeps its state in its configuration file, so a restart must not replace that.
_SCRIPT = """\
[ -f {kept} ] || cp sentinel.conf {kept}
exec redis-server "$PWD/{kept}" --sentinel
"""


def launch(state: LabState, node: str) -> Launch:
    """It is told its peers and the replicas, which would take it ten seconds to discover."""
    region, name = state.plan.nodes[node].region, redis.SENTINEL_SERVICE
    primary, *replicas = (it.name for it in state.plan.having("cache", region=region))
    peers = [it.name for it in state.plan.having("sentinel", region=region) if it.name != node]
    listen, announced = state.listen_address(node), state.lab_address(f"{node}.client")
    timeout_ms = state.topology.cache.node_timeout // timedelta(milliseconds=1)

    def address(of: str) -> str:
        return "{} {}".format(*state.lab_address(f"{of}.client"))

    lines = [
        f"bind {listen.host}",
        f"port {listen.port}",
        f"requirepass {state.password}",
        f"sentinel myid {_run_id(node)}",
        f"sentinel announce-ip {announced.host}",
        f"sentinel announce-port {announced.port}",
        f"sentinel monitor {name} {address(primary)} {(len(peers) + 1) // 2 + 1}",
        f"sentinel auth-pass {name} {state.password}",
        f"sentinel down-after-milliseconds {name} {timeout_ms}",
        f"sentinel failover-timeout {name} {3 * timeout_ms}",
        *(f"sentinel known-replica {name} {address(replica)}" for replica in replicas),
        *(f"sentinel known-sentinel {name} {address(peer)} {_run_id(peer)}" for peer in peers),
    ]
    script = _SCRIPT.format(kept=f"sentinel-{state.generations.get(node, 0)}.conf")
    return Launch.of_server(state, node, script, {"sentinel.conf": "\n".join(lines)})


def sees_all_up(state: LabState, node: str) -> bool:
    """Until it does, it turns clients away, or has no replica to promote."""
    primary = redis.ask(state, node, "SENTINEL", "MASTER", redis.SENTINEL_SERVICE)
    replicas = redis.ask(state, node, "SENTINEL", "REPLICAS", redis.SENTINEL_SERVICE) or []
    if not primary:
        return False
    flags = {fields[fields.index("flags") + 1] for fields in (primary, *replicas)}
    return flags == {"master", "slave"}


def _run_id(node: str) -> str:
    return hashlib.sha256(node.encode()).hexdigest()[:40]
