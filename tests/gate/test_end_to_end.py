"""The real gate, both ways, on a real lab."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = [pytest.mark.servers, pytest.mark.alone]

CACHELAB = Path(sys.executable).with_name("cachelab")
STEADY = ["steady", "--runtime", "process", "--duration", "3s"]


def cachelab(folder, *arguments):
    environment = os.environ | {"GITHUB_STEP_SUMMARY": str(folder / "step-summary.md")}
    return subprocess.run(
        [CACHELAB, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    done = cachelab(folder, "baseline", *STEADY, "--runs", "4", "--out", "recorded")
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


def test_unchanged_passes(project):
    done = cachelab(project, "gate", *STEADY, "--out", "unchanged", "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    (scenario,) = json.loads(done.stdout)["scenarios"]
    assert [each["verdict"] for each in scenario["comparisons"]] == ["pass"] * 8
    assert ElementTree.parse(project / "unchanged/junit.xml").getroot().get("failures") == "0"


def test_slowed_fails_and_can_be_accepted(project):
    done = cachelab(project, "gate", *STEADY, "--set", "invalidator.delay=25ms", "--out", "slowed")
    assert done.returncode == 1, done.stdout + done.stderr
    assert "\x1b" not in done.stdout
    (scenario,) = json.loads((project / "slowed/gate.json").read_text())["scenarios"]
    worse = [each for each in scenario["comparisons"] if each["verdict"] == "fail"]
    figure = next(each["figure"] for each in worse if each["figure"]["metric"] == "window_p50_ms")
    finding = f"window_p50_ms in {figure['region']} went from"
    assert finding in done.stdout
    assert finding in (project / "step-summary.md").read_text()
    worst = scenario["worst_run"]
    assert "invalidator.delay=25ms" in worst["command"]
    assert worst["command"] in done.stdout
    assert list((project / "slowed").rglob("*.html")) == [project / worst["path"] / "report.html"]

    copy = project / "accepted.json"
    copy.write_bytes((project / "cachelab-baseline.json").read_bytes())
    accepted = cachelab(project, "baseline", "--from", "slowed", "--baseline", copy)
    assert "invalidator.delay: 0s -> 25ms" in accepted.stdout
    settings = json.loads(copy.read_text())["scenarios"]["steady"]["settings"]
    assert settings["invalidator.delay"] == "25ms"


def test_another_workload_is_refused_before_anything_runs(project):
    done = cachelab(project, "gate", *STEADY, "--rate", "123", "--out", "refused")
    assert done.returncode == 2
    assert "other conditions" in done.stderr
    assert not (project / "refused").exists()
