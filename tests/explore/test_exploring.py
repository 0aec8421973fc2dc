"""The command from start to end, with a function in place of the lab."""

import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from cachelab.cli.main import app
from tests.explore.worlds import breach, moves, outcome


@pytest.fixture
def explore(tmp_path, monkeypatch):
    def explore(behave, *options):
        bench = SimpleNamespace(runs=0, run=behave)
        monkeypatch.setattr("cachelab.explore.exploring.Bench", lambda *_: bench)
        monkeypatch.setattr("cachelab.explore.exploring.find_moves", lambda _: moves())
        monkeypatch.setattr("cachelab.traffic.forker.FORKER.start", lambda: None)
        end = CliRunner().invoke(app, ["explore", "--out", str(tmp_path), *options])
        return end.exit_code, json.loads((tmp_path / "explore.json").read_text())

    return explore


def test_an_interrupted_search_that_found_nothing_is_no_pass(explore):
    tried = []

    def behave(schedule, on_a_new_lab):
        if tried:
            raise KeyboardInterrupt
        tried.append(schedule)
        return outcome(schedule)

    code, found = explore(behave)
    assert (code, found["verdict"], found["conclusive"]) == (130, "inconclusive", 1)


def test_reruns_are_on_a_new_lab_so_what_only_a_used_one_shows_is_not_reproduced(explore):
    def behave(schedule, on_a_new_lab):
        return outcome(schedule, breach(0 if on_a_new_lab else 30))

    code, found = explore(behave, "--schedules=1", "--reruns=1")
    assert (code, found["findings"][0]["reproduced"]) == (1, 0)
