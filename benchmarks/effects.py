"""What leases, the gutter, batching and the ring are worth: the table in docs/designs.md."""

import tempfile
import time
from pathlib import Path

from rich.console import Console

from cachelab.lab.nodes import redis
from cachelab.reference.cache.entry import cache_key
from cachelab.reference.cache.ring import Placement, modulo, ring
from cachelab.reference.cache.slots import key_slot
from cachelab.runner.experiment import Options, load_experiment
from cachelab.runner.run import running
from cachelab.runner.session import Session
from cachelab.spec.invariant import Metric

RING_NODES = 12
RING_KEYS = 100_000
BATCHING_LOAD = ("workload.keys=5000", "workload.mix={update: 1}")
COUNTING_S = 1.5


def with_and_without(session: Session, out: Path, scenario: str, metric: Metric) -> list[float]:
    figures = []
    for control in (False, True):
        experiment = load_experiment(scenario, Options(control=control))
        report, _ = session.run(experiment, out / f"{scenario}-{control}")
        figures.append(report.metrics[metric])
    return figures


def deletes_per_packet(session: Session, out: Path, control: bool) -> float:
    """From Redis's count of socket reads. The load only writes, so no app talks to the cache."""
    experiment = load_experiment("hot-writes", Options(control=control, sets=BATCHING_LOAD))
    lab = session.fresh_lab(experiment.topology)

    def counts() -> tuple[int, int]:
        info = redis.info(lab.state, "virginia-cache-1", "stats", "commandstats")
        # Each watermark and each sample is one packet, with one INFO in it.
        others = info["cmdstat_info"]["calls"]
        return info["cmdstat_unlink"]["calls"], info["total_reads_processed"] - others

    with running(lab, experiment, out / f"batching-{control}", Console(quiet=True)):
        deletes_before, packets_before = counts()
        time.sleep(COUNTING_S)
        deletes, packets = counts()
    return (deletes - deletes_before) / (packets - packets_before)


def share_moved(place: Placement) -> float:
    """The mean over the removal of each node in turn."""
    slots = [key_slot(cache_key(b"k0-%d" % n)) for n in range(RING_KEYS)]
    before, moved = place(range(RING_NODES)), 0
    for leaving in range(RING_NODES):
        after = place([node for node in range(RING_NODES) if node != leaving])
        moved += sum(before[slot] != after[slot] for slot in slots)
    return moved / RING_NODES / RING_KEYS


def main() -> None:
    with Session(Options(runtime="process")) as session, tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        leased, blind = with_and_without(session, out, "thundering-herd", "db_reads_peak_per_s")
        print(f"leases: peak queries {blind:.0f}/s to {leased:.0f}/s, {blind / leased:.0f}-fold")
        gutter, bare = with_and_without(session, out, "gutter", "error_rate")
        print(f"gutter: failures {bare:.2%} to {gutter:.2%}, {1 - gutter / bare:.1%} fewer")
        batched, single = (deletes_per_packet(session, out, control) for control in (False, True))
        print(f"batching: {single:.1f} to {batched:.0f} a packet, {batched / single:.0f} times")
    for name, place in (("ring", ring(160)), ("modulo", modulo)):
        print(
            f"{name}: removing 1 of {RING_NODES} nodes moves {share_moved(place):.1%} of the keys"
        )


if __name__ == "__main__":
    main()
