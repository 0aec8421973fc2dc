"""`cachelab prove` on a real lab."""

import json
import signal
import subprocess

import pytest

from cachelab.lab.store import Store
from tests.labs import COMMAND, eventually, leftovers

pytestmark = pytest.mark.servers

SCENARIO = """
topology: single-region
set:
  regions.virginia.databases: 1
  cache.replicas: 0
  workload.rate: 100
  workload.keys: 20
  workload.mix: {read: 4, update: 1}
  workload.probes.rate: 0
duration: 1s
"""
CONTROLS = {
    "caught": "control: {faults: [{at: 0s, do: drop-events}], breaks: stuck_keys}",
    "failing": "invariants: [{metric: reads, max: 1}]",
    "unreached": "",
}


def test_ctrl_c_shows_what_was_found_and_leaves_no_lab(tmp_path):
    for name, control in CONTROLS.items():
        (tmp_path / f"{name}.yaml").write_text(SCENARIO + control)
    options = ["--runtime", "process", "--lab", "prove", "--out", "out", "--json"]
    command = [*COMMAND, "prove", *(f"{name}.yaml" for name in CONTROLS), *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        try:
            state = eventually(lambda: Store("prove").exists() and Store("prove").read())
            lines = [process.stderr.readline() for _ in range(2)]
            assert Store("prove").read().id == state.id
        finally:
            process.send_signal(signal.SIGINT)
        output, table = process.communicate(timeout=120)

    assert process.returncode == 130
    assert leftovers(state) == []
    assert lines[0].startswith("[1/3] proven caught: passed, control caught")
    assert lines[1].startswith("[2/3] FAILED failing: failed, no control")
    assert "broken: reads <= 1" in table
    proof = json.loads(output)
    assert proof == json.loads((tmp_path / "out" / "proof.json").read_text())
    assert [it["verdict"] for it in proof["scenarios"]] == ["pass", "fail", "inconclusive"]
    effect = proof["scenarios"][0]["effect"]
    assert effect["defended"] == 0 < effect["control"]
    assert list(tmp_path.rglob("*.html")) == [tmp_path / "out/failing/defended/report.html"]
