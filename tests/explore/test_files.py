"""Writing a schedule as a scenario, and reading an outcome from a run folder."""

from datetime import timedelta

import pytest

from cachelab.checks.evidence import Evidence
from cachelab.checks.verdict import judge_evidence
from cachelab.explore.outcome import Rule
from cachelab.explore.reading import read_outcome
from cachelab.explore.subject import Subject
from cachelab.history.manifest import SweepRecord
from cachelab.runner.experiment import Options, load_experiment
from cachelab.runner.run import Judged
from cachelab.spec.invariant import Invariant
from tests.checks.runs import fault, quiet_load, read, save_run
from tests.explore.worlds import WORKLOAD, schedule
from tests.own_service.files import LIGHT, SHOP

KILL = "kill virginia app"
WATCHED = schedule(KILL, "flush virginia cache", recover_ms=3_700)


def written(tmp_path, tried, **options):
    file = tmp_path / "found.yaml"
    Subject(Options(**options)).write(tried, file, comments=["a key\nfaults: [\x1b"])
    return load_experiment(str(file), Options())


def outcome_of(tried, run):
    evidence = Evidence.of_run(run)
    return read_outcome(tried, run.path, Judged(judge_evidence(evidence, "trial"), evidence))


def failing_run(folder, errors_until, healed_at, missed_keys, invariants):
    errors = [
        read("calm", None, at, outcome="unknown", error="reset")
        for at in range(2_000, errors_until, 100)
    ]
    return save_run(
        folder,
        [*quiet_load(), *errors],
        faults=[fault(2_000, healed_at, kind="kill")],
        invariants=invariants,
        sweep=SweepRecord(keys=1, missed_keys=missed_keys),
    )


def test_a_scenario_carries_the_settings_and_limits_and_the_users_win(tmp_path):
    sets = ("workload.keys=7", "workload.mix.delete=3", "wan.latency=5ms")
    limits = ("window_p99_ms:frankfurt=250",)
    found = written(tmp_path, schedule(KILL), sets=sets, limits=limits, rate=50)
    workload = found.workload
    assert (workload.keys, workload.mix.delete, workload.mix.update, workload.rate) == (
        7,
        3,
        35,
        50,
    )
    assert workload.probes.rate > 0
    assert found.topology.wan.latency == timedelta(milliseconds=5)
    assert found.scenario.invariants == [
        Invariant(metric="window_p99_ms", region="frankfurt", max=250)
    ]
    assert [(it.do, it.role, it.length) for it in found.scenario.faults] == [("kill", "app", None)]
    assert found.scenario.settle == timedelta(seconds=1)


SURGE = {"at": "1900ms", "times": 2}


@pytest.mark.parametrize(
    ("drawn", "sets"),
    [
        ({"spikes": [SURGE | {"for": "500ms"}]}, ()),
        ({"steps": [SURGE]}, ()),
        ({}, ("workload.steps=[{at: 1900ms, times: 2}]",)),
    ],
)
def test_a_shortened_load_still_reaches_its_spike_or_step(tmp_path, drawn, sets):
    found = written(tmp_path, schedule(KILL, length_ms=1000, workload=WORKLOAD | drawn), sets=sets)
    assert found.duration == timedelta(milliseconds=2400)


def test_a_schedule_shrunk_to_no_fault_has_no_limit_on_a_faults_phase(tmp_path):
    limits = ("error_rate:before=0.1", "error_rate:during=0.1", "error_rate:after=0.1")
    found = written(tmp_path, schedule(), limits=limits)
    assert [it.phase for it in found.scenario.invariants] == ["before"]
    assert len(written(tmp_path, schedule(KILL), limits=limits).scenario.invariants) == 3


def test_paths_are_respelt_and_secrets_stay_out(tmp_path, monkeypatch):
    monkeypatch.chdir(SHOP.parent)
    options = {"topology": SHOP.name, "workload": LIGHT.name, "sets": ("service.env.KEY=hunter2",)}
    found = written(tmp_path, schedule(workload={}), **options)
    assert (found.topology.service.directory, found.workload.rate) == (SHOP.parent, 60)
    command = Subject(Options(**options)).command(tmp_path)
    assert "hunter2" not in (tmp_path / "found.yaml").read_text() + command
    assert "--set 'service.env.KEY=<hidden>'" in command


def test_recovery_is_an_invariant_with_calm_before_and_after(tmp_path):
    scenario = written(tmp_path, schedule(KILL, recover_ms=5000)).scenario
    (kill,) = scenario.faults
    times = (kill.at, kill.length, scenario.duration)
    assert [it.total_seconds() for it in times] == [1.2, 2.3, 10.5]
    limits = {it.metric: it.max for it in scenario.invariants}
    assert limits == {"recovery_ms": 2300 + 5000, "staleness_max_ms": 2300 + 5000}


@pytest.mark.parametrize(
    ("errors_until", "healed_at", "missed_keys", "is_broken"),
    [
        (10_000, 3_000, 0, True),
        (4_000, 3_000, 0, False),
        (9_300, 3_000, 0, False),  # slow, but it did recover
        (10_000, 9_000, 0, False),  # the heal was late
        (10_000, 9_000, 1, True),  # and the sweep got no answers either
    ],
)
def test_only_errors_that_outlast_the_heal_are_a_failure_to_recover(
    tmp_path, errors_until, healed_at, missed_keys, is_broken
):
    run = failing_run(tmp_path, errors_until, healed_at, missed_keys, WATCHED.recovery_limits[:1])
    found = outcome_of(WATCHED, run)
    assert (Rule("recovery_ms") in found.breaches, found.is_ailing) == (is_broken, is_broken)
    assert found.bitten == [True, False]


def test_a_slow_recovery_still_breaks_the_users_own_limit(tmp_path):
    own = Invariant(metric="recovery_ms", max=1_000)
    run = failing_run(tmp_path, 9_300, 3_000, 0, [own, WATCHED.recovery_limits[0]])
    assert [it.invariant for it in outcome_of(WATCHED, run).breaches.values()] == [own]


def test_a_run_that_cannot_vouch_is_not_conclusive(tmp_path):
    def saved(name, **changes):
        run = save_run(tmp_path / name, quiet_load(), faults=[fault(2_000, 3_000)], **changes)
        return outcome_of(schedule(KILL), run)

    assert saved("sound").is_conclusive
    assert not saved("unfinished", finished=False).is_conclusive
    assert not saved(
        "unjudged", invariants=[Invariant(metric="window_p50_ms", max=9)]
    ).is_conclusive
