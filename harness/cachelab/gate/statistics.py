"""The little statistics that the gate needs, sized for a handful of runs."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from statistics import NormalDist, median
from typing import NamedTuple

import numpy as np

_MEDIAN_GAP_IN_DEVIATIONS = math.sqrt(2) * NormalDist().inv_cdf(0.75)


class Noise(NamedTuple):
    """A run-to-run standard deviation, and the degrees of freedom behind it."""

    deviation: float
    freedom: int


def noise_of(values: Sequence[float]) -> Noise:
    """Shamos's estimate, from the median gap between runs: one hiccup in five does not widen it."""
    if len(values) < 2:
        return Noise(0.0, 0)
    gaps = (abs(first - second) for first, second in combinations(values, 2))
    return Noise(median(gaps) / _MEDIAN_GAP_IN_DEVIATIONS, len(values) - 1)


def pooled(first: Noise, second: Noise) -> Noise:
    """Two estimates of the same noise as one."""
    freedom = first.freedom + second.freedom
    squares = first.deviation**2 * first.freedom + second.deviation**2 * second.freedom
    return Noise(math.sqrt(squares / freedom), freedom)


@cache
def student_quantile(tail: float, freedom: int) -> float:
    """The value that Student's t exceeds with probability `tail`."""
    # With t = sqrt(freedom) / tan(angle), the density is sin(angle) ** (freedom - 1) on (0, pi).
    edges = np.linspace(0, math.pi / 2, 20_001)
    mass = np.cumsum(np.sin((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    angle = np.interp(2 * tail * mass[-1], np.append(0, mass), edges)
    return math.sqrt(freedom) / math.tan(angle)
