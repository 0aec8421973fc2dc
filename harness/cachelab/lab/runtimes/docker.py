"""Nodes as containers."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import docker
from docker.errors import APIError, NotFound

from cachelab.errors import LabError
from cachelab.lab.nodes.service import SERVICE_IMAGE
from cachelab.lab.plan import SERVER_ROLES
from cachelab.lab.runtimes import docker_image, docker_network
from cachelab.lab.runtimes.base import Launch, Liveness
from cachelab.lab.runtimes.docker_engine import connect, engine_errors
from cachelab.lab.runtimes.docker_image import Progress
from cachelab.lab.runtimes.docker_network import HOLDER, launch_holder, shares_address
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

Containers = dict[str, dict[str, Any]]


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
        [subnet] = in_parallel(
            lambda name: docker_network.create_network(self._client.api, name, self._labels),
            [self._prefix],
        )
        with self._store.change() as state:
            state.hosts = docker_network.assign_hosts(state.plan, subnet)

    @engine_errors()
    def start(self, launches: Sequence[Launch]) -> None:
        existing = self._containers()
        waves = [launches]
        if not _is_alive(existing.get(HOLDER)):
            self.kill(self._stranded(existing))
            waves.insert(0, [launch_holder(self._store.read())])
        for wave in waves:
            in_parallel(lambda it: self._start(it, existing.get(it.name)), wave, _PARALLEL_CALLS)

    @engine_errors()
    def run(self, launch: Launch, timeout_s: float) -> int | None:
        self.start([launch])
        if not poll(lambda: self._have_stopped([launch.name]), timeout_s):
            self.kill([launch.name])
            return None
        return int(self._client.api.wait(self._name(launch.name))["StatusCode"])

    @engine_errors()
    def kill(self, nodes: Collection[str]) -> None:
        def kill(node: str) -> None:
            with suppress(APIError):  # it has already stopped, as the wait below confirms
                self._client.api.kill(self._name(node))

        in_parallel(kill, nodes, _PARALLEL_CALLS)
        wait_for(lambda: self._have_stopped(nodes), "containers to stop", 30)

    @engine_errors()
    def pause(self, nodes: Collection[str]) -> None:
        in_parallel(self._client.api.pause, map(self._name, nodes))

    @engine_errors()
    def resume(self, nodes: Collection[str]) -> None:
        in_parallel(self._client.api.unpause, map(self._name, nodes))

    @engine_errors()
    def alive(self) -> dict[str, Liveness]:
        containers = self._containers()
        nodes = containers.keys() - {HOLDER, *self._stranded(containers)}
        return {node: containers[node]["State"] for node in nodes if _is_alive(containers[node])}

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

    def _have_stopped(self, nodes: Collection[str]) -> bool:
        return not any(map(_is_alive, map(self._containers().get, nodes)))

    def _stranded(self, containers: Containers) -> list[str]:
        """Servers that have outlived the holder. Nothing can reach them until they restart."""
        if _is_alive(containers.get(HOLDER)):
            return []
        state = self._store.read()
        return [it for it in containers if shares_address(state, it) and _is_alive(containers[it])]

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
        network, endpoints = f"container:{self._name(HOLDER)}", None
        if not shares_address(state, launch.name):
            network, address = self._prefix, state.hosts[launch.name]
            own: Any = {network: api.create_endpoint_config(ipv4_address=address)}
            endpoints = api.create_networking_config(own)
        published: dict[int | str, Any] = {
            inside: (LOOPBACK, outside) for inside, outside in launch.ports.items()
        }
        api.create_container(
            state.images[launch.image],
            launch.command or None,
            name=self._name(launch.name),
            entrypoint=[""] if launch.files or launch.name == HOLDER else None,
            stdin_open=launch.name == HOLDER,
            working_dir=f"/{_FILES_FOLDER}" if launch.files else None,
            user=f"{_NOBODY}:{_NOBODY}" if launch.unprivileged else None,
            environment=dict(launch.env),
            ports=list(launch.ports),
            labels={**self._labels, _NODE_LABEL: launch.name, _LAUNCH_LABEL: digest},
            host_config=api.create_host_config(network_mode=network, port_bindings=published),
            networking_config=endpoints,
            use_config_proxy=False,
        )

    def _remove_container(self, node: str) -> None:
        with suppress(NotFound):
            self._client.api.remove_container(self._name(node), v=True, force=True)

    def _containers(self) -> Containers:
        found = self._client.api.containers(all=True, filters=self._filters)
        return {container["Labels"][_NODE_LABEL]: container for container in found}

    def _name(self, node: str) -> str:
        return f"{self._prefix}-{node}"


def _is_alive(container: dict[str, Any] | None) -> bool:
    return container is not None and container["State"] in ("running", "paused")
