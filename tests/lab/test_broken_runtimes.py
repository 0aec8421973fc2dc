"""A server that is missing and an engine that stops each end in one message, and leave nothing."""

import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cachelab.errors import LabError
from cachelab.lab import lifecycle
from cachelab.lab.runtimes import docker_engine as engine
from cachelab.lab.runtimes import programs
from cachelab.lab.runtimes.choose import docker_problem
from cachelab.lab.store import Store, lab_names
from tests.lab.engine_proxy import EngineProxy
from tests.labs import IDLE, cachelab, leftovers, topology


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where a lab's files would go."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(lifecycle, "_scratch_folder", lambda: folder)
    return folder


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "redis-server is not installed"),
        ("#!/bin/sh\necho Redis server v=6.2.1", "is version 6.2.1, and 7 or later is needed"),
        ("#!/bin/sh\necho no libssl >&2; exit 127", "redis-server does not run: no libssl"),
        ("for another processor", "redis-server does not run: Exec format error"),
    ],
)
def test_a_server_that_cannot_be_used_is_named(tmp_path, scratch, monkeypatch, content, message):
    monkeypatch.setattr(programs, "search_path", lambda: str(tmp_path))
    if content:
        (tmp_path / "redis-server").write_text(content)
        (tmp_path / "redis-server").chmod(0o755)
    with pytest.raises(LabError, match=f"{message}.*doctor --install"):
        lifecycle.up("lacking", topology(IDLE), "process", print)
    assert "lacking" not in lab_names()
    assert list(scratch.iterdir()) == []


def test_with_no_engine_no_lab_is_left(tmp_path, scratch, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(LabError) as failure:
        lifecycle.up("engineless", topology(IDLE), "docker", print)
    assert str(failure.value) == "The Docker engine does not answer (No such file or directory)"
    assert "engineless" not in lab_names()
    assert list(scratch.iterdir()) == []


class _VersionOnly(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.endswith("/version"):
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"ApiVersion": "1.50"}')


def test_an_engine_on_a_local_port_is_not_reached_through_a_proxy(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), _VersionOnly) as mock, socket.socket() as deaf_proxy:
        deaf_proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{deaf_proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{mock.server_port}")
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        try:
            assert engine.connect().api.api_version == "1.50"
            assert docker_problem(print) == "No Docker engine answers"  # it hangs up at the images
        finally:
            mock.shutdown()


@pytest.mark.servers
def test_an_engine_that_stops_is_named_and_down_removes_the_lab_later(docker_engine, tmp_path):
    real = docker_engine.api.get_adapter(docker_engine.api.base_url).socket_path
    with EngineProxy(tmp_path / "engine", real) as proxy:
        env = os.environ | {"DOCKER_HOST": proxy.url}
        proxy.stops_at = b"/start "
        result = cachelab("up", IDLE, "--lab", "cut", "--runtime", "docker", env=env, exits=3)
        [message] = result.stderr.splitlines()
        assert "The Docker engine does not answer" in message
        assert "`cachelab down --lab cut` removes it" in message
        state = Store("cut").read()
        assert leftovers(state, docker_engine) != [state.directory]
        proxy.is_up = True
        cachelab("down", "--lab", "cut", env=env)
    assert leftovers(state, docker_engine) == []
