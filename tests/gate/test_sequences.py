"""When baselines, gates and comparisons run again and when they stop, given scripted runs."""

import json
import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest

from cachelab.errors import InputError, LabError
from cachelab.gate.baseline import summarise
from cachelab.gate.baseline_file import store_baselines
from cachelab.gate.tolerance import Tolerances
from cachelab.report.outline import accept_command
from cachelab.runner.baselining import read_candidates, record_baseline
from cachelab.runner.comparing import run_comparison
from cachelab.runner.experiment import Options, load_experiment
from cachelab.runner.gating import run_gate
from cachelab.runner.trials import open_trials
from tests.gate.trials import manifest, trial

HOUR = timedelta(hours=1)
BROKEN = trial(verdict="fail")
STARVED = trial(verdict="inconclusive", doubts=["starved"])


class Script:
    """Stands in for `Trials`."""

    def __init__(self, out, *runs):
        self.out, self.runs, self.asked = out, iter(runs), []
        self.session = SimpleNamespace(describe=lambda experiment: manifest())

    def run(self, experiment, number, label="run"):
        self.asked.append(f"{label}-{number}")
        run = next(self.runs)
        if isinstance(run, Exception):
            raise run
        path = self.out / self.asked[-1]
        path.mkdir(parents=True)
        (path / "report.json").write_text(run.report.model_dump_json())
        return run._replace(path=path)


@pytest.fixture(autouse=True)
def no_page_or_step_summary(monkeypatch):
    monkeypatch.setattr("cachelab.report.files.render_html", lambda *_: "")
    monkeypatch.setattr("cachelab.report.files.Evidence.of_run", lambda _: None)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


@pytest.fixture(scope="module")
def steady():
    return load_experiment("steady", Options())


@pytest.fixture
def gate(tmp_path, steady):
    store_baselines(tmp_path / "baseline.json", {"steady": summarise([trial()] * 5)})

    def gate(*runs, budget=HOUR):
        script = Script(tmp_path / "out", *runs)
        return run_gate(script, [steady], tmp_path / "baseline.json", Tolerances(), budget)

    return gate


@pytest.mark.parametrize(
    ("runs", "verdict", "used"),
    [
        ([trial()] * 20, "pass", 2),
        ([trial(66)] * 20, "fail", 3),
        ([BROKEN] * 20, "fail", 1),
        ([trial(900), *[trial()] * 20], "pass", 4),
        ([STARVED] * 20, "inconclusive", 10),
    ],
)
def test_a_gate_repeats_only_while_in_doubt(gate, runs, verdict, used):
    report = gate(*runs)
    assert (report.verdict, len(report.scenarios[0].runs)) == (verdict, used)


def test_a_gate_out_of_time_is_inconclusive(gate):
    report = gate(trial(), trial(), budget=timedelta(0))
    assert report.verdict == "inconclusive"
    assert "--budget" in report.scenarios[0].reasons[0]


def test_a_lab_that_does_not_start_still_leaves_reports(gate, tmp_path):
    assert gate(LabError("no engine")).verdict == "inconclusive"
    assert 'error message="no engine"' in (tmp_path / "out/junit.xml").read_text()
    assert json.loads((tmp_path / "out/gate.json").read_text())["verdict"] == "inconclusive"


def test_a_candidate_leaves_out_runs_that_did_not_pass(gate, tmp_path):
    gate(STARVED, trial(66), trial(67), trial(68))
    assert read_candidates(tmp_path / "out", [])["steady"].figures[1].lower == [66, 67, 68]
    with pytest.raises(InputError, match="no candidate for partition"):
        read_candidates(tmp_path / "out", ["partition"])


def test_a_broken_invariant_cannot_be_accepted(gate, tmp_path):
    gate(BROKEN)
    with pytest.raises(InputError, match="no candidate for any scenario"):
        read_candidates(tmp_path / "out", [])


def test_accepting_is_offered_for_a_regression_and_not_for_a_breach(gate, tmp_path):
    assert "baseline steady --from" in accept_command(gate(*[trial(66)] * 3))
    shutil.rmtree(tmp_path / "out")
    assert accept_command(gate(trial(66), trial(66), BROKEN)) is None


def test_a_baseline_takes_only_runs_that_pass(tmp_path, steady):
    def record(name, *runs):
        return record_baseline(Script(tmp_path / name, *runs), steady, 3)

    assert record("a", STARVED, trial(1), trial(2), trial(3)).figures[1].lower == [1, 2, 3]
    assert record("b", trial(), BROKEN).verdict == "fail"
    assert record("c", *[STARVED] * 3).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(trial(), trial(66), "fail"), (BROKEN, trial(), "pass"), (trial(), BROKEN, "fail")],
)
def test_a_comparison_takes_turns_and_judges_the_second(tmp_path, steady, before, after, verdict):
    script = Script(tmp_path, before, after, after, before, before, after)
    report = run_comparison(script, steady, steady, Tolerances(), 3, HOUR)
    assert script.asked == ["before-1", "after-1", "after-2", "before-2", "before-3", "after-3"]
    assert report.verdict == verdict
    assert len(report.scenarios[0].differences) == 2


def test_a_breach_fails_a_comparison_that_the_lab_cuts_short(tmp_path, steady):
    script = Script(tmp_path, trial(), BROKEN, LabError("the engine stopped"))
    (outcome,) = run_comparison(script, steady, steady, Tolerances(), 3, HOUR).scenarios
    assert (outcome.verdict, outcome.reasons) == ("fail", ["the engine stopped"])


def test_a_comparison_with_nothing_sound_before_cannot_pass(tmp_path, steady):
    script = Script(tmp_path, *[STARVED, trial(), trial(), STARVED] * 5)
    assert run_comparison(script, steady, steady, Tolerances(), 3, HOUR).verdict == "inconclusive"


def test_earlier_runs_are_never_overwritten(tmp_path):
    (tmp_path / "gate.json").touch()
    with pytest.raises(InputError, match="not an empty folder"):
        open_trials([], Options(), False, tmp_path, None).__enter__()


def test_what_the_runtime_cannot_run_is_refused_before_the_first_run(tmp_path, steady, monkeypatch):
    def refuse(*_):
        raise InputError("it needs Docker")

    monkeypatch.setattr("cachelab.runner.session.choose_runtime", refuse)
    with pytest.raises(InputError, match="needs Docker"):
        open_trials([steady], Options(), False, tmp_path, None).__enter__()
