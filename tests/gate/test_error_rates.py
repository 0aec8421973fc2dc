"""The gate's error rates, by seeded simulation of whole baselines and gates."""

import random
from collections import Counter

import pytest

from cachelab.checks.result import worst_verdict
from cachelab.gate.baseline import FigureBaseline
from cachelab.gate.comparison import MOST_RUNS, Observation, compare
from cachelab.gate.figure import Bounds, Figure
from cachelab.gate.statistics import noise_of, student_quantile
from cachelab.gate.tolerance import Tolerances


def normal(level, deviation):
    return lambda rng: max(0, rng.gauss(level, deviation))


def with_hiccups(draw, rate, size):
    return lambda rng: draw(rng) + (rng.expovariate(1 / size) if rng.random() < rate else 0)


TWO_REGIONS = [
    ("window_p50_ms", normal(1, 0.7)),
    ("window_p50_ms", normal(41, 1)),
    ("window_p99_ms", with_hiccups(normal(5, 2), 0.2, 40)),
    ("window_p99_ms", with_hiccups(normal(48, 3), 0.2, 40)),
    *[("db_read_share", with_hiccups(normal(0.03, 0.0015), 0.05, 0.02))] * 2,
    *[("db_reads_peak_per_s", with_hiccups(normal(40, 5), 0.05, 40))] * 2,
]
# Far noisier than any tolerance or floor, so only the statistics protect it.
WILD = [("window_p50_ms", normal(1000, 200))] * 8


def simulate(figures, rng, change=lambda metric, value: value):
    """One baseline of five runs and one gate: its verdict, runs and last comparisons."""

    def exact(value):
        return Bounds(value, value)

    baselines = [
        FigureBaseline.of(Figure(metric=metric), [exact(draw(rng)) for _ in range(5)])
        for metric, draw in figures
    ]
    seen = [[] for _ in figures]
    for runs in range(1, MOST_RUNS + 1):
        for observations, (metric, draw) in zip(seen, figures, strict=True):
            observations.append(Observation(exact(change(metric, draw(rng)))))
        if runs == 1:
            continue
        comparisons = [
            compare(*pair, worse="higher", tolerances=Tolerances(), figures_in_gate=len(figures))
            for pair in zip(baselines, seen, strict=True)
        ]
        verdict = worst_verdict(comparison.verdict for comparison in comparisons)
        if verdict != "inconclusive":
            break
    return verdict, runs, comparisons


def verdicts(figures, gates, **options):
    rng = random.Random(1)
    return Counter(simulate(figures, rng, **options)[0] for _ in range(gates))


def test_unchanged_gates_pass_despite_hiccups_and_mostly_in_two_runs():
    rng = random.Random(1)
    gates = [simulate(TWO_REGIONS, rng) for _ in range(500)]
    counts = Counter(verdict for verdict, _, _ in gates)
    assert counts["fail"] == 0
    assert counts["inconclusive"] <= 2
    assert sum(runs == 2 for _, runs, _ in gates) > len(gates) / 2


def test_noise_beyond_every_tolerance_keeps_to_the_false_failure_rate():
    counts = verdicts(WILD, 500)
    assert counts["fail"] <= 5
    assert counts["inconclusive"] <= 20


@pytest.mark.parametrize(
    "change",
    [
        lambda metric, value: value + 25 if metric.startswith("window") else value,
        lambda metric, value: value * 2 if metric == "db_read_share" else value,
    ],
    ids=["25 ms slower", "twice the read share"],
)
def test_regressions_fail(change):
    assert verdicts(TWO_REGIONS, 150, change=change) == {"fail": 150}


@pytest.mark.parametrize("shift", [400, 800, 1200])
def test_a_pass_rarely_hides_more_than_it_says_that_it_detects(shift):
    rng = random.Random(1)
    gates = [simulate(WILD[:1], rng, lambda _, value: value + shift) for _ in range(300)]
    hidden = [verdict == "pass" and each.detectable <= shift for verdict, _, (each,) in gates]
    assert sum(hidden) <= 0.05 * len(gates)


@pytest.mark.parametrize(
    ("tail", "freedom", "tabulated"),
    [(0.025, 1, 12.706), (0.025, 4, 2.776), (0.0005, 2, 31.599), (0.0005, 10, 4.587)],
)
def test_student_quantiles_match_the_tables(tail, freedom, tabulated):
    assert student_quantile(tail, freedom) == pytest.approx(tabulated, abs=0.001)


def test_noise_estimates_the_deviation_and_ignores_one_hiccup_in_five():
    rng = random.Random(1)
    assert noise_of([rng.gauss(0, 3) for _ in range(400)]).deviation == pytest.approx(3, rel=0.1)
    assert noise_of([40, 41, 42, 41, 900]).deviation < 3
