"""Nodes as local processes."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from cachelab.errors import LabError
from cachelab.lab.ports import require_vacant
from cachelab.lab.runtimes import process_tree, programs
from cachelab.lab.runtimes.base import AFTER_KILL_SCRIPT, Launch, Liveness
from cachelab.lab.state import ProcessIdentity
from cachelab.lab.store import Store
from cachelab.lab.waiting import in_parallel, wait_for

_BASIC_VARIABLES = ("HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR")
# The command waits for a line, so it never runs unless its identity has been recorded.
_GATE = ("sh", "-c", 'read -r go && exec "$@" < /dev/null', "sh")


class ProcessRuntime:
    """Each node is a session of its own, so it outlives the command that started it."""

    python = sys.executable

    def __init__(self, store: Store) -> None:
        self._store = store
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def prepare(self) -> None:
        is_redis = self._store.read().topology.cache.engine == "redis"
        needed = ["postgres", "redis-server" if is_redis else "memcached", "toxiproxy-server"]
        if problems := [it for it in in_parallel(programs.problem_with, needed) if it]:
            raise LabError(f"{'; '.join(problems)}. Run `cachelab doctor --install`.")

    def start(self, launches: Sequence[Launch]) -> None:
        for launch in launches:
            if port := self._store.read().ports.get(launch.name):
                require_vacant(port, launch.name)
        search_path = programs.search_path()
        children = {}
        try:
            with self._store.change() as state:
                for launch in launches:
                    child = children[launch.name] = self._spawn(launch, search_path)
                    state.processes[launch.name] = process_tree.identify(child.pid)
            for child in children.values():
                assert child.stdin
                child.stdin.write(b"go\n")
        finally:
            self._children |= children
            for child in children.values():
                assert child.stdin
                child.stdin.close()

    def run(self, launch: Launch, timeout_s: float) -> int | None:
        self.start([launch])
        try:
            return self._children[launch.name].wait(timeout_s)
        except subprocess.TimeoutExpired:
            return None
        finally:
            self.kill([launch.name])

    def kill(self, nodes: Collection[str]) -> None:
        were_alive = self.alive().keys() & nodes
        doomed = process_tree.freeze(self._identities(nodes))
        process_tree.send(doomed, signal.SIGKILL)
        wait_for(lambda: not any(map(process_tree.liveness, doomed)), "nodes to die", 30)
        for node in nodes:
            if child := self._children.pop(node, None):
                child.wait()
            if node in were_alive and (self._folder(node) / AFTER_KILL_SCRIPT).exists():
                self._after_kill(node)

    def pause(self, nodes: Collection[str]) -> None:
        process_tree.freeze(self._identities(nodes))

    def resume(self, nodes: Collection[str]) -> None:
        process_tree.send(process_tree.families(self._identities(nodes)), signal.SIGCONT)

    def alive(self) -> dict[str, Liveness]:
        leaders = {node: process_tree.find(it) for node, it in self._store.read().processes.items()}
        found = {node: leader and process_tree.liveness(leader) for node, leader in leaders.items()}
        return {node: liveness for node, liveness in found.items() if liveness}

    def logs(self, node: str) -> str:
        with suppress(FileNotFoundError):
            return self._log(node).read_text(errors="replace")
        return ""

    def remove(self) -> None:
        self.kill(self._store.read().processes)

    def _spawn(self, launch: Launch, search_path: str) -> "subprocess.Popen[bytes]":
        user = _unprivileged_user() if launch.unprivileged and os.geteuid() == 0 else None
        folder = self._folder(launch.name)
        folder.mkdir(mode=0o700, exist_ok=True)
        for name, text in launch.files.items():
            (folder / name).write_text(text)
        if user:
            for path in (folder, *(folder / name for name in launch.files)):
                shutil.chown(path, user.pw_uid, user.pw_gid)
        env = {name: os.environ[name] for name in _BASIC_VARIABLES if name in os.environ}
        env |= {"PATH": search_path if launch.files else os.pathsep.join(os.get_exec_path())}
        env |= {**launch.env, process_tree.MARKER_VARIABLE: self._marker(launch.name)}
        self._log(launch.name).touch(mode=0o600)
        with self._log(launch.name).open("ab") as log:
            return subprocess.Popen(
                [*_GATE, *launch.command],
                cwd=launch.directory or folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
                user=user and user.pw_uid,
                group=user and user.pw_gid,
                extra_groups=[] if user else None,
            )

    def _after_kill(self, node: str) -> None:
        folder = self._folder(node)
        # As the folder's owner, who could have changed the script.
        owner = folder.stat().st_uid if os.geteuid() == 0 else None
        script = ["sh", AFTER_KILL_SCRIPT]
        subprocess.run(script, cwd=folder, user=owner, capture_output=True, check=False)

    def _identities(self, nodes: Collection[str]) -> dict[str, ProcessIdentity]:
        known = self._store.read().processes
        return {self._marker(node): known[node] for node in nodes if node in known}

    def _marker(self, node: str) -> str:
        return f"{self._store.read().id}/{node}"

    def _folder(self, node: str) -> Path:
        return self._store.read().directory / node

    def _log(self, node: str) -> Path:
        return self._store.read().directory / f"{node}.log"


def _unprivileged_user() -> pwd.struct_passwd:
    with suppress(KeyError):
        return pwd.getpwnam("postgres")
    return pwd.getpwnam("nobody")
