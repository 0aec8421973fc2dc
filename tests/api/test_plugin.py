"""The plugin, in pytest runs of a user's own."""

import os
import signal
import subprocess
import sys

import pytest

from cachelab.lab.state import LabState
from cachelab.lab.waiting import wait_for
from tests.labs import leftovers
from tests.own_service.files import LIGHT, SHOP

SUITE = f"""
import psycopg2, pytest, requests

pytestmark = pytest.mark.cachelab(set={{"regions.home.apps": 1}})
urls = []
session = requests.Session()
session.trust_env = False

def test_first(lab):
    urls.append(lab.url())
    session.put(lab.url() + "/products/a", json={{"name": "tea"}})
    assert session.get(lab.url() + "/products/a").json() == {{"name": "tea"}}

@pytest.mark.cachelab(set={{"service.env.HABITS": "forget-to-delete"}})
def test_that_asserts_nothing(lab):
    lab.run(workload={str(LIGHT)!r}, duration="1s")

@pytest.fixture
def in_the_background(lab):
    with lab.load(workload={str(LIGHT)!r}, duration="1s"):
        yield

@pytest.mark.cachelab(set={{"service.env.HABITS": "forget-to-delete"}})
def test_whose_fixture_asserts_nothing(in_the_background):
    pass

def test_same_lab_as_good_as_new(lab):
    assert [lab.url()] == urls
    assert session.get(lab.url() + "/products/a").status_code == 404
    assert "HABITS" not in session.get(lab.url() + "/environment").json()
"""
INTERRUPTED = f"""
import pathlib, pytest

@pytest.mark.cachelab(topology={str(SHOP)!r}, runtime="process", set={{"regions.home.apps": 1}})
def test_long(lab):
    with lab.load(workload={str(LIGHT)!r}, duration="60s") as run, lab.fault("pause", role="cache"):
        pathlib.Path("underway").touch()
        run.wait("60s")
"""


def start_pytest(folder, suite):
    (folder / "test_mine.py").write_text(suite)
    return subprocess.Popen(
        [sys.executable, "-m", "pytest", "--strict-markers"],
        cwd=folder,
        env=os.environ | {"CACHELAB_HOME": str(folder / "home")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background job would pass on that Ctrl-C is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_the_plugin_imports_only_pytest_and_the_standard_library():
    script = (
        "import sys, pytest; before = set(sys.modules); import cachelab.testing.plugin;"
        "print(*(it for it in set(sys.modules) - before"
        " if it.partition('.')[0] not in sys.stdlib_module_names))"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {it.removeprefix("cachelab") for it in imported} == {
        "",
        ".errors",
        ".testing",
        ".testing.plugin",
    }


@pytest.mark.servers
def test_one_lab_is_reset_between_tests_and_an_unread_verdict_fails(tmp_path):
    (tmp_path / "pytest.ini").write_text(
        f"[pytest]\ncachelab_topology = {os.path.relpath(SHOP, tmp_path)}\n"
        "cachelab_runtime = process\ncachelab_out = runs\n"
    )
    output, _ = start_pytest(tmp_path, SUITE).communicate(timeout=300)
    assert "1 failed, 3 passed, 1 error" in output, output
    assert "ERROR test_mine.py::test_whose_fixture_asserts_nothing" in output
    assert "FAILED test_mine.py::test_that_asserts_nothing" in output
    assert "lost delete" in output
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 2
    assert not list(tmp_path.glob("home/labs/*.json"))


@pytest.mark.servers
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_in_mid_fault_leaves_nothing(tmp_path, number):
    with start_pytest(tmp_path, INTERRUPTED) as process:
        try:
            wait_for(lambda: (tmp_path / "underway").exists() or process.poll(), "the fault", 120)
            [state_file] = tmp_path.glob("home/labs/*.json")
            state = LabState.model_validate_json(state_file.read_bytes())
        finally:
            process.send_signal(number)
        output, _ = process.communicate(timeout=50)
    assert process.returncode == pytest.ExitCode.INTERRUPTED, output
    assert not state_file.exists()
    assert leftovers(state) == []
