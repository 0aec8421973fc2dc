from itertools import cycle

import pytest

from cachelab.explore.shrinking import shrink
from tests.explore.worlds import WORKLOAD, World, breach, has, outcome, schedule

LAG, FLUSH = "replica-lag frankfurt db-replica", "flush virginia cache"
CUT, KILL = "cut-replica virginia cache", "kill-primary virginia cache"
SLOW = "latency frankfurt wan"
BUSY = WORKLOAD | {"burst": 5, "mix": WORKLOAD["mix"] | {"delete": 4}}


def stuck_if(*names, seen=30, cause="stale refill"):
    return lambda tried, _: outcome(tried, breach(seen * has(tried, *names), cause))


def test_one_guilty_fault_of_four_is_found_and_shortened_in_few_runs():
    asked = []

    def breaks(tried):
        asked.append(tried)
        return has(tried, LAG)

    start = schedule(FLUSH, CUT, LAG, SLOW, workload=BUSY, calm_ms=1200)
    assert shrink(start, breaks) == schedule(LAG, length_ms=1000)
    assert len(asked) == 4


def test_faults_that_break_only_together_stay_in_order_and_as_long_as_they_must():
    asked = []

    def breaks(tried):
        assert tried not in asked
        asked.append(tried)
        ends_ms = {str(it.move): tried.end_ms(it) - it.at_ms for it in tried.steps}
        return has(tried, CUT, KILL) and ends_ms[KILL] >= 1500 and "delete" in tried.workload["mix"]

    small = shrink(schedule(SLOW, CUT, KILL, FLUSH, length_ms=5000, workload=BUSY), breaks)
    cut, kill = small.steps
    assert (cut.at_ms, kill.at_ms, small.workload) == (200, 500, BUSY)
    assert cut.for_ms < 600
    assert 1500 <= small.end_ms(kill) - kill.at_ms < 3000 > small.length_ms


def test_a_bug_that_needs_no_fault_is_blamed_on_none():
    assert shrink(schedule(LAG, FLUSH), lambda _: True) == schedule(length_ms=1000)


def test_a_search_finds_a_bug_shrinks_it_and_counts_reruns_of_the_very_result():
    world = World(stuck_if(LAG))
    world.search.run(stop_at_first=True)
    (finding,) = world.search.findings
    result = finding.case.sighting.schedule
    assert [str(it.move) for it in result.steps] == [LAG]
    assert not result.is_hasty
    assert world.runs[-5:] == [("rerun", result)] * 5
    assert (finding.case.reproduced, finding.cause, world.search.verdict) == (
        5,
        "stale refill",
        "fail",
    )


def test_breaches_with_one_cause_are_one_finding_and_are_shrunk_once():
    causes = {LAG: "stale refill", SLOW: "stale refill", KILL: "lost delete", CUT: None}

    def behave(tried, _):
        return outcome(tried, *(breach(30, it) for name, it in causes.items() if has(tried, name)))

    script = [schedule(it, FLUSH) for it in (LAG, SLOW, KILL, CUT, CUT)]
    world = World(behave, *script)
    world.search.run(most_schedules=5)
    found = [(it.cause, len(it.sightings)) for it in world.search.findings]
    assert found == [("stale refill", 2), ("lost delete", 1), (None, 2)]
    assert world.count("rerun") == 15


def test_one_bug_that_breaks_two_invariants_is_one_finding():
    def behave(tried, _):
        seen = 30 * has(tried, LAG)
        return outcome(tried, breach(seen), breach(seen, metric="phantom_reads"))

    world = World(behave, schedule(LAG, FLUSH))
    world.search.run(most_schedules=1)
    assert len(world.search.findings) == 1


@pytest.mark.parametrize(("left", "is_cut"), [(1, False), (3, False), (4, True)])
def test_a_cut_that_leaves_the_breach_to_chance_is_not_made(left, is_cut):
    def behave(tried, _):
        return outcome(tried, breach(30 if has(tried, LAG) else left))

    world = World(behave, schedule(SLOW, LAG))
    world.search.run(most_schedules=1)
    assert has(world.search.findings[0].case.sighting.schedule, LAG) != is_cut


def test_damage_left_in_the_lab_does_not_pass_for_a_smaller_schedule():
    def behave(tried, purpose):
        return outcome(tried, breach(30 * (has(tried, LAG) or purpose == "shrink")))

    world = World(behave, schedule(SLOW, LAG))
    world.search.run(most_schedules=1)
    (finding,) = world.search.findings
    assert [str(it.move) for it in finding.case.sighting.schedule.steps] == [LAG]
    assert finding.case.reproduced == 5
    assert world.runs.count(("recheck", finding.case.sighting.schedule)) == 2


@pytest.mark.parametrize(("broken", "is_reliable"), [(5, True), (4, True), (3, False), (0, False)])
def test_only_reruns_that_break_the_same_invariant_count_and_four_are_enough(broken, is_reliable):
    metrics = cycle(["stuck_keys"] * broken + ["phantom_reads"] * (5 - broken))

    def behave(tried, purpose):
        metric = next(metrics) if purpose == "rerun" else "stuck_keys"
        return outcome(tried, breach(30 * has(tried, LAG), metric=metric))

    world = World(behave, schedule(LAG))
    world.search.run(most_schedules=1)
    (finding,) = world.search.findings
    assert (finding.case.reproduced, finding.is_reliable) == (broken, is_reliable)


def test_a_faint_breach_is_made_stronger_before_it_is_shrunk():
    def behave(tried, _):
        return outcome(tried, breach(has(tried, LAG) * (30 if tried.workload["keys"] > 20 else 1)))

    world = World(behave, schedule(SLOW, LAG, workload=WORKLOAD | {"keys": 20}))
    world.search.run(most_schedules=1)
    assert world.search.findings[0].case.sighting.breach.seen == 30


def test_a_delay_whose_breach_another_fault_mostly_hides_is_tried_alone():
    def behave(tried, _):
        return outcome(tried, breach(has(tried, LAG) * (1 if has(tried, FLUSH) else 30)))

    world = World(behave, schedule(LAG, FLUSH))
    world.search.run(most_schedules=1)
    assert world.runs[1] == ("amplify", schedule(LAG))
    assert world.search.findings[0].case.sighting.breach.seen == 30


def test_a_chancy_breach_is_shrunk_and_reported_with_its_real_odds():
    luck = cycle([1, 0, 0])
    world = World(
        lambda tried, _: outcome(tried, breach(has(tried, LAG) and next(luck))), schedule(SLOW, LAG)
    )
    world.search.run(most_schedules=1)
    (finding,) = world.search.findings
    result = finding.case.sighting.schedule
    assert (len(result.steps), result.length_ms) == (1, 2500)
    assert (finding.case.reproduced, len(finding.case.reruns)) == (1, 5)
    assert (finding.is_reliable, world.search.verdict) == (False, "fail")


def test_a_faint_breach_keeps_its_faults_if_fewer_never_reproduce():
    def behave(tried, purpose):
        return outcome(tried, breach(int(has(tried, SLOW, LAG) or purpose == "shrink")))

    world = World(behave, schedule(SLOW, LAG))
    world.search.run(most_schedules=1)
    case = world.search.findings[0].case
    assert case.sighting.schedule == schedule(SLOW, LAG)
    assert (case.reproduced, case.is_shrunk) == (5, False)


@pytest.mark.parametrize("seen", [1, 30])
@pytest.mark.parametrize(
    ("metric", "verdict"), [("stuck_keys", "inconclusive"), ("phantom_reads", "fail")]
)
def test_what_only_a_hasty_sweep_saw_is_neither_a_breach_nor_a_pass(seen, metric, verdict):
    def behave(tried, _):
        return outcome(tried, breach(seen * tried.is_hasty * has(tried, LAG), metric=metric))

    world = World(behave, schedule(LAG), schedule(SLOW))
    world.search.run(most_schedules=2)
    assert world.search.verdict == verdict
    assert [it.is_hasty for purpose, it in world.runs if purpose == "search"] == [
        True,
        verdict == "fail",
    ]


@pytest.mark.parametrize("shown_by", ["is_ailing", "found_lab_ailing"])
def test_a_service_that_seems_not_to_recover_is_watched_for_longer(shown_by):
    def behave(tried, _):
        if tried.recover_ms:
            return outcome(tried, breach(9000 * has(tried, KILL), None, "recovery_ms", 7000))
        return outcome(tried, **{shown_by: has(tried, KILL) == (shown_by == "is_ailing")})

    world = World(behave, schedule(SLOW, KILL), schedule(LAG))
    world.search.run(most_schedules=2)
    (finding,) = world.search.findings
    assert finding.case.sighting.schedule == schedule(KILL, length_ms=1000, recover_ms=5000)
    assert world.search.verdict == "fail"


@pytest.mark.parametrize(("again", "verdict"), [(False, "pass"), (True, "inconclusive")])
def test_a_lab_that_twice_fails_to_become_whole_is_no_pass(again, verdict):
    world = World(lambda tried, purpose: outcome(tried, is_ailing=again or purpose == "search"))
    world.search.run(most_schedules=1)
    assert (world.count("recovery"), world.search.verdict) == (1, verdict)


@pytest.mark.parametrize(
    ("sound", "doubted", "verdict"),
    [
        (3, 0, "pass"),
        (2, 2, "pass"),
        (2, 3, "inconclusive"),
        (0, 3, "inconclusive"),
        (0, 0, "inconclusive"),
    ],
)
def test_finding_nothing_passes_only_if_half_the_schedules_were_conclusive(sound, doubted, verdict):
    doubts = iter([[]] * sound + [["starved"]] * doubted)
    script = [schedule(LAG)] * 9
    world = World(
        lambda tried, _: outcome(tried, doubts=next(doubts)), *script, most_runs=sound + doubted
    )
    world.search.run()
    assert (world.search.conclusive, world.search.verdict) == (sound, verdict)
    assert world.search.doubts.total() == doubted


def test_a_breach_is_conclusive_whatever_the_doubts():
    assert outcome(schedule(), breach(1), doubts=["starved"]).is_conclusive


def test_when_time_is_up_the_best_so_far_is_still_counted():
    world = World(stuck_if(LAG), schedule(LAG, SLOW, CUT), most_runs=2)
    world.search.run()
    case = world.search.findings[0].case
    assert case.sighting.schedule == schedule(LAG)
    assert (case.is_shrunk, case.reproduced, world.count("shrink")) == (False, 5, 1)


def test_an_interrupt_leaves_the_best_so_far():
    def behave(tried, purpose):
        if not tried.steps:
            raise KeyboardInterrupt
        return stuck_if(LAG)(tried, purpose)

    world = World(behave, schedule(LAG, SLOW))
    with pytest.raises(KeyboardInterrupt):
        world.search.run()
    case = world.search.findings[0].case
    assert (case.sighting.schedule, case.is_proven) == (schedule(LAG), True)
