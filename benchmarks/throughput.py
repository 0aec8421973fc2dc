"""Checked requests a second through the whole default lab, beside Locust and FastAPI in it.

cachelab's figure is the highest rate at which `cachelab load` has under 1% errors, sends 99% of its
requests within 50 ms of their time, and has 97% answered before the load ends. That load is
recorded, probed, swept and judged. The peers use the same servers and links, run flat out, and
check nothing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from benchmarks import peer_load, peer_service
from benchmarks.holding import Pace, highest_held, pace_of
from benchmarks.measuring import cachelab, print_ratio, standing_lab, workspace
from cachelab.history.folder import RunFolder
from cachelab.lab import database, health
from cachelab.lab.lab import Lab
from cachelab.lab.nodes import postgres
from cachelab.lab.ports import free_ports
from cachelab.lab.state import LOOPBACK
from cachelab.lab.store import DEFAULT_LAB, Store
from cachelab.lab.waiting import in_parallel, wait_for

TARGET_RATIO = 3


def seed(lab: Lab) -> None:
    state = lab.state
    with postgres.connect(state, state.primaries[0], postgres.SERVICE_DATABASE) as cursor:
        cursor.execute("insert into links select unnest(%s), %s", [peer_load.KEYS, peer_load.VALUE])
        cursor.execute("insert into cachelab.commits default values")  # for the wait below
    health.wait_for_replicas(lab)
    database.wait_for_invalidators(state, state.shard(None))


def warm(port: int) -> bool:
    """Read every key. False if the app is not listening yet."""
    with closing(HTTPConnection(LOOPBACK, port, timeout=10)) as connection:
        try:
            connection.connect()
        except ConnectionRefusedError:
            return False
        for key in peer_load.KEYS:
            connection.request("GET", f"/links/{key}")
            connection.getresponse().read()
    return True


@contextmanager
def peer_apps(lab: Lab) -> Iterator[list[int]]:
    """The ports of a warm FastAPI app beside each of the lab's own, which stay idle."""
    state = lab.state
    apps = state.plan.having("app")
    ports = list(free_ports(len(apps), set(state.ports.values())))
    seed(lab)
    with ExitStack() as stack:
        for app, port in zip(apps, ports, strict=True):
            env = {**os.environ, **lab.launch(state, app.name).env}
            process = stack.enter_context(subprocess.Popen(peer_service.command(port), env=env))
            stack.callback(process.kill)
        in_parallel(lambda port: wait_for(partial(warm, port), "a peer app", 60), ports)
        yield ports


def offer(seconds: float, rate: int) -> Pace:
    with tempfile.TemporaryDirectory() as out:
        done = cachelab("load", "--rate", rate, "--duration", f"{seconds}s", "--out", out)
        manifest = RunFolder(Path(out)).read_manifest()
        pace = pace_of(Path(out), manifest.load_start_ns, manifest.load_end_ns)
    if pace.holds(rate) and done.exit_code:
        sys.exit(f"{rate:,}/s was held, but the run did not pass:\n{done.output}")
    return pace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of each load")
    parser.add_argument("--runs", type=int, default=5, help="of cachelab's, to find its rate")
    options = parser.parse_args()
    with workspace(), standing_lab():
        with peer_apps(Lab(Store(DEFAULT_LAB))) as ports:
            theirs = peer_load.flat_out(ports, options.seconds).per_s
        print(f"FastHttpUser and FastAPI, flat out: {theirs:,.0f}/s", flush=True)
        ours = highest_held(
            partial(offer, options.seconds), TARGET_RATIO * theirs + 1, options.runs
        )
    figures = f"whole lab: {ours:,} checked requests/s, the peers {theirs:,.0f}/s"
    print_ratio(figures, ours / theirs, TARGET_RATIO)


if __name__ == "__main__":
    main()
