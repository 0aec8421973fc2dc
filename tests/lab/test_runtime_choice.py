"""Choosing a runtime, and getting what it needs."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cachelab.errors import InputError, LabError
from cachelab.lab.runtimes import docker_image, installer
from cachelab.lab.runtimes.choose import choose_runtime
from tests.labs import IDLE, topology


def test_with_no_engine_the_process_runtime_is_used_and_that_is_said(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    said = []
    assert choose_runtime(None, topology().service, said.append) == "process"
    assert said == ["No Docker engine answers. Using the process runtime."]


@pytest.mark.servers
def test_with_no_base_image_the_process_runtime_is_used_and_that_is_said(
    docker_engine, monkeypatch
):
    assert choose_runtime(None, topology().service, print) == "docker"
    monkeypatch.setattr(docker_image, "BASE_IMAGE", "127.0.0.1:1/no-registry-here")
    said = []
    assert choose_runtime(None, topology().service, said.append) == "process"
    assert said[-1].startswith("Cannot pull 127.0.0.1:1/no-registry-here")


def test_a_service_with_no_image_is_refused_on_docker():
    service = topology(IDLE, "service.image=null").service
    assert choose_runtime(None, service, print) == "process"
    with pytest.raises(InputError, match="needs an `image` or a `dockerfile`"):
        choose_runtime("docker", service, print)


def test_a_downloaded_toxiproxy_must_match_its_checksum(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names = [
        f"toxiproxy-server-{os}-{cpu}" for os in ("linux", "darwin") for cpu in ("amd64", "arm64")
    ]
    digest = hashlib.sha256(b"genuine").hexdigest()
    (tmp_path / "checksums.txt").write_text("".join(f"{digest}  {name}\n" for name in names))

    def publish(content):
        for name in names:
            (tmp_path / name).write_bytes(content)

    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            release = f"http://127.0.0.1:{server.server_port}"
            publish(b"genuine")
            assert installer.download_toxiproxy(release) == b"genuine"
            publish(b"damaged")
            with pytest.raises(LabError, match="does not match"):
                installer.download_toxiproxy(release)
        finally:
            server.shutdown()
