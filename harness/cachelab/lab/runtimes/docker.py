"""Nodes as containers."""

import hashlib
import ipaddress
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import docker
from docker.errors import APIError, NotFound
from docker.types import IPAMConfig, IPAMPool

from cachelab.errors import LabError
from cachelab.lab.nodes.service import SERVICE_IMAGE
from cachelab.lab.plan import MIGRATION, SERVER_ROLES
from cachelab.lab.runtimes import docker_image
from cachelab.lab.runtimes.base import Launch, Liveness
from cachelab.lab.runtimes.docker_engine import connect, engine_errors
from cachelab.lab.runtimes.docker_image import Progress
from cachelab.lab.runtimes.service_image import build_service_image
from cachelab.lab.state import LOOPBACK
from cachelab.lab.store import Store
from cachelab.lab.waiting import in_parallel, poll, wait_for
from cachelab.spec.service import LAB_IMAGE

LAB_LABEL = "cachelab.lab"
_NODE_LABEL = "cachelab.node"
_LAUNCH_LABEL = "cachelab.launch"
_NOBODY = 65534
_FILES_FOLDER = "cachelab"
_PARALLEL_CALLS = 8
_SUBNET_ATTEMPTS = 10


class DockerRuntime:
    """A container per node, on a network of the lab's own, with fixed addresses."""

    python = "python"

    def __init__(self, store: Store, progress: Progress) -> None:
        self._store = store
        self._progress = progress
        state = store.read()
        self._prefix = f"cachelab-{state.name}-{state.id}"
        self._labels = {LAB_LABEL: state.id}
        self._filters: dict[str, Any] = {"label": f"{LAB_LABEL}={state.id}"}

    @cached_property
    def _client(self) -> docker.DockerClient:
        return connect()

    @engine_errors()
    def prepare(self) -> None:
        topology = self._store.read().topology
        named: dict[str, str | None] = dict.fromkeys(SERVER_ROLES, LAB_IMAGE)
        named |= {str(role): image for role, image in topology.images.items()}
        named |= {role: w.image for role, w in topology.service.workers.items() if w.image}
        named[SERVICE_IMAGE] = topology.service.image
        resolved = {image: self._image(image) for image in set(named.values())}
        with self._store.change() as state:
            state.images = {role: resolved[image] for role, image in named.items()}
        # In a thread, or after Ctrl-C the engine could make it once the clean-up has looked.
        [subnet] = in_parallel(DockerRuntime._create_network, [self])
        addresses = subnet.hosts()
        next(addresses)  # the gateway
        with self._store.change() as state:
            state.hosts = {node: str(next(addresses)) for node in (*state.plan.nodes, MIGRATION)}

    @engine_errors()
    def start(self, launches: Sequence[Launch]) -> None:
        existing = self._containers()
        in_parallel(lambda it: self._start(it, existing.get(it.name)), launches, _PARALLEL_CALLS)

    @engine_errors()
    def run(self, launch: Launch, timeout_s: float) -> int | None:
        self.start([launch])
        if not poll(lambda: launch.name not in self.alive(), timeout_s):
            self.kill([launch.name])
            return None
        return int(self._client.api.wait(self._name(launch.name))["StatusCode"])

    @engine_errors()
    def kill(self, nodes: Collection[str]) -> None:
        def kill(node: str) -> None:
            with suppress(APIError):  # it has already stopped, as the wait below confirms
                self._client.api.kill(self._name(node))

        in_parallel(kill, nodes, _PARALLEL_CALLS)
        wait_for(lambda: self.alive().keys().isdisjoint(nodes), "containers to stop", 30)

    @engine_errors()
    def pause(self, nodes: Collection[str]) -> None:
        in_parallel(self._client.api.pause, map(self._name, nodes))

    @engine_errors()
    def resume(self, nodes: Collection[str]) -> None:
        in_parallel(self._client.api.unpause, map(self._name, nodes))

    @engine_errors()
    def alive(self) -> dict[str, Liveness]:
        states = {node: container["State"] for node, container in self._containers().items()}
        return {node: state for node, state in states.items() if state in ("running", "paused")}

    @engine_errors()
    def logs(self, node: str) -> str:
        earlier = self._store.read().directory / f"{node}.log"
        text = earlier.read_text() if earlier.exists() else ""
        with suppress(NotFound):
            text += self._client.api.logs(self._name(node)).decode(errors="replace")
        return text

    def remove(self) -> None:
        state = self._store.read()
        try:
            self._remove_labelled()
        except LabError as error:
            if not state.images:  # recorded before anything is made
                return
            raise LabError(
                f"{error}, so lab {state.name!r} is still there."
                f" Once Docker works, `cachelab down --lab {state.name}` removes it."
            ) from None

    @engine_errors()
    def _remove_labelled(self) -> None:
        in_parallel(self._remove_container, self._containers(), _PARALLEL_CALLS)
        for network in self._client.api.networks(filters=self._filters):
            self._client.api.remove_network(network["Id"])

    def _image(self, name: str | None) -> str:
        if name == LAB_IMAGE:
            return docker_image.build_lab_image(self._client, self._progress)
        if name is not None:
            return docker_image.pull_if_missing(self._client, name, self._progress)
        service = self._store.read().topology.service
        return build_service_image(self._client, service, self._progress)

    def _create_network(self) -> ipaddress.IPv4Network:
        """Fixed addresses need a subnet of our choosing, so ask the engine for a free one first."""
        api = self._client.api
        for attempts_left in reversed(range(_SUBNET_ATTEMPTS)):
            scout = api.create_network(self._prefix, labels=self._labels)["Id"]
            subnet = api.inspect_network(scout)["IPAM"]["Config"][0]["Subnet"]
            api.remove_network(scout)
            try:
                ipam = IPAMConfig(pool_configs=[IPAMPool(subnet)])
                api.create_network(self._prefix, ipam=ipam, labels=self._labels)
                break
            except APIError:  # someone else took the subnet in between
                if not attempts_left:
                    raise
        return ipaddress.IPv4Network(subnet)

    def _start(self, launch: Launch, existing: dict[str, Any] | None) -> None:
        name = self._name(launch.name)
        digest = hashlib.sha256(repr(launch._replace(files={})).encode()).hexdigest()
        if existing and existing["Labels"][_LAUNCH_LABEL] != digest:
            log = self._store.read().directory / f"{launch.name}.log"
            text = self.logs(launch.name)
            log.touch(mode=0o600)
            log.write_text(text)
            self._remove_container(launch.name)
            existing = None
        if not existing:
            self._create(launch, digest)
        if launch.files:
            files = {f"{_FILES_FOLDER}/{f}": text.encode() for f, text in launch.files.items()}
            owner = _NOBODY if launch.unprivileged else 0
            tar = docker_image.archive({f"{_FILES_FOLDER}/": b"", **files}, owner)
            self._client.api.put_archive(name, "/", tar)
        self._client.api.start(name)

    def _create(self, launch: Launch, digest: str) -> None:
        api, state = self._client.api, self._store.read()
        network: Any = {
            self._prefix: api.create_endpoint_config(ipv4_address=state.hosts[launch.name])
        }
        published: dict[int | str, Any] = {
            inside: (LOOPBACK, outside) for inside, outside in launch.ports.items()
        }
        api.create_container(
            state.images[launch.image],
            launch.command or None,
            name=self._name(launch.name),
            entrypoint=[""] if launch.files else None,
            working_dir=f"/{_FILES_FOLDER}" if launch.files else None,
            user=f"{_NOBODY}:{_NOBODY}" if launch.unprivileged else None,
            environment=dict(launch.env),
            ports=list(launch.ports),
            labels={**self._labels, _NODE_LABEL: launch.name, _LAUNCH_LABEL: digest},
            host_config=api.create_host_config(network_mode=self._prefix, port_bindings=published),
            networking_config=api.create_networking_config(network),
            use_config_proxy=False,
        )

    def _remove_container(self, node: str) -> None:
        with suppress(NotFound):
            self._client.api.remove_container(self._name(node), v=True, force=True)

    def _containers(self) -> dict[str, dict[str, Any]]:
        found = self._client.api.containers(all=True, filters=self._filters)
        return {container["Labels"][_NODE_LABEL]: container for container in found}

    def _name(self, node: str) -> str:
        return f"{self._prefix}-{node}"
