from collections import Counter
from datetime import timedelta

import pytest

from cachelab.spec.workload import Workload
from cachelab.traffic.schedule import KINDS, Schedule


def requests(seconds=2, seed=1, worker=0, workers=1, **workload):
    schedule = Schedule(Workload(**workload), ["east", "west"], seed)
    rows = []
    for part in schedule.slices(timedelta(seconds=seconds), worker, workers):
        several = iter(part.multi_get_keys)
        for offset_ns, kind, key, session in zip(*part[:4], strict=True):
            keys = tuple(next(several)) if KINDS[kind] == "multi_get" else (key,)
            rows.append((offset_ns, KINDS[kind], keys, session))
    return rows


def test_a_seed_fixes_keys_and_schedule_however_many_workers_share_them():
    mix = dict.fromkeys(KINDS, 1)
    alone = requests(mix=mix)
    assert alone == requests(mix=mix) == sorted(alone, key=lambda row: row[0])
    assert alone != requests(mix=mix, seed=2) != requests(mix=mix, seed=-2)
    shares = [requests(mix=mix, worker=worker, workers=3) for worker in range(3)]
    assert sorted(row for share in shares for row in share) == sorted(alone)
    assert min(map(len, shares)) > 500


def test_steps_and_spikes_multiply_the_rate():
    steps = [{"at": "3s", "times": 0}, {"at": "1s", "times": 2}, {"at": "4s", "times": 0.5}]
    rows = requests(5, rate=100, steps=steps, spikes=[{"at": "2s", "for": "2s", "times": 3}])
    assert Counter(row[0] // 10**9 for row in rows) == {0: 100, 1: 200, 2: 600, 4: 50}


def test_skew_hot_key_and_region_mix():
    keys = Counter(row[2][0] for row in requests(rate=20_000, keys=3, zipf=1))
    assert [keys[key] / 40_000 for key in range(3)] == pytest.approx([6 / 11, 3 / 11, 2 / 11], 0.05)
    rows = requests(rate=20_000, hot_key_share=0.2, regions={"east": 1, "west": 3})
    assert sum(row[2] == (0,) for row in rows) == pytest.approx(8000, 0.05)
    assert sum(row[3] < 100 for row in rows) == pytest.approx(10_000, 0.05)


def test_a_burst_is_one_session_at_one_instant():
    bursts = Counter((row[0], row[3]) for row in requests(rate=360, burst=36))
    assert list(bursts.values()) == [36] * 20


def test_inserts_make_new_keys_and_absent_reads_miss_them_all():
    existing, asked_for = 10, set()
    for _, kind, (key,), _ in requests(keys=10, mix={"insert": 1, "absent_read": 1}):
        if kind == "insert":
            assert key == existing
            existing += 1
        else:
            assert key >= existing
            asked_for.add(key)
    assert sum(key < existing for key in asked_for) > 100
