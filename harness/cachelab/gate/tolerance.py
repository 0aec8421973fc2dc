"""How much worse a figure may get, and the least noise that it is assumed to have."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple, get_args

from cachelab.errors import InputError
from cachelab.spec.invariant import Metric

_OVERRIDE = re.compile(r"\s*(\w+)\s*=\s*(\d{1,12}(?:\.\d+)?|\.\d+)\s*(%|ms)?\s*")


class Allowance(NamedTuple):
    """A fixed amount or a share of the baseline, whichever is more."""

    amount: float
    share: float

    def at(self, baseline: float) -> float:
        """In the metric's unit."""
        return max(self.amount, self.share * abs(baseline))


class _Defaults(NamedTuple):
    tolerance: Allowance
    noise_floor: Allowance


# A tail of a few hundred samples is one or two of them, so it moves with every scheduler hiccup.
_TAIL_MS = _Defaults(Allowance(50, 0.25), Allowance(5, 0.03))
_PEAK_PER_S = _Defaults(Allowance(25, 0.50), Allowance(4, 0.08))
_COUNT = _Defaults(Allowance(1, 0.25), Allowance(0.5, 0.05))
_DEFAULTS: dict[Metric, _Defaults] = {
    "window_p50_ms": _Defaults(Allowance(10, 0.10), Allowance(1, 0.02)),
    "window_p99_ms": _TAIL_MS,
    "window_max_ms": _TAIL_MS,
    "staleness_max_ms": _TAIL_MS,
    "read_p99_ms": _TAIL_MS,
    "cache_read_p99_ms": _TAIL_MS,
    "recovery_ms": _Defaults(Allowance(500, 0.25), Allowance(100, 0.05)),
    "db_read_share": _Defaults(Allowance(0.005, 0.30), Allowance(0.0005, 0.04)),
    "db_reads_peak_per_s": _PEAK_PER_S,
    "cache_node_peak_per_s": _PEAK_PER_S,
    "error_rate": _Defaults(Allowance(0.005, 0.25), Allowance(0.0005, 0.04)),
    "hit_rate": _Defaults(Allowance(0.02, 0), Allowance(0.002, 0)),
    "gutter_hit_rate": _Defaults(Allowance(0.1, 0), Allowance(0.02, 0)),
    "achieved_rate_per_s": _Defaults(Allowance(1, 0.05), Allowance(0.2, 0.005)),
}


def noise_floor(metric: Metric, baseline: float) -> float:
    """A few runs can agree by luck, so no figure is taken to be steadier than this."""
    return _DEFAULTS.get(metric, _COUNT).noise_floor.at(baseline)


def compressed(metric: Metric, value: float) -> float:
    """Linear near zero and logarithmic beyond, because noise grows with a figure's size."""
    return math.asinh(value / _DEFAULTS.get(metric, _COUNT).tolerance.amount)


class Tolerances:
    """The defaults, with overrides such as `window_p50_ms=5` or `db_read_share=20%`."""

    def __init__(self, overrides: Iterable[str] = ()) -> None:
        self._overrides: dict[str, Allowance] = {}
        for override in overrides:
            match = _OVERRIDE.fullmatch(override)
            if not match or (match[3] == "ms" and not match[1].endswith("_ms")):
                raise InputError(
                    f"--tolerance {override}: give METRIC=AMOUNT or METRIC=PERCENT%, "
                    "such as window_p50_ms=5 or db_read_share=20%"
                )
            metric, number = match[1], float(match[2])
            if metric not in get_args(Metric):
                raise InputError(
                    f"--tolerance {override}: no such metric. "
                    f"Choose from {', '.join(get_args(Metric))}"
                )
            given = self._overrides.get(metric, Allowance(0, 0))
            self._overrides[metric] = (
                given._replace(share=number / 100)
                if match[3] == "%"
                else given._replace(amount=number)
            )

    def at(self, metric: Metric, baseline: float) -> float:
        """How much worse than `baseline` is still fine."""
        return self._overrides.get(metric, _DEFAULTS.get(metric, _COUNT).tolerance).at(baseline)
