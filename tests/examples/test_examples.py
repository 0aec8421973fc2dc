"""Each example fails with its bug and passes with its fix, under the same load and faults."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cachelab.runner.experiment import Options, load_experiment
from tests.labs import cachelab

EXAMPLES = Path(__file__).parents[2] / "examples"
BREAKS = {
    "django-hierarkey/slow-commit.yaml": "stuck_keys",
    "django-cachalot/replica-reads.yaml": "stuck_keys",
    "fastapi-aiocache/stampede.yaml": "db_reads_peak_per_s",
    "node-ioredis/stale-set.yaml": "stuck_keys",
}


def broken_invariants(scenario, out, *options, exits):
    result = cachelab("run", EXAMPLES / scenario, "--json", "--out", out, *options, exits=exits)
    report = json.loads(result.stdout)
    assert report["faults"]
    assert all(fault["confirmed_ns"] for fault in report["faults"])
    return [it["invariant"]["metric"] for it in report["invariants"] if it["status"] == "broken"]


def install(example):
    with_uv = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    command = [EXAMPLES / "install.sh", EXAMPLES / example]
    subprocess.run(command, env=os.environ | {"PATH": with_uv}, check=True)


@pytest.mark.parametrize("scenario", BREAKS)
def test_the_bug_and_the_fix_differ_only_in_the_service(scenario):
    fixed, buggy = (
        load_experiment(str(EXAMPLES / scenario), Options(control=control))
        for control in (False, True)
    )
    assert buggy.workload == fixed.workload
    assert buggy.scenario == fixed.scenario
    assert buggy.scenario.control.breaks == BREAKS[scenario]
    assert buggy.topology != fixed.topology
    assert buggy.topology.model_copy(update={"service": fixed.topology.service}) == fixed.topology


@pytest.mark.servers
@pytest.mark.alone
@pytest.mark.parametrize("scenario", BREAKS)
def test_it_fails_and_then_passes(scenario, tmp_path, request):
    example = Path(scenario).parent
    if (EXAMPLES / example / "Dockerfile").exists():
        request.getfixturevalue("docker_engine")
    else:
        install(example)
    assert broken_invariants(scenario, tmp_path / "bug", "--control", exits=1) == [BREAKS[scenario]]
    assert broken_invariants(scenario, tmp_path / "fix", exits=0) == []


@pytest.mark.servers
@pytest.mark.alone
def test_invalidating_a_lagging_replica_once_is_not_enough(tmp_path):
    install("django-cachalot")
    once = "--set=service.env.INVALIDATE_REPLICA=once"
    scenario = "django-cachalot/replica-reads.yaml"
    assert broken_invariants(scenario, tmp_path, once, exits=1) == ["stuck_keys"]
