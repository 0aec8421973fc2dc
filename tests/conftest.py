"""Keeps tests away from the user's own labs, and takes down any lab that a test leaves."""

import os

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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share servers go to one worker: a file's do, and all the fault tests."""
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in ("faults", "reference") else f"{folder}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
