"""Finding the servers that the process runtime runs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from platformdirs import user_data_path

TOXIPROXY_VERSION = "2.11.0"
TOXIPROXY_MODULE = f"github.com/Shopify/toxiproxy/v2/cmd/server@v{TOXIPROXY_VERSION}"
OLDEST = {"postgres": 15, "redis-server": 7, "memcached": 1, "toxiproxy-server": 2}
"""Each server, and the oldest major version that works."""

# Packages that keep Postgres's server programs off the PATH: Debian, PGDG's RPMs, Homebrew.
_POSTGRES_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)


def own_programs() -> Path:
    """Where `cachelab doctor --install` puts what no package manager has."""
    return user_data_path("cachelab") / "bin"


def search_path() -> str:
    """The PATH of servers. One folder gives all Postgres programs, so that they match."""
    if on_path := shutil.which("postgres"):
        postgres = [Path(on_path).resolve().parent]
    else:
        packaged = [folder for pattern in _POSTGRES_FOLDERS for folder in Path("/").glob(pattern)]
        servers = [folder for folder in packaged if (folder / "postgres").exists()]
        postgres = sorted(servers, key=lambda folder: _major(str(folder)), reverse=True)
    return os.pathsep.join([*map(str, postgres[:1]), *os.get_exec_path(), str(own_programs())])


def version_of(program: str) -> str | None:
    """A server's version, or None if it is not installed."""
    if (path := shutil.which(program, path=search_path())) is None:
        return None
    printed = subprocess.run([path, "--version"], capture_output=True, text=True, check=True)
    number = re.search(r"\d+(\.\d+)+", printed.stdout)
    return number[0] if number else "unknown"


def problem_with(program: str) -> str | None:
    """Why a server cannot be used, or None if it can."""
    try:
        version = version_of(program)
    except subprocess.CalledProcessError as error:
        return f"{program} does not run: {error.stderr.strip() or f'it exits {error.returncode}'}"
    except OSError as error:
        return f"{program} does not run: {error.strerror}: {error.filename}"
    if version is None:
        return f"{program} is not installed"
    if 0 < _major(version) < OLDEST[program]:
        return f"{program} is version {version}, and {OLDEST[program]} or later is needed"
    return None


def _major(text: str) -> int:
    number = re.search(r"\d+", text)
    return int(number[0]) if number else 0
