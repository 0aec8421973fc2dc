"""The load generator's peer: Locust's FastHttpUser, flat out, with the `redirects` workload.

It records no history and keeps no schedule. Locust patches its whole process, so it has its own.
"""

import json
import random
import subprocess
import sys
import time
from itertools import cycle
from typing import NamedTuple

KEYS = [f"peer-{number}" for number in range(2000)]
VALUE = "x" * 100
USERS = 32
WARM_UP_S = 1


class PeerRate(NamedTuple):
    """Of successful requests."""

    per_s: float
    per_cpu_s: float


def flat_out(ports: list[int], seconds: float) -> PeerRate:
    """Spread the users evenly over servers on this machine."""
    command = [sys.executable, "-P", __file__, str(seconds), *map(str, ports)]
    return PeerRate(*json.loads(subprocess.check_output(command)))


def drive(ports: list[str], seconds: float) -> PeerRate:
    from locust import FastHttpUser, task
    from locust.env import Environment

    zipf = [1 / rank for rank in range(1, len(KEYS) + 1)]
    paths = cycle(random.choices([f"/links/{key}" for key in KEYS], zipf, k=100_000))

    @task
    def ask(user: FastHttpUser) -> None:
        if random.random() < 0.99:
            user.client.get(next(paths), name="read")
        else:
            user.client.put(next(paths), data=VALUE, name="write")

    users = [
        type(f"Peer{port}", (FastHttpUser,), {"host": f"http://127.0.0.1:{port}", "ask": ask})
        for port in ports
    ]
    runner = Environment(user_classes=users).create_local_runner()
    runner.start(USERS, spawn_rate=USERS)
    time.sleep(WARM_UP_S)
    runner.stats.reset_all()
    cpu_s, wall_s = time.process_time(), time.monotonic()
    time.sleep(seconds)
    cpu_s, wall_s = time.process_time() - cpu_s, time.monotonic() - wall_s
    total = runner.stats.total
    if total.fail_ratio >= 0.01 or not total.num_requests:
        sys.exit(f"{total.num_failures:,} of the peer's {total.num_requests:,} requests failed")
    answered = total.num_requests - total.num_failures
    return PeerRate(answered / wall_s, answered / cpu_s)


if __name__ == "__main__":
    print(json.dumps(drive(sys.argv[2:], float(sys.argv[1]))))
