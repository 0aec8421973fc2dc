"""Reaching the Docker engine, and saying why that failed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import docker
import requests
from docker.errors import APIError, DockerException
from urllib3.exceptions import HTTPError

from cachelab.errors import LabError

_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")
_WRAPPERS = (DockerException, requests.RequestException, HTTPError)


class EngineSilentError(LabError):
    """There is no engine, or it has stopped."""


@contextmanager
def engine_errors() -> Iterator[None]:
    """Turn the SDK's errors into a LabError. Those of a reply that is streamed are urllib3's."""
    try:
        yield
    except APIError as error:
        raise LabError(f"Docker refused: {error.explanation}") from None
    except _WRAPPERS as error:
        first: BaseException = error
        while isinstance(first, _WRAPPERS) and first.__context__:
            first = first.__context__
        if isinstance(first, PermissionError):
            raise LabError("This user may not use Docker's socket: join its group") from None
        cause = getattr(first, "strerror", None) or str(first)
        raise EngineSilentError(f"The Docker engine does not answer ({cause})") from None


class _Api(docker.APIClient):
    """Like the docker command, it never reaches this machine through HTTP_PROXY."""

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if urlsplit(str(request.url)).hostname in _LOCAL_HOSTS:
            options["proxies"] = {}
        return super().send(request, **options)


class _Client(docker.DockerClient):
    def __init__(self, **options: Any) -> None:
        self.api = _Api(**options)


@engine_errors()
def connect() -> docker.DockerClient:
    """A client of the active Docker context."""
    return _Client.from_env(max_pool_size=32)
