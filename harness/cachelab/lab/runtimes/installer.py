"""Installing the servers that the process runtime lacks."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import requests

from cachelab.errors import LabError
from cachelab.lab.runtimes import programs

_TOXIPROXY = "toxiproxy-server"
_PURPOSES = {
    "postgres": "the database under test",
    "redis-server": "the cache under test",
    "memcached": "for services that use it as their cache",
    _TOXIPROXY: "to delay and cut the links between nodes",
}
_PACKAGES = {
    "apt-get": {"postgres": "postgresql", "redis-server": "redis-server", "memcached": "memcached"},
    "brew": {
        "postgres": "postgresql@17",
        "redis-server": "redis",
        "memcached": "memcached",
        _TOXIPROXY: "toxiproxy",
    },
}
_RELEASE = f"https://github.com/Shopify/toxiproxy/releases/download/v{programs.TOXIPROXY_VERSION}"
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

Tell = Callable[[str], None]


def install_missing(tell: Tell) -> None:
    """Says what it installs, and why, before it does."""
    missing = [program for program in programs.OLDEST if programs.problem_with(program)]
    for program in missing:
        tell(f"{programs.problem_with(program)}. Installing it: {_PURPOSES[program]}.")
    manager = next((name for name in _PACKAGES if shutil.which(name)), "")
    offered = _PACKAGES.get(manager, {})
    if packages := [offered[program] for program in missing if program in offered]:
        _install_packages(manager, packages, tell)
    if _TOXIPROXY in missing and _TOXIPROXY not in offered:
        _install_toxiproxy(tell)
    if left := [problem for program in missing if (problem := programs.problem_with(program))]:
        raise LabError(f"{'; '.join(left)}. Install that by hand, or use the Docker runtime.")


def _install_packages(manager: str, packages: list[str], tell: Tell) -> None:
    if manager == "brew":
        return _run(["brew", "install", *packages], tell)
    apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", manager]
    _run([*apt, "update", "-qq"], tell)
    return _run([*apt, "install", "-qq", "--no-install-recommends", *packages], tell)


def _install_toxiproxy(tell: Tell) -> None:
    """Linux distributions do not package it."""
    folder = programs.own_programs()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        binary = Path(scratch, "server")
        if shutil.which("go"):
            _run(["go", "install", programs.TOXIPROXY_MODULE], tell, {"GOBIN": scratch})
        else:
            tell(f"Downloading it from {_RELEASE}")
            binary.write_bytes(download_toxiproxy(_RELEASE))
        binary.chmod(0o755)
        binary.replace(folder / _TOXIPROXY)


def download_toxiproxy(release_url: str) -> bytes:
    """This machine's release file, checked against the release's checksums."""
    architecture = _GO_ARCHITECTURES.get(platform.machine(), platform.machine())
    name = f"{_TOXIPROXY}-{platform.system().lower()}-{architecture}"
    try:
        binary, checksums = (_fetch(f"{release_url}/{file}") for file in (name, "checksums.txt"))
    except requests.RequestException as error:
        raise LabError(f"Cannot download {name} ({error}). With Go, it is built instead.") from None
    listed = [line.split() for line in checksums.decode().splitlines()]
    if [hashlib.sha256(binary).hexdigest(), name] not in listed:
        raise LabError(f"The download of {name} does not match its published checksum")
    return binary


def _fetch(url: str) -> bytes:
    response = requests.get(url, timeout=60)
    response.raise_for_status()
    return response.content


def _run(command: list[str], tell: Tell, env: Mapping[str, str] = {}) -> None:
    tell(f"$ {shlex.join(command)}")
    if code := subprocess.run(command, env={**os.environ, **env}, check=False).returncode:
        raise LabError(f"`{shlex.join(command)}` exited with {code}")
