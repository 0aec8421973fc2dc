"""A taken port, a full disk, Ctrl-C and racing commands each work, or end in one message."""

import signal
import socket
import subprocess
import threading

import pytest

from cachelab.errors import LabError
from cachelab.history.folder import RunFolder
from cachelab.history.schema import HISTORY
from cachelab.lab import lifecycle
from cachelab.lab.store import Store, lab_names
from cachelab.lab.waiting import in_parallel
from tests.labs import COMMAND, IDLE, cachelab, eventually, leftovers, topology

BRIEF = "topology: one-cache\nworkload: contended\nduration: 2s\n"


def test_work_that_began_ends_before_ctrl_c_is_passed_on(monkeypatch):
    began, interrupted, ended = threading.Event(), threading.Event(), []
    start = threading.Thread.start

    def start_and_be_interrupted(thread):
        start(thread)
        began.wait()
        interrupted.set()
        raise KeyboardInterrupt

    def work(item):
        began.set()
        interrupted.wait()
        threading.Event().wait(0.05)  # time for a caller that does not wait to get ahead
        ended.append(item)

    monkeypatch.setattr(threading.Thread, "start", start_and_be_interrupted)
    with pytest.raises(KeyboardInterrupt):
        in_parallel(work, ["first", "second"])
    assert ended == ["first"]


def test_no_lab_chooses_its_name_and_ports_while_another_does(monkeypatch):
    def start_a_rival(*_):
        monkeypatch.setattr(lifecycle, "free_ports", lambda *_: pytest.fail("both were let in"))
        lifecycle.up("rival", topology(IDLE), "process", print)

    monkeypatch.setattr("cachelab.lab.store._LOCK_TIMEOUT_S", 0)
    monkeypatch.setattr(lifecycle, "free_ports", start_a_rival)
    with pytest.raises(LabError, match="Another lab is being made"):
        lifecycle.up("first", topology(IDLE), "process", print)


@pytest.mark.servers
def test_in_mid_load_down_is_refused_and_ctrl_c_does_not_wait_for_the_end(tmp_path):
    def is_under_load():
        return (out / "run.json").exists() and RunFolder(out).read_manifest().load_start_ns

    def has_sent_load():
        return RunFolder(out).scan(HISTORY).filter(source="load").collect().height > 10

    (tmp_path / "brief.yaml").write_text(BRIEF)
    out = tmp_path / "run"
    options = ["--duration", "10m", "--rate", "50", "--lab", "stopped", "--runtime", "process"]
    command = [*COMMAND, "run", tmp_path / "brief.yaml", *options, "--out", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: is_under_load() and has_sent_load())
            state = Store("stopped").read()
            assert "is using lab" in cachelab("down", "--lab", "stopped", exits=3).stderr
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.terminate()
    assert process.returncode == 130
    assert leftovers(state) == []


@pytest.mark.servers
def test_racing_commands_make_one_lab_and_a_taken_port_is_named():
    lab = ("--lab", "raced")

    def race(*arguments):
        command = [*COMMAND, *map(str, arguments), *lab]
        ends = in_parallel(lambda _: subprocess.run(command, capture_output=True, text=True), "ab")
        assert not any("Traceback" in end.stderr for end in ends)
        return sorted(ends, key=lambda end: end.returncode)

    winner, loser = race("up", IDLE, "--runtime", "process")
    state = Store("raced").read()
    try:
        assert (winner.returncode, loser.returncode) == (0, 2)
        assert "already up" in loser.stderr
        cachelab("chaos", "kill", "--node", "virginia-cache-1", "--hold", *lab)
        address = state.host_address("virginia-cache-1")
        with socket.create_server(address):
            told = cachelab("chaos", "heal", *lab, exits=3).stderr
        assert f"virginia-cache-1 cannot start: its port, {address.port}, is in use" in told
        cachelab("chaos", "heal", *lab)
    finally:
        winner, _ = race("down")
    assert winner.returncode == 0
    assert leftovers(state) == []
    assert "raced" not in lab_names()


@pytest.mark.servers
def test_no_room_for_the_servers_is_refused_before_they_start(on_small_disk):
    script = "export TMPDIR=$PWD/small; cachelab up --lab cramped --runtime process; ls small"
    end = on_small_disk("30m", script)
    assert "which has 30 MiB free" in end.stderr
    assert end.stdout == ""
    assert "cramped" not in lab_names()


@pytest.mark.servers
def test_a_run_that_fills_its_disk_stops_and_can_still_be_checked(on_small_disk, tmp_path):
    (tmp_path / "brief.yaml").write_text(BRIEF)
    run = "cachelab run brief.yaml --lab filling --runtime process --out small/run"
    end = on_small_disk("40k", f"{run}; echo $?; cachelab check small/run")
    assert "No space left on device" in end.stderr
    assert (end.stdout[:2], end.returncode) == ("3\n", 3)
    assert "The run did not finish" in end.stdout
    assert "filling" not in lab_names()
