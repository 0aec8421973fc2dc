"""The image of a service that has a Dockerfile."""

import hashlib
import os
import re
import shutil
import subprocess
from collections import deque
from pathlib import Path

import docker

from cachelab.errors import InputError, LabError
from cachelab.lab.runtimes.docker_image import BUILD_NETWORK, QUOTED_LINES, Progress, follow_build
from cachelab.spec.service import Service

_WHAT = "the service's image"
_BUILDKIT_STEP = re.compile(r"#\d+ \[(?:\S+ +)? *(\d+)/(\d+)\]")


def build_service_image(client: docker.DockerClient, service: Service, progress: Progress) -> str:
    """Build it, reusing the layers whose source is unchanged, and return its id.

    Unlike the tag, the id keeps its meaning when another lab builds a later edit.
    """
    assert service.dockerfile
    dockerfile = service.directory / service.dockerfile
    if not dockerfile.is_file():
        raise InputError(f"`service.dockerfile`: there is no file {dockerfile}")
    source = hashlib.sha256(bytes(service.directory) + b"\0" + bytes(dockerfile))
    tag = f"cachelab-service:{source.hexdigest()[:12]}"
    progress(f"Building {_WHAT}")
    if has_buildkit():
        _build_with_buildkit(service.directory, dockerfile, tag, progress)
    else:
        output = client.api.build(
            str(service.directory),
            tag,
            dockerfile=str(dockerfile),
            network_mode=BUILD_NETWORK,
            forcerm=True,
            decode=True,
        )
        follow_build(output, _WHAT, progress)
    return str(client.images.get(tag).id)


def has_buildkit() -> bool:
    """Whether there is a `docker` command with its buildx plugin."""
    if not shutil.which("docker"):
        return False
    return not subprocess.run(["docker", "buildx", "version"], capture_output=True).returncode


def _build_with_buildkit(context: Path, dockerfile: Path, tag: str, progress: Progress) -> None:
    # `docker build` uses the engine's own builder, which sees its images. `docker buildx build`
    # would use whichever builder was last selected.
    options = [f"--file={dockerfile}", f"--tag={tag}", f"--network={BUILD_NETWORK}"]
    recent: deque[str] = deque(maxlen=QUOTED_LINES)
    with subprocess.Popen(
        ["docker", "build", "--load", "--progress=plain", *options, context],
        env=os.environ | {"DOCKER_BUILDKIT": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as build:
        assert build.stdout
        for line in build.stdout:
            recent.append(line)
            if step := _BUILDKIT_STEP.match(line):
                progress(f"Building {_WHAT}: step {step[1]} of {step[2]}")
    if build.returncode:
        raise LabError(f"Could not build {_WHAT}:\n{''.join(recent).rstrip()}")
