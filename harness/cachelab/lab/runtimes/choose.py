"""Which runtime a lab uses."""

from collections.abc import Callable

from cachelab.errors import InputError, LabError
from cachelab.lab.runtimes.base import Runtime
from cachelab.lab.store import Store
from cachelab.spec.service import Service

_NEEDS = {"docker": "an `image` or a `dockerfile`", "process": "a `command`"}


def choose_runtime(named: str | None, service: Service, tell: Callable[[str], None]) -> str:
    """The one that was named, or else Docker if it can be used."""
    if named is not None:
        if named not in service.runtimes:
            raise InputError(f"On the {named} runtime, the service needs {_NEEDS[named]}")
        return str(named)
    if len(service.runtimes) == 1:
        return service.runtimes[0]
    if problem := docker_problem(tell):
        tell(f"{problem}. Using the process runtime.")
        return "process"
    return "docker"


def docker_problem(tell: Callable[[str], None]) -> str | None:
    """Why the Docker runtime cannot be used, or None if it can. May pull the base image."""
    from cachelab.lab.runtimes import docker_engine, docker_image  # slow to import

    try:
        with docker_engine.engine_errors():
            client = docker_engine.connect()
            if not docker_image.has_image(client, docker_image.lab_image_tag()):
                docker_image.pull_if_missing(client, docker_image.BASE_IMAGE, tell)
    except docker_engine.EngineSilentError:
        return "No Docker engine answers"
    except LabError as error:
        return str(error)
    return None


def open_runtime(store: Store, progress: Callable[[str], None]) -> Runtime:
    """The runtime of a lab that has been recorded."""
    if store.read().runtime == "docker":
        from cachelab.lab.runtimes.docker import DockerRuntime

        return DockerRuntime(store, progress)
    from cachelab.lab.runtimes.process import ProcessRuntime

    return ProcessRuntime(store)
