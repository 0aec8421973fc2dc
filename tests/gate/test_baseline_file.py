import json

import pytest
from typer.testing import CliRunner

from cachelab.cli.main import app
from cachelab.errors import InputError
from cachelab.gate.baseline import summarise
from cachelab.gate.baseline_file import (
    baseline_for,
    read_baselines,
    require_storable,
    store_baselines,
)
from cachelab.history.manifest import Machine
from cachelab.spec.invariant import Invariant
from tests.gate.trials import manifest, trial

BASELINE = summarise([trial(window) for window in (40, 41.123456, 41, 44, 38)])
TOPOLOGY = manifest().topology


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "baseline.json"
    store_baselines(path, {"steady": BASELINE})
    return path


def test_recording_one_scenario_keeps_the_others_line_for_line(path):
    before = path.read_text().splitlines()
    store_baselines(path, {"kill-primary": summarise([trial(), trial()])})
    assert list(read_baselines(path)) == ["kill-primary", "steady"]
    assert read_baselines(path)["steady"] == BASELINE
    assert path.read_text().splitlines()[-len(before) + 3 :] == before[3:]
    assert list(path.parent.iterdir()) == [path]


def test_a_figure_takes_one_line(path):
    (line,) = (line for line in path.read_text().splitlines() if "window_p50_ms" in line)
    assert json.loads(line)["lower"] == [40, 41.12, 41, 44, 38]


def test_a_file_saved_by_a_windows_editor_reads_the_same(path):
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read_baselines(path) == {"steady": BASELINE}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "<<<<<<< HEAD\n" + text, "line 1"),
        (lambda text: "[]", "no format number"),
        (lambda text: "[" * 100_000, "is not a baseline"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "newer cachelab"),
        (lambda text: text.replace("41.12", "NaN"), "finite"),
        (lambda text: text.replace("41.12, ", "", 1), "equally long"),
    ],
)
def test_a_damaged_file_is_refused_and_left_alone(path, damage, message):
    damaged = damage(path.read_text())
    path.write_text(damaged)
    with pytest.raises(InputError, match=message):
        store_baselines(path, {"other": BASELINE})
    assert path.read_text() == damaged


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "partition"}, "no baseline for partition.*holds only steady"),
        ({"runtime": "docker"}, "runtime: process -> docker"),
        ({"workload": {"rate": 2000}}, "workload.rate: 1000 -> 2000"),
        ({"machine": Machine(system="Linux", architecture="arm64", cores=2)}, "architecture"),
        ({"machine": Machine(system="Linux", architecture="x86_64", cores=4)}, "cores: 2 -> 4"),
        ({"scenario": {"duration": "9s", "faults": []}}, "duration: 5s -> 9s"),
        ({"scenario": {"duration": "5s", "faults": [{"do": "pause"}]}}, "faults"),
        ({"topology": TOPOLOGY | {"cache": {"primaries": 5}}}, "cache.primaries: 3 -> 5"),
        ({"nodes": []}, "nodes.virginia.app: 1 -> unset"),
        ({"invariants": [Invariant(metric="stuck_keys", max=0, known="bug")]}, "marked known"),
    ],
)
def test_a_baseline_from_other_conditions_is_refused(path, change, message):
    with pytest.raises(InputError, match=message):
        baseline_for(manifest(**change), path)


def test_a_place_that_cannot_be_written_is_refused_before_any_run(tmp_path, monkeypatch):
    monkeypatch.delattr("cachelab.runner.trials.Session")  # so that no lab can start
    (tmp_path / "link").symlink_to("unmounted")  # stops root too, as permissions do not
    arguments = ["baseline", "steady", "--baseline", str(tmp_path / "link/new/baseline.json")]
    with pytest.raises(InputError, match=r"cannot write .*baseline\.json"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_checking_a_new_place_leaves_nothing_there(tmp_path):
    require_storable(tmp_path / "new/baseline.json")
    assert not list(tmp_path.iterdir())


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"does not exist.*cachelab baseline"):
        baseline_for(manifest(), tmp_path / "none.json")


def test_settings_versions_and_prose_may_change(path):
    changed = manifest(
        topology=TOPOLOGY | {"invalidator": {"delay": "25ms"}, "cache": {"primaries": 3}},
        versions={"redis": "8.0"},
        workload={"description": "Reworded.", "rate": 1000},
        seed=9,
    )
    assert baseline_for(changed, path) == BASELINE


def test_a_candidate_of_two_runs_inherits_what_is_known_of_the_noise():
    earlier = BASELINE.figures[1]
    figure = summarise([trial(66), trial(66)], BASELINE).figures[1]
    assert figure.lower == [66, 66]
    assert figure.noise_freedom == 5
    assert figure.noise[0] == pytest.approx(earlier.noise[0] * 0.8**0.5, rel=0.001)
