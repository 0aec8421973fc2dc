"""What has been tried, and what of it was seen to bite."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

from cachelab.explore.moves import Move
from cachelab.explore.schedule import Schedule


class Coverage:
    """Only a fault that bit counts as covered."""

    def __init__(self, moves: Sequence[Move]) -> None:
        self.moves = moves
        self.sizes = Counter(move.kind for move in moves)
        """How many targets each kind has."""
        self.bites: Counter[Move] = Counter()
        self.misses: Counter[Move] = Counter()
        self.overlaps: Counter[frozenset[str]] = Counter()
        """Pairs of kinds of which one began while the other was in force."""

    @property
    def kinds(self) -> set[str]:
        """Those that have bitten."""
        return {move.kind for move in self.bites}

    def record(self, schedule: Schedule, bitten: Sequence[bool]) -> None:
        """`bitten` has an entry for each of the schedule's faults."""
        for step, bit in zip(schedule.steps, bitten, strict=True):
            (self.bites if bit else self.misses)[step.move] += 1
        steps = [step for step, bit in zip(schedule.steps, bitten, strict=True) if bit]
        for first, second in combinations(steps, 2):
            if second.at_ms < schedule.end_ms(first):
                self.overlaps[frozenset((first.move.kind, second.move.kind))] += 1

    def __str__(self) -> str:
        kinds = f"{len(self.kinds)}/{len(self.sizes)} kinds"
        return f"{kinds}, {len(self.bites)}/{len(self.moves)} pairs"
