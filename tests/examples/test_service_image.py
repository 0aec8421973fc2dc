"""Building a service's Dockerfile, with BuildKit and without it."""

from contextlib import suppress
from uuid import uuid4

import pytest
from docker.errors import APIError

from cachelab.errors import InputError, LabError
from cachelab.lab.runtimes.docker_image import BASE_IMAGE
from cachelab.lab.runtimes.service_image import build_service_image, has_buildkit
from cachelab.spec.service import Service

pytestmark = pytest.mark.servers

API = {"client": "client.py:Client", "sql": {"truth": "select ${key}"}}


@pytest.fixture(params=["buildkit", "sdk"])
def builder(request, docker_engine, monkeypatch):
    if request.param == "sdk":
        monkeypatch.setenv("PATH", "")
    elif not has_buildkit():
        pytest.skip("the docker command has no buildx plugin")
    return request.param


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "my service"
    folder.mkdir()
    (folder / "app.txt").write_text(uuid4().hex)  # so that no earlier run's layer is reused
    return folder


@pytest.fixture
def build(builder, docker_engine, source):
    images = []

    def build(steps, dockerfile="Dockerfile", progress=lambda _: None):
        (source / dockerfile).parent.mkdir(exist_ok=True)
        (source / dockerfile).write_text(f"FROM {BASE_IMAGE}\n{steps}\n")
        service = Service(dockerfile=dockerfile, directory=source, **API)
        images.append(build_service_image(docker_engine, service, progress))
        return images[-1]

    yield build
    for image in images:
        with suppress(APIError):
            docker_engine.api.remove_image(image, force=True)


@pytest.fixture
def output(docker_engine):
    def output(image, command):
        # Read after the end: following the log of a container that exits at once can miss it all.
        container = docker_engine.containers.run(image, command, detach=True, network_mode="none")
        try:
            assert container.wait()["StatusCode"] == 0
            return container.logs().decode()
        finally:
            container.remove()

    return output


def test_an_edit_gives_a_new_image_and_leaves_the_old_one(build, source, output):
    before = (source / "app.txt").read_text()
    first = build("COPY app.txt /")
    assert build("COPY app.txt /") == first
    (source / "app.txt").write_text("edited")
    assert output(build("COPY app.txt /"), "cat /app.txt") == "edited"
    assert output(first, "cat /app.txt") == before


@pytest.mark.parametrize("dockerfile", ["deploy/app.Dockerfile", "../Dockerfile"])
def test_ignored_files_stay_out(build, source, output, dockerfile):
    (source / ".env").write_text("PASSWORD=1")
    (source / ".dockerignore").write_text("# secrets\n.env\n")
    files = output(build("COPY . /app", dockerfile), "ls -A /app").split()
    assert "app.txt" in files
    assert ".env" not in files


def test_the_right_builder_runs_and_reports_its_steps(builder, build, docker_engine):
    told = []
    image = build("COPY app.txt /\nRUN true", progress=told.append)
    assert "Building the service's image: step 3 of 3" in told
    last_step = docker_engine.api.history(image)[0]
    assert ("buildkit" in last_step["Comment"]) == (builder == "buildkit")


def test_a_failure_shows_the_end_of_the_output(build):
    with pytest.raises(LabError, match="Could not build the service's image") as raised:
        build("RUN seq -f 'line-%g.' 500 >&2; exit 7")
    message = str(raised.value)
    assert "line-500." in message
    assert "line-1." not in message
    assert "\x1b" not in message


def test_a_dockerfile_with_a_typo_is_explained(build):
    with pytest.raises(LabError, match="unknown instruction: CPOY"):
        build("CPOY app.txt /")


def test_a_missing_dockerfile_is_bad_input(docker_engine, source):
    service = Service(dockerfile="Dockerfile", directory=source, **API)
    with pytest.raises(InputError, match=r"there is no file .*my service/Dockerfile"):
        build_service_image(docker_engine, service, print)
