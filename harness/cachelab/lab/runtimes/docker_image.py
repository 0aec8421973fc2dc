"""The image that cachelab builds for its nodes, and the images that a topology names."""

import hashlib
import io
import re
import tarfile
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, ImageNotFound

from cachelab.errors import LabError
from cachelab.lab.runtimes.programs import TOXIPROXY_MODULE

BASE_IMAGE = "debian:trixie-slim"
BUILD_NETWORK = "host"
"""Also works on engines that have no default bridge."""
QUOTED_LINES = 30
"""How much of a failed build's output is shown."""
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # the engine paints a step's stderr red
_PACKAGE = Path(__file__).resolve().parents[2]

Progress = Callable[[str], None]


def archive(files: Mapping[str, bytes], owner: int = 0) -> bytes:
    """A tar file. A name that ends in a slash is a folder."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.uid, entry.gid = len(content), owner, owner
            if name.endswith("/"):
                entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _context() -> dict[str, bytes]:
    reference = _PACKAGE / "reference"
    sources = [_PACKAGE / "__init__.py", *sorted(reference.rglob("*.py"))]
    return {
        "Dockerfile": (Path(__file__).parent / "image" / "Dockerfile").read_bytes(),
        "requirements.txt": (reference / "requirements.txt").read_bytes(),
        **{file.relative_to(_PACKAGE.parent).as_posix(): file.read_bytes() for file in sources},
    }


def lab_image_tag() -> str:
    """Named after all that goes into it, so it is rebuilt only when that changes."""
    digest = hashlib.sha256(archive(_context()) + f"{BASE_IMAGE} {TOXIPROXY_MODULE}".encode())
    return f"cachelab-lab:{digest.hexdigest()[:12]}"


def has_image(client: docker.DockerClient, name: str) -> bool:
    """Whether the engine has it."""
    try:
        client.images.get(name)
    except ImageNotFound:
        return False
    return True


def pull_if_missing(client: docker.DockerClient, name: str, progress: Progress) -> str:
    """Make sure that the engine has an image, and return its name."""
    if not has_image(client, name):
        progress(f"Pulling {name}")
        try:
            client.images.pull(name)
        except APIError as error:
            raise LabError(f"Cannot pull {name}: {error.explanation}") from None
    return name


def build_lab_image(client: docker.DockerClient, progress: Progress) -> str:
    """Build the lab's image unless the engine has it, and return its name."""
    tag = lab_image_tag()
    if not has_image(client, tag):
        pull_if_missing(client, BASE_IMAGE, progress)
        output = client.api.build(
            fileobj=io.BytesIO(archive(_context())),
            custom_context=True,
            tag=tag,
            buildargs={"BASE": BASE_IMAGE, "TOXIPROXY_MODULE": TOXIPROXY_MODULE},
            network_mode=BUILD_NETWORK,
            forcerm=True,
            decode=True,
        )
        follow_build(output, "the lab's image (once, in a few minutes)", progress)
    return tag


def follow_build(output: Iterable[dict[str, Any]], what: str, progress: Progress) -> None:
    """Report each step of a build, and the end of its output if it fails."""
    recent: deque[str] = deque(maxlen=QUOTED_LINES)
    try:
        for message in output:
            if "error" in message:
                raise LabError(f"Could not build {what}:\n{''.join(recent)}{message['error']}")
            text = message.get("stream", "")
            recent.extend(_COLOUR.sub("", text).splitlines(keepends=True))
            if step := re.match(r"Step (\d+)/(\d+)", text):
                progress(f"Building {what}: step {step[1]} of {step[2]}")
    except APIError as error:  # refused before the first step, as for a syntax error
        raise LabError(f"Could not build {what}: {error.explanation}") from None
