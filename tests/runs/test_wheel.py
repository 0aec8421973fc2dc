"""cachelab as users get it: installed on its own, far from the checkout, and not run as root.

The two runs also show that no proxy is used, and that nothing listens beyond 127.0.0.1.
"""

import os
import pwd
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from cachelab.lab.runtimes import programs
from cachelab.lab.runtimes.docker import LAB_LABEL
from cachelab.lab.state import LOOPBACK, LabState
from cachelab.lab.waiting import poll
from tests.labs import leftovers

pytestmark = pytest.mark.servers

PROJECT = Path(__file__).parents[2]
DOCKER_SOCKET = Path("/var/run/docker.sock")
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "all_proxy")


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "-q", *arguments], check=True)


def as_ordinary_user(runtime="process"):
    """Arguments for subprocess."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    groups = [DOCKER_SOCKET.stat().st_gid] if runtime == "docker" else []
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": groups}


def python_for_that_user():
    """The tests' own may be in root's home."""
    for python in (Path(sys.executable).resolve(), "/usr/bin/python3"):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([python, "-c", "import tomllib"], check=True, **as_ordinary_user())
            return python
    return pytest.fail("An ordinary user can run no Python 3.11 here")


@pytest.fixture(scope="module")
def home():
    """Not under pytest's own folder, which only its owner may enter."""
    with tempfile.TemporaryDirectory(prefix="a home with spaces ") as name:
        home = Path(name)
        uv("venv", "--python", python_for_that_user(), home / "venv")
        (home / "bin").mkdir()
        shutil.copy(shutil.which("toxiproxy-server", path=programs.search_path()), home / "bin")
        yield home


def wheel(scratch):
    uv("build", "--wheel", PROJECT, "--out-dir", scratch)
    return next(scratch.glob("*.whl"))


def git_url(scratch):
    """Of the files as they are now, committed or not."""
    subprocess.run(["git", "init", "-q", "--bare", scratch], check=True)
    git = ["git", f"--git-dir={scratch}", f"--work-tree={PROJECT}"]
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    subprocess.run([*git, "add", "--all"], check=True, cwd=PROJECT)
    subprocess.run([*git, *author, "commit", "-q", "--no-gpg-sign", "-m", "Test"], check=True)
    return f"git+{scratch.as_uri()}"


def install(home, requirement):
    locked = ("--constraints", PROJECT / "requirements.lock", "--reinstall-package", "cachelab")
    uv("pip", "install", "--python", home / "venv/bin/python", *locked, requirement)
    if user := as_ordinary_user():
        for folder, _, _ in os.walk(home):  # not the files, which are links into uv's cache
            os.chown(folder, user["user"], user["group"])


def listening(command, state, engine):
    """The address of each port that the command, its children or the lab has open on the host."""
    processes = [psutil.Process(command.pid)]
    processes += processes[0].children(recursive=True)
    addresses = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            sockets = process.net_connections("inet")
            addresses += [it.laddr.ip for it in sockets if not it.raddr and it.laddr]
    if engine:
        filters = {"label": f"{LAB_LABEL}={state.id}"}
        containers = engine.api.containers(filters=filters)
        own_networks = {it["Name"] for it in engine.api.networks(filters=filters)}
        own_networks |= {f"container:{it['Id']}" for it in containers}
        for container in containers:
            assert container["HostConfig"]["NetworkMode"] in own_networks
            addresses += [port["IP"] for port in container["Ports"] if "PublicPort" in port]
    return addresses


@pytest.mark.parametrize(("source", "runtime"), [(wheel, "process"), (git_url, "docker")])
def test_kill_primary_runs_when_installed(request, home, tmp_path, source, runtime):
    engine = request.getfixturevalue("docker_engine") if runtime == "docker" else None
    (work := home / f"work on {runtime}").mkdir()
    install(home, source(tmp_path))
    arguments = ["run", "kill-primary", "--runtime", runtime, "--rate", "100", "--workers", "2"]
    arguments += ["--topology", "single-region"] if engine else []  # containers are slow to start
    state_file = work / "labs" / "default.json"

    def state_under_load():
        if state_file.exists() and any(work.glob("cachelab-runs/*/chunks/history*")):
            return LabState.model_validate_json(state_file.read_bytes())
        return None

    with socket.create_server((LOOPBACK, 0)) as proxy, (tmp_path / "output").open("w+") as output:
        env = dict.fromkeys(PROXY_VARIABLES, f"http://{LOOPBACK}:{proxy.getsockname()[1]}")
        env |= {"HOME": str(home), "CACHELAB_HOME": str(work)}
        env |= {"PATH": f"{home / 'bin'}:{os.environ['PATH']}"}
        env |= {name: it for name, it in os.environ.items() if name == "DOCKER_HOST"}
        with subprocess.Popen(
            [home / "venv/bin/cachelab", *arguments],
            cwd=work,
            env=env,
            stdout=output,
            stderr=output,
            **as_ordinary_user(runtime),
        ) as command:
            try:
                poll(lambda: command.poll() is not None or state_under_load(), 600)
                state = state_under_load()
                addresses = listening(command, state, engine) if state else []
                command.wait(300)
            finally:
                command.terminate()
        assert command.returncode == 0, Path(output.name).read_text()
        assert not select.select([proxy], [], [], 0)[0], "something connected to the proxy"
    assert len(list(work.glob("cachelab-runs/*/report.html"))) == 1
    assert len(addresses) >= len(state.started)
    assert set(addresses) == {LOOPBACK}
    assert leftovers(state, engine) == []
