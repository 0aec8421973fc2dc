"""Keeps tests away from the user's own labs, and takes down any lab that a test leaves."""

import os
import shlex
import subprocess

import pytest


@pytest.fixture(scope="session", autouse=True)
def lab_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("cachelab-home")
        patch.setenv("CACHELAB_HOME", str(home))
        patch.delenv("CACHELAB_RUNTIME", raising=False)
        patch.delenv("GITHUB_STEP_SUMMARY", raising=False)
        yield home
        if any(home.glob("labs/*.json")):
            from tests.labs import cachelab

            cachelab("down", "--all")


@pytest.fixture(scope="session")
def docker_engine():
    """A client. Without an engine the test is skipped, except in CI."""
    from cachelab.lab.runtimes import choose, docker

    if problem := choose.docker_problem(print):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)
    return docker.connect()


@pytest.fixture(scope="module", params=["process", "docker"])
def runtime(request):
    if request.param == "docker":
        request.getfixturevalue("docker_engine")
    return request.param


@pytest.fixture
def on_small_disk(tmp_path):
    """Runs a shell script with `small/` a disk of its own, which only that script sees."""
    from tests.labs import COMMAND

    def run(size, script):
        (tmp_path / "small").mkdir(exist_ok=True)
        mount = f"mount -t tmpfs -o size={size},mode=1777 small small"
        function = f'cachelab() {{ {shlex.join(COMMAND)} "$@"; }}'
        command = ["unshare", "--mount", "sh", "-c", f"{function}; {mount} && {{ {script}; }}"]
        end = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert "Traceback" not in end.stderr
        return end

    if subprocess.run(["sh", "-c", "unshare --mount true"], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share servers go to one worker: a file's do, and all the fault tests."""
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in ("faults", "reference") else f"{folder}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
