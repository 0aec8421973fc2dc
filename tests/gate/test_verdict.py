import pytest

from cachelab.errors import InputError
from cachelab.gate.baseline import summarise
from cachelab.gate.differences import differences
from cachelab.gate.tolerance import Tolerances
from cachelab.gate.verdict import judge_scenario
from cachelab.history.manifest import FaultRecord
from cachelab.report.outline import outline_scenario
from cachelab.spec.invariant import Invariant
from tests.gate.trials import reading, trial

BASELINE = summarise([trial(window) for window in (40, 41, 41, 42, 41)])
STARVED = {"verdict": "inconclusive", "doubts": ["the generator fell behind"]}


def judge(trials, baseline=BASELINE, tolerances=()):
    return judge_scenario(baseline, trials, Tolerances(tolerances))


@pytest.mark.parametrize(
    ("windows", "verdict"),
    [
        ([41], "inconclusive"),
        ([41, 42], "pass"),
        ([5, 5], "pass"),
        ([50, 50], "pass"),
        ([9000], "inconclusive"),
        ([9000, 9000], "inconclusive"),
        ([9000, 41, 41], "inconclusive"),
        ([9000, 41, 41, 41], "pass"),
        ([66, 66, 67], "fail"),
        ([66, 41] * 5, "inconclusive"),
        ([None, None, None], "inconclusive"),
    ],
)
def test_a_verdict_needs_a_lead_in_runs(windows, verdict):
    assert judge([trial(window) for window in windows]).verdict == verdict


def test_a_failure_names_the_figure_the_values_and_the_worst_run():
    runs = [trial(66, seed=1), trial(69, seed=2), trial(65, seed=3)]
    outline = outline_scenario(judge(runs))
    assert outline.findings == [
        "window_p50_ms in frankfurt went from 41 to 66: beyond 51 in 3 of 3 runs"
    ]
    assert outline.worst_run.path == "run-2"
    assert outline.worst_run.command == "cachelab run steady --seed 2 --keep"


def test_an_open_window_can_fail_but_never_pass():
    assert judge([trial(41, upper=None)] * 10).verdict == "inconclusive"
    assert judge([trial(41, upper=None)] * 3 + [trial()] * 2).verdict == "inconclusive"
    erratic = [trial(window, upper=None, verdict="inconclusive") for window in (900, 4000, 2500)]
    assert judge(erratic).verdict == "fail"


def test_bounds_on_both_sides_of_the_line_settle_nothing():
    assert judge([trial(41, upper=80)] * 10).verdict == "inconclusive"


def test_an_open_window_in_the_baseline_excuses_nothing():
    baseline = summarise([trial(41, upper=None)] * 5)
    assert judge([trial(90)] * 3, baseline).verdict == "fail"


def test_a_baseline_that_was_quiet_by_luck_does_not_cry_wolf():
    baseline = summarise([trial(41)] * 5)
    assert judge([trial(41.5)] * 3, baseline, ["window_p50_ms=0"]).verdict == "pass"
    assert judge([trial(52), trial(90), trial(60)], baseline).verdict == "inconclusive"


def test_runs_with_doubts_are_set_aside_and_cannot_be_the_majority():
    assert judge([trial(41, **STARVED)] * 10).verdict == "inconclusive"
    assert judge([trial(900, **STARVED)] * 10).verdict == "inconclusive"
    assert judge([trial(900, **STARVED)] * 3 + [trial()] * 2).verdict == "inconclusive"
    outcome = judge([trial(900, **STARVED), trial(), trial()])
    assert outcome.verdict == "pass"
    assert outcome.notes == ["run-1 could not vouch: the generator fell behind"]


def test_one_broken_invariant_fails_at_once():
    broken = (Invariant(metric="stuck_keys", max=0), "broken", 2)
    outcome = judge([trial(45), trial(41, seed=2, judged=[broken], verdict="fail")])
    assert outcome.verdict == "fail"
    assert outcome.worst_run.path == "run-2"
    assert outline_scenario(outcome).findings == ["stuck_keys is 2, and must be at most 0"]


def test_a_baseline_without_figures_never_passes():
    empty = summarise([trial(None, share=None)] * 5)
    assert judge([trial()] * 5, empty).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("limit", "usual", "worse", "fixed"),
    [
        ({"metric": "stuck_keys", "max": 0}, 20, 60, 0),
        ({"metric": "hit_rate", "min": 0.9}, 0.8, 0.6, 0.95),
    ],
)
def test_a_known_breach_is_reported_gated_and_flagged_once_it_holds(limit, usual, worse, fixed):
    invariant = Invariant(**limit, known="no leases yet")

    def runs(value, status):
        more = [reading(invariant.metric, None, value)]
        return [trial(judged=[(invariant, status, value)], more=more)] * 5

    baseline = summarise(runs(usual, "known"))
    same = outline_scenario(judge(runs(usual, "known"), baseline))
    assert same.verdict == "pass"
    assert same.findings[-1].startswith("Known breach")
    assert judge(runs(worse, "known"), baseline).verdict == "fail"
    better = outline_scenario(judge(runs(fixed, "fixed"), baseline))
    assert better.verdict == "pass"
    assert "remove `known: no leases yet`" in better.findings[-1]
    assert judge(runs(usual, "known"), BASELINE).verdict == "inconclusive"


def test_tolerances_move_the_line():
    assert judge([trial(66)] * 3, tolerances=["window_p50_ms=30ms"]).verdict == "pass"
    assert judge([trial(66)] * 3, tolerances=["window_p50_ms = 70%"]).verdict == "pass"
    assert judge([trial(50)] * 4, tolerances=["window_p50_ms=2"]).verdict == "fail"


@pytest.mark.parametrize(
    "text", ["window_p50_ms", "window=5", "window_p50_ms=-1", "window_p50_ms=nan", "hit_rate=5ms"]
)
def test_a_bad_tolerance_is_refused(text):
    with pytest.raises(InputError, match="--tolerance"):
        Tolerances([text])


def test_differences_are_paired_so_that_a_drifting_machine_cancels():
    drift = [(40, 45.2), (80, 84.9), (20, 25.1), (60, 64.8), (50, 55)]
    _, window = differences([(trial(a).report, trial(b).report) for a, b in drift])
    assert (window.before, window.after) == (50, pytest.approx(55))
    # Mean 5, standard error 0.0707, and t(0.0125, 4) = 3.495 for two intervals.
    assert (window.low, window.high) == pytest.approx((4.753, 5.247), abs=0.001)


def test_an_open_window_leaves_a_difference_open():
    _, window = differences([(trial(40).report, trial(50, upper=None).report)] * 3)
    assert (window.low, window.high) == (10, None)


def test_a_figure_from_a_few_samples_cannot_pass_and_is_left_out_of_a_baseline():
    def runs(samples):
        return [trial(more=[reading("window_p99_ms", "virginia", 3, samples=samples)])] * 5

    assert judge(runs(2), summarise(runs(100))).verdict == "inconclusive"
    outcome = judge(runs(2), summarise(runs(2)))
    assert outcome.verdict == "pass"
    assert outcome.notes[0].startswith("window_p99_ms in virginia is not compared")


def test_a_regression_in_one_phase_is_not_averaged_away():
    def runs(peak):
        more = [reading("db_reads_peak_per_s", "virginia", peak, phase="during")]
        return [trial(more=more, faults=[FaultRecord(kind="k", description="", start_ns=0)])] * 5

    (finding,) = outline_scenario(judge(runs(300), summarise(runs(80)))).findings
    assert finding.startswith("db_reads_peak_per_s in virginia during faults went from 80 to 300")


@pytest.mark.parametrize(
    ("lower", "upper", "verdict"),
    [(48, 57, "pass"), (54, 63, "fail"), (54, 55, "fail"), (47, 47, "pass")],
)
def test_the_probes_resolution_does_not_add_to_the_tolerance(lower, upper, verdict):
    baseline = summarise([trial(39, upper=48)] * 5)
    assert judge([trial(lower, upper=upper)] * 3, baseline).verdict == verdict


def test_a_finer_resolution_is_no_regression():
    assert judge([trial(75)] * 3, summarise([trial(40, upper=80)] * 5)).verdict == "pass"


def test_upper_bounds_shaken_by_a_busy_machine_do_not_hide_a_regression():
    baseline = summarise([trial(39, upper=upper) for upper in (44, 45, 49, 52, 70)])
    assert judge([trial(64, upper=70)] * 3, baseline).verdict == "fail"
    assert judge([trial(39, upper=65)] * 2, baseline).verdict == "pass"


@pytest.mark.parametrize(
    ("limit", "usual", "noisy", "worse"),
    [
        ({"metric": "cache_read_p99_ms", "max": 2}, 3, 30, 300),
        ({"metric": "cache_node_peak_per_s", "max": 100}, 400, 550, 1_500),
        ({"metric": "gutter_hit_rate", "min": 0.9}, 0.7, 0.63, 0.2),
    ],
)
def test_the_caches_metrics_are_gated_only_as_known_breaches(limit, usual, noisy, worse):
    invariant = Invariant(**limit, known="too small")

    def runs(value, *judged):
        more = [reading(invariant.metric, region, value) for region in (None, "frankfurt")]
        return [trial(judged=[(it, "known", value) for it in judged], more=more)] * 5

    unlimited = judge(runs(worse), summarise(runs(usual)))
    assert (unlimited.verdict, unlimited.notes) == ("pass", [])
    baseline = summarise(runs(usual, invariant))
    assert judge(runs(noisy, invariant), baseline).verdict == "pass"
    assert judge(runs(worse, invariant), baseline).verdict == "fail"
