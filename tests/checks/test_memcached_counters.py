"""What is observed of a real memcached agrees with what was done to it."""

import time

import pytest

from cachelab.checks.cache import cache_tier, find_slabs
from cachelab.checks.evidence import Evidence
from cachelab.history.folder import RunFolder
from cachelab.history.schema import CACHE_SAMPLES
from cachelab.lab.nodes import memcached
from cachelab.traffic.observers.reads import ReadFilter
from cachelab.traffic.observers.watch import Observers
from tests.checks.runs import save_run
from tests.labs import IDLE, eventually, inject, running_lab

NODE = "virginia-cache-1"


@pytest.mark.servers
def test_lookups_and_slabs_are_counted_across_a_restart(tmp_path):
    def await_sample():
        now_ns = time.monotonic_ns()
        samples = RunFolder(tmp_path).scan
        eventually(lambda: (samples(CACHE_SAMPLES).collect()["time_ns"] > now_ns).sum() > 1)

    def fill(entries):
        with memcached.connect(lab.state, NODE) as client:
            client.set_many({f"key{number}": b"x" * 20_000 for number in range(entries)})
            client.get_many([f"key{number}" for number in range(300)])
            stats = client.stats()
        await_sample()
        return stats[b"evictions"], stats[b"curr_items"]

    with (
        running_lab("process", IDLE, "cache={layout: memcached, memory: 4MiB}") as lab,
        Observers(lab, tmp_path, ReadFilter(["none"])),
    ):
        await_sample()
        start_ns = time.monotonic_ns()
        evictions, _ = fill(600)
        inject(lab, "restart", node=NODE, data="empty")
        _, entries = fill(10)
        end_ns = time.monotonic_ns()

    evidence = Evidence.of_run(save_run(tmp_path, [], load_start_ns=start_ns, load_end_ns=end_ns))
    [server] = cache_tier(evidence).servers
    assert server.reads.between(start_ns, end_ns).upper == pytest.approx(600)
    [slab] = find_slabs(evidence)
    assert (slab.node, slab.pages, slab.used_chunks, entries) == (NODE, 1, 10, 10)
    assert 20_000 < slab.chunk_bytes < 26_000
    assert slab.evictions == evictions > 300
    assert evidence.table(CACHE_SAMPLES)["incarnation"].n_unique() == 2
