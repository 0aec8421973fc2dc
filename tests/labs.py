"""Starting labs and running the command, for tests."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import requests

from cachelab.faults import catalogue
from cachelab.faults.healing import heal
from cachelab.faults.strike import Strike
from cachelab.lab import health, lifecycle
from cachelab.lab.runtimes.docker import LAB_LABEL
from cachelab.lab.waiting import wait_for
from cachelab.spec.faults import CATALOGUE
from cachelab.spec.loading import load_topology, parse_settings
from cachelab.spec.shipped import find

COMMAND = [sys.executable, "-m", "cachelab"]
IDLE = Path(__file__).parent / "data" / "idle.yaml"


def cachelab(*arguments, exits=0, **options):
    """Run the command, and check its exit code."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == exits, result.stdout + result.stderr
    return result


def topology(name="two-region", *settings):
    return load_topology(find("topologies", str(name)), parse_settings(settings))


@contextmanager
def running_lab(runtime, name="two-region", *settings):
    lab = lifecycle.up(None, topology(name, *settings), runtime, lambda _: None)
    try:
        yield lab
    finally:
        lifecycle.down(lab)


def inject(lab, do, **options):
    """Inject a fault that must bite. Returns its id."""
    fault = CATALOGUE[do].model_validate(options)
    catalogue.check(lab.state.topology, fault)
    strike = Strike(lab, do)
    catalogue.inject(strike, fault)
    assert lab.state.faults[strike.id].confirmed_ns, f"{do} did not bite"
    return strike.id


@contextmanager
def fault(lab, do, **options):
    """Yields the fault's record. After the last heal the lab must be whole."""
    fault_id = inject(lab, do, **options)
    yield lab.state.faults[fault_id]
    heal(lab, [fault_id])
    health.wait_until_whole(lab)
    record = lab.state.faults[fault_id]
    assert record.start_ns <= record.confirmed_ns <= record.end_ns


def eventually(condition, what="the condition"):
    return wait_for(condition, what, 30)


class Shortener:
    """The reference service in one region, as a client sees it."""

    def __init__(self, lab, region):
        self._url = f"http://{lab.state.host_address(f'{region}-app-1')}/links"
        self._session = requests.Session()
        self._session.trust_env = False

    def put(self, key, value):
        eventually(lambda: self._send("PUT", key, value).status_code == 204, "the write")

    def get(self, key):
        reply = self._send("GET", key)
        return {200: reply.text, 404: None}.get(reply.status_code, reply.status_code)

    def tier(self, key):
        return self._send("GET", key).headers.get("x-cache")

    def cache(self, key, value):
        """Wait until the cache serves this value."""
        eventually(lambda: self.get(key) == value and self.tier(key) == "cache", f"{key} = {value}")

    def _send(self, method, key, body=None):
        headers = {"connection": "close"}
        return self._session.request(
            method, f"{self._url}/{key}", data=body, headers=headers, timeout=30
        )


def leftovers(state, docker_client=None):
    """Whatever still exists of a lab."""
    found = [state.directory] if state.directory.exists() else []
    for process in psutil.process_iter(["cwd", "environ", "status", "name"]):
        marker = (process.info["environ"] or {}).get("CACHELAB_NODE", "")
        is_ours = state.id in marker or state.id in (process.info["cwd"] or "")
        if is_ours and process.info["status"] != psutil.STATUS_ZOMBIE:
            found.append(process.info["name"])
    if docker_client:
        filters = {"label": f"{LAB_LABEL}={state.id}"}
        found += docker_client.api.containers(all=True, filters=filters)
        found += docker_client.api.networks(filters=filters)
    return found
