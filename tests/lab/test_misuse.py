"""A taken port, a full disk, Ctrl-C and racing commands each work, or end in one message."""

import socket
import subprocess
import threading

import pytest

from cachelab.lab.store import Store, lab_names
from cachelab.lab.waiting import in_parallel
from tests.labs import COMMAND, IDLE, cachelab, leftovers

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
        with socket.create_server(state.host_address("virginia-cache-1")):
            assert "already in use" in cachelab("chaos", "heal", *lab, exits=3).stderr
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
