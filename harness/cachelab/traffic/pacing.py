"""When to poll an open staleness window: densely where it may close, sparsely elsewhere."""

import random
from collections import deque

_SHORTEST_GAP_S = 0.001  # the event loop rounds waits up to whole milliseconds
_DENSE_SHARE = 0.016  # of a window's age; its lower bound is short by half of that on average
_SPARSE_SHARE = 1 / 3


class PollBudget:
    """Stretches every gap by the same factor while open windows want too many polls."""

    def __init__(self, polls_per_s: float) -> None:
        self._polls_per_s = polls_per_s
        self._wanted_per_s: dict[object, float] = {}
        self._total_per_s = 0.0

    def stretch(self, window: object, gap_s: float) -> float:
        """The gap that a window may have, given the one it wants."""
        self.release(window)
        self._wanted_per_s[window] = 1 / gap_s
        self._total_per_s += 1 / gap_s
        return gap_s * max(1, self._total_per_s / self._polls_per_s)

    def release(self, window: object) -> None:
        """It is no longer polled."""
        self._total_per_s -= self._wanted_per_s.pop(window, 0)


class Pacer:
    """Learns at what age one instance's windows close."""

    def __init__(self, budget: PollBudget, seed: int) -> None:
        self._budget = budget
        self._random = random.Random(seed)
        self._recent_s: deque[float] = deque(maxlen=8)
        self._none_closed_since_s: float | None = None

    def opened(self, now_s: float) -> None:
        """A probe's write was acknowledged."""
        if self._none_closed_since_s is None:
            self._none_closed_since_s = now_s

    def closed(self, window: object, lower_bound_s: float | None) -> None:
        """A window closed or, with None, was given up."""
        self._budget.release(window)
        if lower_bound_s is not None:
            self._recent_s.append(lower_bound_s)
            self._none_closed_since_s = None

    def gap_s(self, window: object, age_s: float, now_s: float) -> float:
        """How long after the start of a window's last poll to start its next."""
        dense_from_s = 0.8 * min(self._recent_s, default=0)
        if self._none_closed_since_s is not None:
            # In a partition all windows close at once, so the median is half as old as it is.
            dense_from_s = max(dense_from_s, (now_s - self._none_closed_since_s) / 3)
        sparse_s = min(age_s * _SPARSE_SHARE, dense_from_s - age_s)
        gap_s = self._budget.stretch(window, max(_SHORTEST_GAP_S, age_s * _DENSE_SHARE, sparse_s))
        # Without jitter, windows of one length would all be cut short by the same amount.
        return gap_s * self._random.uniform(0.75, 1.25)
