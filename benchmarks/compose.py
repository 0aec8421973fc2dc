"""A Compose project with the same nodes as a Docker lab: its image, settings and links.

Each node has an address and a health check, and waits only for what it needs. Compose is spared
some of the lab's work: the WAN latency, the audit of commits, and the copy of the database that
resets start from.
"""

import json
import shlex
import shutil
import subprocess
from ipaddress import IPv4Network
from itertools import islice
from pathlib import Path
from typing import Any

from cachelab.lab.lab import Lab
from cachelab.lab.links import desired_proxies
from cachelab.lab.nodes import postgres, service
from cachelab.lab.plan import CACHE_ROLES, MIGRATION, TOXIPROXY, Node
from cachelab.lab.runtimes.base import START_SCRIPT, Launch
from cachelab.lab.runtimes.docker import LAB_LABEL
from cachelab.lab.runtimes.docker_engine import connect
from cachelab.lab.state import LOOPBACK, LabState

Service = dict[str, Any]


def find_compose() -> list[str] | None:
    """The command of Compose 2 or later, which has `up --wait`."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            usage = subprocess.run([*command, "up", "--help"], capture_output=True, check=False)
            if b"--wait" in usage.stdout:
                return command
    return None


def write_project(lab: Lab, folder: Path, interval_s: float) -> Path:
    """Copy a lab that is up. The copy has its ports and subnet, so take the lab down first."""
    [network] = connect().api.networks(filters={"label": f"{LAB_LABEL}={lab.state.id}"})
    subnet = network["IPAM"]["Config"][0]["Subnet"]
    addresses = map(str, islice(IPv4Network(subnet).hosts(), 1, None))  # past the gateway
    hosts = dict(zip((*lab.state.plan.nodes, MIGRATION), addresses, strict=False))
    state = lab.state.model_copy(update={"hosts": hosts})
    services = {}
    for node in (node for node in state.plan.nodes.values() if not node.spare):
        launch = lab.launch(state, node.name)
        if node.role == TOXIPROXY:
            launch = _with_proxies(state, launch)
        if not node.is_service:
            links = state.plan.probed_links if node.role == TOXIPROXY else []
            ports = [state.ports[endpoint] for endpoint in (node.name, *links)]
            launch = launch._replace(ports={port: port for port in ports})
        services[node.name] = _service(state, launch, folder) | {
            "depends_on": _needs(state, node),
            "healthcheck": {
                "test": ["CMD", "bash", "-c", _health_check(state, node)],
                "interval": f"{interval_s}s",
                "retries": round(120 / interval_s),
            },
        }
    services[MIGRATION] = _migration(state, lab.runtime.python, folder)
    services |= {f"{region}-cluster": _cluster(state, region) for region in state.plan.regions}
    project = {
        "name": f"cachelab-bench-{state.id}",
        "services": services,
        "networks": {"default": {"ipam": {"config": [{"subnet": subnet}]}}},
    }
    file = folder / "compose.yaml"
    file.write_text(json.dumps(project, indent=1).replace("$", "$$"))
    return file


def _service(state: LabState, launch: Launch, folder: Path) -> Service:
    described: Service = {
        "image": state.images[launch.image],
        "command": launch.command,
        "environment": dict(launch.env),
        "ports": [f"{LOOPBACK}:{outside}:{inside}" for inside, outside in launch.ports.items()],
        "networks": {"default": {"ipv4_address": state.hosts[launch.name]}},
    }
    if launch.files:
        (files := folder / launch.name).mkdir(parents=True)
        for name, text in launch.files.items():
            (files / name).write_text(text)
        described["volumes"] = [f"{files / name}:/tmp/{name}:ro" for name in launch.files]
        described["working_dir"] = "/tmp"
    return described | ({"user": "nobody"} if launch.unprivileged else {})


def _with_proxies(state: LabState, launch: Launch) -> Launch:
    proxies = [
        {"name": name, "listen": it.listen, "upstream": it.upstream, "enabled": it.enabled}
        for name, it in desired_proxies(state).items()
    ]
    script = f"{launch.files[START_SCRIPT].rstrip()} -config proxies.json"
    return launch._replace(files={START_SCRIPT: script, "proxies.json": json.dumps(proxies)})


def _health_check(state: LabState, node: Node) -> str:
    port = state.ports[node.name]
    if node.role == "db":
        return f"pg_isready -q -h {LOOPBACK} -p {port} -U {postgres.HARNESS_USER} -d postgres"
    if node.role in CACHE_ROLES:
        return f"redis-cli -e -p {port} -a {state.password} ping"
    app = state.topology.service
    path = "/version" if node.role == TOXIPROXY else app.workers.get(node.role, app).ready
    # The image has no curl, and starting Python for each check would slow Compose down.
    return (
        f"exec 3<>/dev/tcp/{LOOPBACK}/{port} && printf 'GET {path} HTTP/1.0\\r\\n\\r\\n' >&3"
        " && read -r _ status _ <&3 && [ $status = 200 ]"
    )


def _needs(state: LabState, node: Node) -> dict[str, Any]:
    if node.name in state.standbys:
        return _after("healthy", TOXIPROXY, *state.primaries)
    if not node.is_service:
        return {}
    gutters = (it.name for it in state.plan.having("gutter", region=node.region))
    stores = _after("healthy", state.shard(None).readers[node.region], *gutters)
    return stores | _after("completed_successfully", MIGRATION, f"{node.region}-cluster")


def _migration(state: LabState, python: str, folder: Path) -> Service:
    user, launch = postgres.SERVICE_USER, service.launch_migration(state, 1, python)
    address = state.lab_address(state.primaries[0])
    create = [
        *("psql", postgres.url(state, address, postgres.HARNESS_USER, "postgres")),
        *("-c", f"create role {user} login superuser password '{state.password}'"),
        *("-c", f"create database {postgres.SERVICE_DATABASE} owner {user} strategy file_copy"),
    ]
    return _service(state, launch, folder) | {
        "command": ["sh", "-c", f"{shlex.join(create)} && {shlex.join(launch.command)}"],
        "depends_on": _after("healthy", TOXIPROXY, *state.primaries),
    }


def _cluster(state: LabState, region: str) -> Service:
    members = [node.name for node in state.cache_members(region)]
    return {
        "image": state.images["cache"],
        "command": [
            *("redis-cli", "-a", state.password, "--cluster", "create"),
            *(str(state.lab_address(f"{member}.client")) for member in members),
            *("--cluster-replicas", str(state.topology.cache.replicas), "--cluster-yes"),
        ],
        "depends_on": _after("healthy", TOXIPROXY, *members),
    }


def _after(condition: str, *names: str) -> dict[str, Any]:
    return {name: {"condition": f"service_{condition}"} for name in names}
