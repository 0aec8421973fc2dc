"""Starting and removing labs, also when things go wrong."""

import json
import signal
import subprocess
import sys

import psutil
import pytest
import redis

from cachelab.errors import InputError, LabError
from cachelab.faults.healing import heal_all
from cachelab.lab import health, lifecycle
from cachelab.lab.plan import TOXIPROXY
from cachelab.lab.reconcile import reconcile
from cachelab.lab.runtimes import docker_image, process_tree
from cachelab.lab.runtimes.docker import LAB_LABEL
from cachelab.lab.runtimes.docker_network import HOLDER
from cachelab.lab.state import ProcessIdentity
from cachelab.lab.store import Store, lab_names
from cachelab.lab.waiting import in_parallel
from tests.labs import COMMAND, IDLE, cachelab, eventually, leftovers, running_lab, topology

pytestmark = pytest.mark.servers


@pytest.fixture
def engine(request, runtime):
    return request.getfixturevalue("docker_engine") if runtime == "docker" else None


def state_of(name):
    try:
        return Store(name).read()
    except InputError:
        return None


def test_two_labs_run_side_by_side_and_down_removes_only_its_own(runtime, engine):
    def up(name):
        return lifecycle.up(name, topology(IDLE), runtime, lambda _: None)

    one, two = in_parallel(up, ["one", "two"])
    first, second = one.state, two.state
    try:
        assert first.password != second.password
        assert leftovers(first, engine)
        listening = [it.laddr for it in psutil.net_connections() if it.status == "LISTEN"]
        assert {it.ip for it in listening if it.port in first.ports.values()} == {"127.0.0.1"}
        with pytest.raises(redis.AuthenticationError):
            redis.Redis(*first.host_address("virginia-cache-1"), retry=None).get("anything")
    finally:
        lifecycle.down(one)
    assert leftovers(first, engine) == []
    assert two.died_unasked() == []
    assert "Serving HTTP" in two.logs("virginia-app-1") or "GET /" in two.logs("virginia-app-1")
    lifecycle.down(two)
    assert leftovers(second, engine) == []


def test_a_failed_start_shows_the_log_and_leaves_nothing(runtime, engine):
    states = []
    broken = topology(IDLE, "service.command=[sh, -c, 'echo no such setting; exit 7']")
    with pytest.raises(
        LabError, match=r"(?s)virginia-app-1: it stopped by itself.*no such setting"
    ):
        lifecycle.up("broken", broken, runtime, lambda _: states.append(state_of("broken")))
    assert leftovers(states[-1], engine) == []
    assert "broken" not in lab_names()


def test_ctrl_c_during_the_start_leaves_nothing(runtime, engine):
    command = [*COMMAND, "up", "single-region", "--lab", "cut-short", "--runtime", runtime]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        state = eventually(lambda: (it := state_of("cut-short")) and it.enrolled and it)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert leftovers(state, engine) == []
    assert "cut-short" not in lab_names()


def test_after_kill_9_in_mid_fault_status_is_true_and_down_cleans_up(tmp_path):
    scenario = tmp_path / "long.yaml"
    scenario.write_text(
        "topology: single-region\nduration: 60s\nset: {workload.rate: 200}\nfaults:\n"
        "  - {at: 2s, do: pause, node: virginia-db-2}\n"
        "  - {at: 2s, do: kill, node: virginia-gutter-1}\n"
    )
    run = tmp_path / "run"
    command = [*COMMAND, "run", scenario, "--lab", "killed", "--runtime", "process", "--out", run]

    def both_have_bitten():
        state = state_of("killed")
        return state and sum(bool(it.confirmed_ns) for it in state.faults.values()) == 2 and state

    with subprocess.Popen(command) as process:
        try:
            state = eventually(both_have_bitten)
            children = psutil.Process(process.pid).children()
            [forker] = [it for it in children if "cachelab.traffic.generator" in it.cmdline()]
            [generator] = forker.children()
        finally:
            process.kill()
    status = json.loads(cachelab("status", "--lab", "killed", "--json").stdout)
    troubled = {node["name"]: node["state"] for node in status["nodes"] if node["state"] != "up"}
    assert troubled == {"virginia-db-2": "paused", "virginia-gutter-1": "down"}
    assert {fault["kind"] for fault in status["faults"]} == {"pause", "kill"}
    report = json.loads(cachelab("check", run, "--json", exits=3).stdout)
    assert report["metrics"]["reads"] > 0
    assert report["metrics"]["phantom_reads"] == 0
    cachelab("down", "--lab", "killed")
    assert leftovers(state) == []
    eventually(lambda: not process_tree.liveness(generator), "the load generator to stop")
    eventually(lambda: not process_tree.liveness(forker), "its forker to stop")


def test_a_reused_process_id_is_never_signalled():
    script = "import subprocess, sys; subprocess.run(['cat'])"
    arguments = {"stdin": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", script], **arguments) as stranger:
        [child] = eventually(psutil.Process(stranger.pid).children)
        with running_lab("process", IDLE) as lab:
            lab.runtime.kill(["virginia-app-1"])
            with lab.store.change() as state:
                started_s = state.processes["virginia-app-1"].started_s
                state.processes["virginia-app-1"] = ProcessIdentity(stranger.pid, started_s)
            assert lab.died_unasked() == ["virginia-app-1"]
        assert process_tree.liveness(psutil.Process(stranger.pid)) == "running"
        assert process_tree.liveness(child) == "running"


def test_heal_and_down_reach_the_orphans_of_a_node_that_died():
    def make_orphan():
        shell = psutil.Process(lab.state.processes["virginia-app-1"].pid)
        [orphan] = shell.children()
        shell.kill()
        shell.wait()
        return orphan

    serve = "$0 -m http.server --bind 127.0.0.1 ${listen.port} & wait"
    with running_lab("process", IDLE, f"service.command=[sh, -c, '{serve}', '${{python}}']") as lab:
        state, first = lab.state, make_orphan()
        heal_all(lab)
        assert not process_tree.liveness(first)
        second = make_orphan()
    assert not process_tree.liveness(second)
    assert leftovers(state) == []


def test_servers_that_lose_their_shared_address_count_as_dead_and_are_healed(docker_engine):
    with running_lab("docker", IDLE) as lab:
        state = lab.state
        holder = f"cachelab-{state.name}-{state.id}-{HOLDER}"
        servers = {name for name in state.started if not state.plan.nodes[name].is_service}
        docker_engine.api.kill(holder)
        assert set(eventually(lab.died_unasked)) == servers
        reconcile(lab)  # restarts Toxiproxy and the holder, which must not hide the others' loss
        assert set(lab.died_unasked()) == servers - {TOXIPROXY}
        docker_engine.api.kill(holder)
        eventually(lambda: TOXIPROXY in lab.died_unasked())
        heal_all(lab)
        assert not list(health.problems(lab.state))


def test_a_topology_may_name_an_image_and_nothing_is_built_twice(docker_engine):
    built = docker_image.build_lab_image(docker_engine, print)
    docker_engine.api.tag(built, "cachelab-test", "own-cache")
    steps = []
    lab = lifecycle.up(
        None, topology(IDLE, "images.cache=cachelab-test:own-cache"), "docker", steps.append
    )
    try:
        containers = docker_engine.api.containers(filters={"label": f"{LAB_LABEL}={lab.state.id}"})
        own = [it["Labels"]["cachelab.node"] for it in containers if it["Image"] != built]
    finally:
        lifecycle.down(lab)
        docker_engine.api.remove_image("cachelab-test:own-cache")
    assert own == ["virginia-cache-1"]
    assert not [step for step in steps if step.startswith(("Building", "Pulling"))]
