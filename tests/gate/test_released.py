"""A real run folder and baseline, as the first release wrote them, still open, recheck and gate."""

import json
import shutil
from pathlib import Path

import pytest

from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Report
from cachelab.checks.verdict import judge
from cachelab.checks.windows import quantiles_of
from cachelab.gate.baseline_file import baseline_for
from cachelab.gate.result import Trial
from cachelab.gate.tolerance import Tolerances
from cachelab.gate.verdict import judge_scenario
from cachelab.history.folder import RunFolder
from cachelab.report.files import write_reports
from cachelab.runner.description import describe
from cachelab.runner.experiment import Options, load_experiment

RELEASED = Path(__file__).parents[1] / "data" / "released"
RUN = RunFolder(RELEASED / "run")


@pytest.fixture(scope="module")
def stored():
    return Report.model_validate_json((RUN.path / "report.json").read_bytes())


@pytest.fixture(scope="module")
def rechecked():
    return judge(RUN)


def test_the_report_opens_whole(stored):
    written = json.loads((RUN.path / "report.json").read_bytes())
    assert stored.model_dump(mode="json", exclude_unset=True) == written


def test_the_run_rechecks_the_same_and_gains_the_newer_metrics(stored, rechecked):
    assert [one for one in rechecked.readings if one.metric in stored.metrics] == stored.readings
    assert (rechecked.verdict, rechecked.invariants) == ("pass", stored.invariants)
    assert rechecked.notes == stored.notes
    assert rechecked.metrics["cache_read_p99_ms"] > 0
    assert rechecked.metrics["cache_node_peak_per_s"] > 0
    assert rechecked.metrics["gutter_hit_rate"] is None


def test_its_page_is_drawn_from_the_stored_report(tmp_path, stored, monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    copy = RunFolder(shutil.copytree(RUN.path, tmp_path / "run"))
    write_reports(copy, stored, baseline_for(RUN.read_manifest(), RELEASED / "baseline.json"))
    assert '"label": "baseline"' in (copy.path / "report.html").read_text()


def test_the_baseline_gates_a_run_that_has_the_newer_metrics(rechecked):
    manifest = RUN.read_manifest()
    baseline = baseline_for(manifest, RELEASED / "baseline.json")
    trial = Trial(RUN.path, manifest, rechecked, quantiles_of(Evidence.of_run(RUN)))
    outcome = judge_scenario(baseline, [trial] * 3, Tolerances())
    assert (outcome.verdict, len(outcome.comparisons), outcome.notes) == ("pass", 8, [])


def test_the_same_command_today_runs_under_the_baselines_conditions():
    options = Options(duration="2s", rate=100, sets=("workload.keys=50",))
    today = describe(load_experiment("steady", options), "process")
    today = today.model_copy(update={"machine": RUN.read_manifest().machine})
    assert baseline_for(today, RELEASED / "baseline.json").runs == 3
