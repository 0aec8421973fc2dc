import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from cachelab.errors import LabError
from cachelab.traffic.driver import Traffic
from cachelab.traffic.forker import FORKER
from tests.traffic.bench import generators, have_ended, phantoms, wait_until

pytestmark = pytest.mark.servers

PARENT = """
import sys, time
from cachelab.traffic.driver import Traffic
from cachelab.traffic.job import Job

with Traffic(Job.model_validate_json(sys.stdin.read())) as traffic:
    print(traffic.start(), flush=True)
    time.sleep(60)
"""


def test_a_kill_in_mid_write_leaves_no_phantom(bench):
    release = threading.Event()

    def apply_and_stall(handler):
        if handler.command == "PUT":
            bench.links.put(handler.key, handler.body)
            release.wait()

    bench.east.intercept = bench.west.intercept = apply_and_stall
    options = {"keys": 1, "mix": {"read": 9, "update": 1}, "timeout": "60s"}
    with bench.seeded("60s", workers=2, **options) as traffic:
        traffic.start()
        wait_until(lambda: bench.history(source="load", op="read")["value"].n_unique() > 3)
        processes = generators()
        processes[-1].kill()
        with pytest.raises(LabError, match="died"):
            traffic.wait(30)
    release.set()
    wait_until(lambda: have_ended(processes))
    assert phantoms(bench.history()).is_empty()
    assert set(bench.history(source="load", op="write")["outcome"]) == {"unknown"}


def test_the_generator_ends_when_its_parent_is_killed(bench):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PARENT], **pipes) as parent:
        parent.stdin.write(bench.job("60s", workers=2).model_dump_json())
        parent.stdin.close()
        assert parent.stdout.readline()
        processes = generators(parent.pid)
        parent.kill()
    assert len(processes) == 3
    wait_until(lambda: have_ended(processes))


def test_each_run_has_a_new_generator_in_todays_surroundings(bench, tmp_path, monkeypatch):
    def generator_and_forker():
        with Traffic(bench.job()) as traffic:
            traffic.read_once()
            [generator] = generators()
            assert generator.cwd() == str(Path.cwd())
            return generator.pid, generator.ppid()

    first, forker = generator_and_forker()
    monkeypatch.chdir(tmp_path)
    second, same_forker = generator_and_forker()
    assert first != second
    assert forker == same_forker
    doomed = psutil.Process(forker)
    doomed.kill()
    wait_until(lambda: have_ended([doomed]))
    assert generator_and_forker()[1] != forker


def test_a_generator_that_cannot_be_imported_says_why(bench, tmp_path, monkeypatch):
    (tmp_path / "locust.py").write_text("raise ImportError('a broken install')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    FORKER.stop()
    with (
        pytest.raises(LabError, match=r"(?s)did not start.*a broken install"),
        Traffic(bench.job()),
    ):
        pass


def test_the_generator_does_not_import_polars():
    code = (
        "import locust, sys, cachelab.traffic.generator.conductor; print('polars' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
