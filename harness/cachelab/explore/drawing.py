"""Drawing seeded schedules that lean towards what has not been tried."""

import random
from collections.abc import Sequence

from cachelab.explore.coverage import Coverage
from cachelab.explore.moves import Move
from cachelab.explore.schedule import FIRST_FAULT_MS, Schedule, Step
from cachelab.explore.workloads import draw_workload

LENGTH_MS = 2500
_FAULT_COUNTS = (2, 2, 3, 3, 4)
_GAPS_MS = (100, 300, 300, 500)
# A delay always lasts to the end, so that no later write repairs what its races do. An outage often
# does not, or it would keep the other faults from meeting any traffic, or wipe out what they did.
_ONLY_DELAYS_SHARE = 0.3
_LENGTHS_MS = (None, None, 400, 400, 800)
_LAST_FAULT_MS = 1200
_CALM_MS = 1200
_CALM_SHARE = 0.3

_CONFIRMING_MS = 300
_SLOW_CONFIRMING_MS = dict.fromkeys(
    ("latency", "bandwidth", "slow-standby", "capacity", "sql"), 1000
)
_RETURNING_MS = 1500
_UNTRIED_KIND_WEIGHT = 5
_DELAY_WEIGHT = 2
_ASIDE_WEIGHT = 0.2
_MISS_WEIGHT = 0.15
_CLASH_WEIGHT = 0.01


class Drawer:
    """The same seed gives the same schedules, as long as the same faults bite."""

    def __init__(
        self, coverage: Coverage, extras: list[str] | None, seed: int, length_ms: int = LENGTH_MS
    ) -> None:
        """`extras` are the kinds of request to mix in. With None, no traffic is drawn."""
        self._coverage, self._extras, self._length_ms = coverage, extras, length_ms
        self._rng = random.Random(seed)

    def draw(self) -> Schedule:
        """Faults start close together and many last to the end, so they overlap."""
        rng, moves = self._rng, self._coverage.moves
        if rng.random() < _ONLY_DELAYS_SHARE:
            moves = [move for move in moves if move.is_delay] or moves
        steps: list[Step] = []
        at_ms = FIRST_FAULT_MS
        stretch = max(self._length_ms // LENGTH_MS, 1)
        for _ in range(rng.choice(_FAULT_COUNTS)):
            if steps and all(clashes(steps, move, at_ms) for move in moves):
                break
            kinds = self._coverage.kinds | {step.move.kind for step in steps}
            (move,) = rng.choices(moves, [self._weight(it, steps, at_ms, kinds) for it in moves])
            for_ms = rng.choice(_LENGTHS_MS) if move.is_lasting and not move.is_delay else None
            steps.append(Step(move, rng.choice(move.variants), at_ms, for_ms and for_ms * stretch))
            at_ms += rng.choice(_GAPS_MS) * stretch
        ends = (it.at_ms + (it.for_ms or max(it.move.runs_ms, _LAST_FAULT_MS)) for it in steps)
        length_ms = max(self._length_ms, *ends)
        workload = {} if self._extras is None else draw_workload(rng, self._extras, length_ms)
        has_outage = any(step.move.takes for step in steps)
        calm_ms = _CALM_MS if has_outage and rng.random() < _CALM_SHARE else 0
        return Schedule(tuple(steps), length_ms, workload, calm_ms)

    def _weight(self, move: Move, steps: list[Step], at_ms: int, tried_kinds: set[str]) -> float:
        coverage = self._coverage
        # The root: a kind with many targets comes up more often, but does not crowd out the rest.
        weight: float = coverage.sizes[move.kind] ** -0.5 / (1 + coverage.bites[move]) ** 2
        weight *= _MISS_WEIGHT ** min(coverage.misses[move], 10)
        weight *= _DELAY_WEIGHT if move.is_delay else 1
        weight *= _ASIDE_WEIGHT if move.is_aside else 1
        if move.kind not in tried_kinds:
            weight *= _UNTRIED_KIND_WEIGHT
        if steps and all(coverage.overlaps[frozenset((move.kind, it.move.kind))] for it in steps):
            weight /= 2
        return weight * (_CLASH_WEIGHT if clashes(steps, move, at_ms) else 1)


def clashes(earlier: Sequence[Step], move: Move, at_ms: int) -> bool:
    """Whether a fault at this time would find its target gone, or spoil one that is under way."""
    for step in earlier:
        since_ms = at_ms - step.at_ms
        is_back = step.for_ms is not None and since_ms >= step.for_ms + _RETURNING_MS
        busy_ms = _SLOW_CONFIRMING_MS.get(step.move.kind, _CONFIRMING_MS)
        busy_ms += 0 if step.move.is_lasting else step.move.runs_ms
        are_delays = move.is_delay and step.move.is_delay
        is_repeat = move == step.move or (are_delays and move.target == step.move.target)
        if not is_back and (is_repeat or move.needs & step.move.takes):
            return True
        if since_ms < busy_ms and move.takes & step.move.needs:
            return True
    return False
