"""Turn samples of a server's cumulative counter into counts over any stretch of time."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cachelab.checks.timeline import MILLISECOND_NS, NEVER_NS, SECOND_NS, Span

GAP_NS = 250 * MILLISECOND_NS
"""Between samples closer than this, counts are spread evenly. Further apart, they are bounded."""

Times = NDArray[np.int64]
Counts = NDArray[np.float64]


class Bounds(NamedTuple):
    """The least and the most that the samples allow."""

    lower: Counts
    upper: Counts


class Gap(NamedTuple):
    """Two samples between which a count cannot be spread evenly."""

    span: Span
    reads: int
    restarted: bool


def counter_steps(
    samples: pl.DataFrame, *counters: str, of: tuple[str, ...] = ("node",)
) -> pl.DataFrame:
    """What each counter gained from `from_ns` to `time_ns`, given samples in order of time.

    `from_ns` is null for a node's first sample, which shows all that it had counted until then.
    """

    def previous(column: str) -> pl.Expr:
        return pl.col(column).shift().over(of)

    continued = pl.col("incarnation") == previous("incarnation")
    return samples.drop_nulls(counters).with_columns(
        *(
            pl.when(continued & (pl.col(name) >= previous(name)))
            .then(pl.col(name) - previous(name))
            .otherwise(name)
            .alias(name)
            for name in counters
        ),
        from_ns=previous("time_ns"),
        restarted=~continued,
    )


class ReadCounter:
    """One server's read queries, or lookups, during the load."""

    def __init__(self, steps: pl.DataFrame, unfinished_ns: pl.Series, load: Span, quiet: Span):
        """`quiet` is the load, widened to the end of the warm-up and the start of the sweep."""
        to_ns, reads = steps["time_ns"].to_numpy(), steps["reads"].to_numpy()
        # If sampling began late, the first count may be the load's or may be older.
        late = to_ns[0] > load.start_ns + GAP_NS
        from_ns = np.append(load.start_ns - 1 if late else NEVER_NS, to_ns[:-1])
        inside = (to_ns > load.start_ns) & (from_ns < load.end_ns)
        from_ns, to_ns, reads = from_ns[inside], to_ns[inside], reads[inside]
        even = (to_ns - from_ns <= GAP_NS) & (from_ns >= quiet.start_ns) & (to_ns <= quiet.end_ns)
        self._samples_ns = to_ns
        self._origin_ns = load.start_ns
        self._even_ns = np.append(from_ns[0] if len(from_ns) else load.start_ns, to_ns).clip(*load)
        self._even_offsets_ns = (self._even_ns - self._origin_ns).astype(float)
        self._even_total = _running_total(reads * even)
        self._gap_from_ns, self._gap_to_ns = from_ns[~even], to_ns[~even]
        self._gap_total = _running_total(reads[~even])
        restarted = steps["restarted"].fill_null(False).to_numpy()[inside]
        columns = (column[~even].tolist() for column in (from_ns, to_ns, reads, restarted))
        self.gaps = [Gap(Span(*row[:2]), *row[2:]) for row in zip(*columns, strict=True)]
        self._unfinished_ns = unfinished_ns.to_numpy()

    def edges_ns(self) -> Times:
        """The times at which the count's slope changes."""
        return np.concatenate([self._even_ns, self._unfinished_ns])

    def sampled_between(self, start_ns: Times, end_ns: Times) -> NDArray[np.bool_]:
        """Whether each stretch has a sample in it, or is followed closely by one."""
        return np.searchsorted(self._samples_ns, start_ns) < np.searchsorted(
            self._samples_ns, end_ns + GAP_NS
        )

    def even_shares(self, span: Span) -> list[tuple[float, Span]]:
        """However a gap's reads were spread, one of its seconds had at least an even share."""
        return [
            (reads / math.ceil((gap.end_ns - gap.start_ns) / SECOND_NS), gap)
            for gap, reads, _ in self.gaps
            if span.start_ns <= gap.start_ns < gap.end_ns <= span.end_ns
        ]

    def between(self, start_ns: Times, end_ns: Times) -> Bounds:
        """The reads in each stretch. A gap's reads may all have come at its worst moment."""

        def certain_by(time_ns: Times) -> Counts:
            even = np.interp(time_ns - self._origin_ns, self._even_offsets_ns, self._even_total)
            return np.asarray(even + np.searchsorted(self._unfinished_ns, time_ns))

        def in_gaps(first: NDArray[np.intp], last: NDArray[np.intp]) -> Counts:
            return np.maximum(self._gap_total[last] - self._gap_total[first], 0)

        certain = certain_by(end_ns) - certain_by(start_ns)
        if not self.gaps:
            return Bounds(certain, certain)
        inside = in_gaps(
            np.searchsorted(self._gap_from_ns, start_ns),
            np.searchsorted(self._gap_to_ns, end_ns, side="right"),
        )
        touching = in_gaps(
            np.searchsorted(self._gap_to_ns, start_ns, side="right"),
            np.searchsorted(self._gap_from_ns, end_ns),
        )
        return Bounds(certain + inside, certain + touching)


def _running_total(counts: NDArray[np.int64]) -> Counts:
    return np.append(0.0, np.cumsum(counts))
