"""When each request is due and what it asks for: a pure function of the workload and the seed."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cachelab.spec.base import to_ns
from cachelab.spec.workload import Mix, Workload

KINDS = tuple(Mix.model_fields)
_SLICE_NS = 100_000_000
_SLICE_ARRIVALS = 2000


class Slice(NamedTuple):
    """Consecutive requests, a column per attribute."""

    offsets_ns: list[int]
    kinds: list[int]
    """Indexes into `KINDS`."""
    keys: list[int]
    sessions: list[int]
    """A session's region is `regions[session // workload.sessions]`."""
    multi_get_keys: list[list[int]]
    """The keys of each multi-get, in order."""
    key_count: int
    """Keys seeded or inserted so far, by any worker."""


class Schedule:
    """Every worker draws the same schedule and keeps its share, so their number changes nothing."""

    def __init__(self, workload: Workload, regions: Sequence[str], seed: int) -> None:
        self._workload = workload
        self._random = np.random.default_rng([abs(seed), seed < 0])
        self._regions = _cumulative(list(workload.region_shares(regions).values()))
        self._kinds = _cumulative([getattr(workload.mix, kind) for kind in KINDS])
        unscanned = workload.keys - workload.scanned_keys
        popularity = np.arange(1, unscanned + 1, dtype=np.float64) ** -workload.zipf
        if workload.hot_key_share and unscanned > 1:
            popularity[1:] *= (1 - workload.hot_key_share) / popularity[1:].sum()
            popularity[0] = workload.hot_key_share
        self._keys = self._multi_get_keys = _cumulative(popularity)
        if workload.scanned_keys:
            self._multi_get_keys = _cumulative([0] * unscanned + [1] * workload.scanned_keys)

    def slices(self, duration: timedelta, worker: int = 0, workers: int = 1) -> Iterator[Slice]:
        """One worker's requests, a little at a time."""
        workload, key_count = self._workload, self._workload.keys
        for arrivals_ns in self._arrivals(duration):
            arrivals = len(arrivals_ns)
            sessions = self._draw(self._regions, arrivals) * workload.sessions
            sessions += self._random.integers(workload.sessions, size=arrivals)
            offsets_ns = arrivals_ns.repeat(workload.burst)
            sessions = sessions.repeat(workload.burst)
            kinds = self._draw(self._kinds, len(sessions))
            keys = self._draw(self._keys, len(sessions))

            # Absent reads aim just past the inserted keys, so that inserts meet cached absences.
            inserts = kinds == KINDS.index("insert")
            next_new = key_count + inserts.cumsum() - inserts
            keys = np.where(inserts, next_new, keys)
            keys = np.where(kinds == KINDS.index("absent_read"), next_new + keys, keys)
            key_count += int(inserts.sum())

            multi_gets = kinds == KINDS.index("multi_get")
            shape = (int(multi_gets.sum()), workload.multi_get_keys)
            several = self._draw(self._multi_get_keys, shape)
            mine = self._random.random(len(sessions)) * workers // 1 == worker
            yield Slice(
                offsets_ns[mine].tolist(),
                kinds[mine].tolist(),
                keys[mine].tolist(),
                sessions[mine].tolist(),
                several[mine[multi_gets]].tolist(),
                key_count,
            )

    def _arrivals(self, duration: timedelta) -> Iterator[NDArray[np.int64]]:
        """Random as Poisson arrivals are within a slice, but with the exact count over time."""
        changes = [(to_ns(at), rate) for at, rate in self._workload.rate_changes() if at < duration]
        ends_ns = [at_ns for at_ns, _ in changes[1:]] + [to_ns(duration)]
        owed = 0.5
        for (from_ns, rate), end_ns in zip(changes, ends_ns, strict=False):
            if rate == 0:
                continue
            length_ns = int(min(_SLICE_NS, _SLICE_ARRIVALS / rate * 1e9))
            for first_ns in range(from_ns, end_ns, length_ns):
                last_ns = min(first_ns + length_ns, end_ns)
                count, owed = divmod(
                    owed + rate / self._workload.burst * (last_ns - first_ns) / 1e9, 1
                )
                if count:
                    yield np.sort(self._random.integers(first_ns, last_ns, size=int(count)))

    def _draw(self, shares: NDArray[np.float64], size: int | tuple[int, int]) -> NDArray[np.int64]:
        return shares.searchsorted(self._random.random(size), side="right")


def _cumulative(weights: Sequence[float] | NDArray[np.float64]) -> NDArray[np.float64]:
    sums = np.cumsum(weights, dtype=np.float64)
    sums /= sums[-1]
    return sums
