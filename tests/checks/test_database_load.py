import random

import pytest

from cachelab.checks.database import database_readings, database_tier
from cachelab.checks.evidence import Evidence
from cachelab.checks.recovery import recovery_readings
from cachelab.checks.series import time_series
from cachelab.history.manifest import NodeRecord
from tests.checks.runs import bounds, fault, ns, quiet_load, read, samples, save_run

LOAD = quiet_load()


def measure(path, history=LOAD, readings=database_readings, **parts):
    evidence = Evidence.of_run(save_run(path, history, **parts))
    return list(readings(evidence, database_tier(evidence)))


def steady(time):
    """100 reads a second, on a counter that began long before."""
    return 50_000 + time / 10


def burst(start, end, reads):
    return lambda time: steady(time) + reads * min(max(time - start, 0) / (end - start), 1)


def test_a_burst_counts_in_its_sliding_second_its_phase_and_its_region(tmp_path):
    rows = samples(burst(4_600, 5_400, 800)) + samples(steady, node="west-db")
    readings = measure(tmp_path, database_samples=rows, faults=[fault(4_000, 6_000)])
    assert bounds(readings, "db_reads_peak_per_s") == (900, 900)
    assert bounds(readings, "db_reads_peak_per_s", "west") == (100, 100)
    assert bounds(readings, "db_reads_peak_per_s", None, "after") == (100, 100)
    assert bounds(readings, "db_read_share") == (2_800 / 400,) * 2
    assert bounds(readings, "db_read_share", "east", "during") == (1_000 / 40,) * 2


def test_reads_add_up_across_a_restart_and_include_unfinished_ones(tmp_path):
    rows = samples(steady, range(-100, 3_001, 50))
    rows += samples(lambda time: (time - 5_000) / 10, range(6_000, 10_101, 50), incarnation=2)
    cut_off = [{"time_ns": ns(2_990), "node": "east-db", "region": "east"}] * 60
    readings = measure(tmp_path, database_samples=rows, unfinished_reads=cut_off)
    assert bounds(readings, "db_read_share") == ((300 + 500 + 60) / 400,) * 2
    assert bounds(readings, "db_reads_peak_per_s")[0] == 160
    assert bounds(readings, "db_connections_peak") == (1, 1)


def test_warm_up_and_sweep_are_left_out(tmp_path):
    def counter(time):
        return steady(time) + 9_000 * (time > -10) + 9_000 * (time > 11_000)

    history = [*LOAD, read("calm", "c", -12, source="setup")]
    rows = samples(counter, range(-125, 12_000, 50))
    lower, _ = bounds(measure(tmp_path, history, database_samples=rows), "db_reads_peak_per_s")
    assert lower == pytest.approx(100, abs=3)


@pytest.mark.parametrize("seed", range(4))
def test_the_true_peak_lies_within_the_bounds_whatever_the_gaps(tmp_path, seed):
    dice = random.Random(seed)
    start = dice.randrange(1_000, 8_000, 50)
    counter = burst(start, start + 200, 2_000)
    blind = range(start - dice.randrange(0, 900), start + dice.randrange(400, 1_900))
    times = [time for time in range(-100, 10_101, 50) if time not in blind]
    readings = measure(tmp_path, database_samples=samples(counter, times))
    lower, upper = bounds(readings, "db_reads_peak_per_s")
    assert 700 < lower <= 2_100 <= upper < 2_500


def test_missing_samples_give_no_upper_bound(tmp_path):
    rows = samples(steady, range(-100, 5_000, 50))
    assert bounds(measure(tmp_path, database_samples=rows), "db_reads_peak_per_s") == (100, None)
    killed = [fault(4_990, None, nodes=["east-db"])]
    readings = measure(tmp_path, database_samples=rows, faults=killed)
    assert bounds(readings, "db_reads_peak_per_s") == (100, 100)
    healed = [fault(4_990, 6_000, nodes=["east-db"])]
    readings = measure(tmp_path, database_samples=rows, faults=healed)
    assert bounds(readings, "db_reads_peak_per_s") == (100, None)
    unsampled = [NodeRecord(name="west-db", role="db", region="west")]
    readings = measure(tmp_path, database_samples=samples(steady), nodes=unsampled)
    assert bounds(readings, "db_reads_peak_per_s") == (100, None)
    assert bounds(readings, "db_reads_peak_per_s", "west") == (None, None)
    rows += samples(steady, range(7_000, 10_101, 50))
    assert bounds(measure(tmp_path, database_samples=rows), "db_connections_peak") == (1, None)


def failing(start, end):
    return [*LOAD, *(read("k", None, at, outcome="fail") for at in range(start, end + 1, 100))]


@pytest.mark.parametrize(
    ("history", "counter", "lower", "recovers"),
    [
        (LOAD, steady, 0, True),
        (failing(3_000, 4_500), steady, 1_500, True),
        (failing(3_000, 3_500), burst(3_000, 6_000, 30_000), 2_990, True),
        (failing(7_000, 7_000), steady, 4_000, True),
        (failing(3_000, 9_900), steady, 6_900, False),
    ],
)
def test_recovery_lasts_until_errors_and_load_are_gone_for_good(
    tmp_path, history, counter, lower, recovers
):
    parts = {"database_samples": samples(counter), "faults": [fault(3_000, 5_000)]}
    readings = measure(tmp_path, history, recovery_readings, **parts)
    assert bounds(readings, "recovery_ms") == (lower, (lower and lower + 10) if recovers else None)


def test_the_series_shows_the_same_peak_as_the_metric(tmp_path):
    times = [time for time in range(-100, 10_101, 50) if not 7_000 < time < 9_000]
    rows = samples(burst(4_630, 5_370, 800), times)
    history = [*quiet_load(tier="cache"), read("calm", None, 2_050, 2_080, tier="database")]
    series = time_series(
        Evidence.of_run(save_run(tmp_path, history, database_samples=rows)), points=20
    )
    line = series.db_reads_per_s["east-db"]
    assert (len(line), max(filter(None, line)), line[15]) == (20, 900, None)
    assert series.times_s[4] == 2
    assert series.staleness_ms["east"][3:6] == [0, 2_549, 0]
    assert series.hit_rate["east"][3:5] == [1, pytest.approx(10 / 11)]
    assert series.read_p99_ms["east"][3:5] == [1, 30]
    assert series.error_rate["west"] == [0] * 20
