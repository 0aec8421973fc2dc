"""`report.json`: the verdict and the figures behind it."""

from collections.abc import Iterable
from typing import Literal

from cachelab.history.manifest import FaultRecord, Record
from cachelab.spec.invariant import Invariant, Metric, Phase

REPORT_FORMAT = 1

Verdict = Literal["pass", "fail", "inconclusive"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 3}

Metrics = dict[Metric, int | float | None]
"""What was not measured is None, never 0. Counts stay integers."""


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """A failure outweighs a doubt, and nothing at all is inconclusive."""
    return max(verdicts, key=("pass", "inconclusive", "fail").index, default="inconclusive")


class Reading(Record):
    """One metric over one region (None: all) and one phase (None: the whole run)."""

    metric: Metric
    region: str | None
    phase: Phase | None
    value: int | float | None
    """What the evidence proves: for a window, the lower bound."""
    upper: int | float | None
    """The most that it can be: `value` if exact, None if a window was still open."""
    samples: int
    worst: str | None = None
    """The worst offender, in a few words."""


class InvariantResult(Record):
    """An invariant, and what was seen."""

    invariant: Invariant
    status: Literal["holds", "broken", "inconclusive", "known", "fixed", "skipped"]
    """`known`: marked known, and broken. `fixed`: marked known, but it holds."""
    seen: int | float | None
    detail: str = ""
    """The worst offender, or why it could not be judged."""


class Slab(Record):
    """One slab class of one memcached server, as the load ended."""

    node: str
    slab_class: int
    chunk_bytes: int
    pages: int
    used_chunks: int
    evictions: int
    """During the load."""


class Report(Record):
    """A run, judged."""

    format: int = REPORT_FORMAT
    name: str
    verdict: Verdict
    metrics: Metrics
    regions: dict[str, Metrics]
    invariants: list[InvariantResult]
    faults: list[FaultRecord]
    load_start_ns: int | None = None
    readings: list[Reading]
    """Every metric by region and phase."""
    slabs: list[Slab] = []
    doubts: list[str]
    """Why the run cannot vouch. Any doubt turns a pass into inconclusive."""
    notes: list[str]
