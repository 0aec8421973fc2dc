"""Runs twemproxy in front of a region's servers: `python -m cachelab.reference.proxy`."""

import json
import os
import shutil
import socket
import sys
import tempfile
from datetime import timedelta
from typing import IO, Any

from cachelab.reference.environment import Environment, read_environment

_RETRY_MS = 500


def pool_settings(env: Environment) -> dict[str, Any]:
    cache, is_redis = env.settings.cache, env.cache_layout != "memcached"
    return {
        "listen": f"{env.host}:{env.port}",
        "redis": is_redis,
        **({"redis_auth": env.cache_password} if is_redis and env.cache_password else {}),
        "distribution": "ketama",
        "hash": "murmur",
        "hash_tag": "{}",
        # Replies come in order, so it must give up on a server before the app gives up on it.
        "timeout": max(cache.timeout / 2 // timedelta(milliseconds=1), 1),
        "auto_eject_hosts": cache.on_failure == "rehash",
        "server_failure_limit": 1,
        "server_retry_timeout": _RETRY_MS,
        "servers": [f"{address}:1 server-{n}" for n, address in enumerate(env.cache_nodes)],
    }


def as_yaml(settings: dict[str, Any]) -> str:
    """In block style, since twemproxy refuses the flow style that JSON is."""
    lines = ["cache:"]
    for name, value in settings.items():
        if isinstance(value, list):
            lines += [f"  {name}:", *(f"    - {json.dumps(item)}" for item in value)]
        else:
            lines.append(f"  {name}: {json.dumps(value)}")
    return "\n".join(lines)


def _inherited_path(file: IO[str]) -> str:
    os.set_inheritable(file.fileno(), True)
    return f"/dev/fd/{file.fileno()}"


def main() -> None:
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])  # where Debian puts it
    program = shutil.which("nutcracker", path=path)
    if program is None:
        sys.exit("twemproxy is not installed: its package is named nutcracker or twemproxy")
    # Its statistics cannot be turned off, and would listen on every interface.
    with socket.create_server(("127.0.0.1", 0)) as free:
        statistics = ["-a", "127.0.0.1", "-s", str(free.getsockname()[1])]
    # Files with no names: the password dies with us, and twemproxy unlinks its pid file at exit.
    with tempfile.TemporaryFile("w+") as settings, tempfile.TemporaryFile("w+") as pid:
        settings.write(as_yaml(pool_settings(read_environment())))
        settings.seek(0)
        files = ["-c", _inherited_path(settings), "-o", "", "-p", _inherited_path(pid)]
        os.execv(program, [program, *files, *statistics])


if __name__ == "__main__":
    main()
