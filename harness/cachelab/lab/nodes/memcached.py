"""memcached: how to start it, and how to ask it things."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from pymemcache import Client, MemcacheError

from cachelab.lab.runtimes.base import Launch
from cachelab.lab.state import LabState


def launch(state: LabState, node: str) -> Launch:
    """How to start it. It has no password, since most clients cannot send one."""
    host, port = state.listen_address(node)
    megabytes = state.topology.cache.memory // 2**20
    script = f"exec memcached -l {host} -p {port} -U 0 -m {megabytes} -c 8192 -t 1"
    script += " -M" if state.topology.cache.eviction == "none" else ""
    return Launch.of_server(state, node, script)._replace(unprivileged=True)


@contextmanager
def connect(state: LabState, endpoint: str, timeout_s: float = 5) -> Iterator[Client]:
    """A client that waits for every reply."""
    address = tuple(state.host_address(endpoint))
    client = Client(address, connect_timeout=timeout_s, timeout=timeout_s, default_noreply=False)
    with closing(client):
        yield client


def stats(state: LabState, node: str) -> dict[str, int]:
    """Its counters: empty if the server does not answer."""
    if node in state.responsive:
        with suppress(OSError, MemcacheError), connect(state, node) as client:
            return {name.decode(): it for name, it in client.stats().items() if isinstance(it, int)}
    return {}


def version(state: LabState, node: str) -> str | None:
    """None if the server does not answer."""
    if node in state.responsive:
        with suppress(OSError, MemcacheError), connect(state, node) as client:
            return str(client.version().decode())
    return None


def entries(state: LabState, node: str) -> int:
    """How many it holds. Flushed ones count until they are reclaimed."""
    return stats(state, node).get("curr_items", 0)


def activity(state: LabState, node: str) -> int:
    """Higher for a busier server."""
    return stats(state, node).get("cmd_get", 0)


def flush(state: LabState, node: str) -> int:
    """Drop every entry. Returns how many there were."""
    had = entries(state, node)
    with connect(state, node) as client:
        return had if client.flush_all() else 0


def expire(state: LabState, node: str, key: str) -> bool:
    """Whether the server had the entry."""
    with connect(state, node) as client:
        return bool(client.touch(key.encode(), expire=-1))


@contextmanager
def echoing(state: LabState, endpoint: str) -> Iterator[Callable[[bytes], object]]:
    """Sends bytes there and back."""
    with connect(state, endpoint, timeout_s=30) as client:
        yield (
            lambda payload: client.set("cachelab-echo", payload, 1) and client.get("cachelab-echo")
        )
