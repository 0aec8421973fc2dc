"""The pacer against simulated windows, whose true lengths are known."""

import heapq
import random
from statistics import median

import pytest

from cachelab.traffic.pacing import Pacer, PollBudget

ROUND_TRIP_S = 0.0003


def simulate(length_s, seconds=10):
    """Errors of the median lower bound, and the polls in the busiest second."""
    pacer, lower_s, polls = Pacer(PollBudget(2000), seed=1), {}, [0] * (seconds + 20)
    lengths_s = {n / 20: length_s(n / 20) for n in range(20 * seconds)}
    events = [(opened_s, opened_s) for opened_s in lengths_s]
    while events and events[0][0] < len(polls):
        now_s, opened_s = heapq.heappop(events)
        polls[int(now_s)] += 1
        if now_s == opened_s:
            pacer.opened(now_s)
        if (age_s := now_s - opened_s) >= lengths_s[opened_s]:
            pacer.closed(opened_s, lower_s.setdefault(opened_s, 0))
        else:
            lower_s[opened_s] = age_s
            gap_s = max(ROUND_TRIP_S, pacer.gap_s(opened_s, age_s, now_s))
            heapq.heappush(events, (now_s + gap_s, opened_s))
    return median(lengths_s.values()), median(lower_s.values()), max(polls)


@pytest.mark.parametrize("window_s", [0.001, 0.005, 0.04, 0.09, 0.24, 1.04, 5])
@pytest.mark.parametrize("spread", [0, 0.3])
def test_the_median_window_is_right(window_s, spread):
    draw = random.Random(1).uniform
    true_s, seen_s, polls_per_s = simulate(lambda _: window_s * draw(1 - spread, 1 + spread))
    assert 0 <= true_s - seen_s <= max(0.002, 0.015 * true_s)
    assert polls_per_s < 2200


def test_windows_that_a_heal_closes_together():
    true_s, seen_s, polls_per_s = simulate(lambda opened_s: 3.04 - opened_s, seconds=3)
    assert 0 <= true_s - seen_s <= 0.015 * true_s
    assert polls_per_s < 2200


@pytest.mark.parametrize("stuck_share", [0.5, 1])
def test_windows_that_never_close_cost_no_more_than_the_budget(stuck_share):
    draw = random.Random(1).random
    assert simulate(lambda _: 1e9 if draw() < stuck_share else 0.04)[2] < 2200
