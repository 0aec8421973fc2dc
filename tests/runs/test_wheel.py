"""The wheel, installed on its own and run far from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.servers, pytest.mark.alone]

PROJECT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "-q", *arguments], check=True)


def test_the_wheel_runs_steady_outside_the_checkout(tmp_path):
    home = tmp_path / "a path with spaces"
    uv("build", "--wheel", PROJECT, "--out-dir", tmp_path)
    uv("venv", "--python", sys.executable, home / "venv")
    [wheel] = tmp_path.glob("*.whl")
    locked = ("--constraints", PROJECT / "requirements.lock")
    uv("pip", "install", "--python", home / "venv/bin/python", *locked, wheel)
    command = [home / "venv/bin/cachelab", "run", "steady", "--runtime", "process"]
    result = subprocess.run(command, cwd=home, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.startswith("PASS")
    assert len(list(home.glob("cachelab-runs/*/report.html"))) == 1
