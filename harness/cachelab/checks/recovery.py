"""How long after a fault began errors and database load were back to normal for good."""

from collections.abc import Iterator

import numpy as np

from cachelab.checks.counters import Counts, Times
from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Reading
from cachelab.checks.servers import Server, Tier, reads_between
from cachelab.checks.timeline import MILLISECOND_NS, SECOND_NS, Scope, Span

_STEP_NS = 10 * MILLISECOND_NS
_SHORTEST_BASELINE_NS = SECOND_NS // 2
_SPARE_QUERIES = 5  # so that a database that was idle may take a stray query


def recovery_readings(evidence: Evidence, databases: Tier) -> Iterator[Reading]:
    """`recovery_ms`, for the slowest recovery of the run."""
    timeline = evidence.timeline
    before = timeline.phases.get("before", [Span(0, 0)])[0]
    starts = [outage.start_ns for outage in timeline.outages]
    watches = list(map(Span, starts, [*starts[1:], timeline.load.end_ns]))
    requests = evidence.requests.select("region", "due_ns", "failed")
    for scope in timeline.scopes(by_phase=False):
        own = timeline.select(requests, Scope(scope.region)) if watches else requests.clear()
        due_ns = own["due_ns"].sort().to_numpy()
        failed_ns = own.filter("failed")["due_ns"].sort().to_numpy()
        baseline = np.diff(np.searchsorted(due_ns, before))[0]
        if not baseline or before.end_ns - before.start_ns < _SHORTEST_BASELINE_NS:
            yield scope.exact("recovery_ms", None, 0)
            continue
        found = [
            (*_recovery_ms(watch, before, due_ns, failed_ns, databases.standing_in(scope)), watch)
            for watch in watches
        ]
        lower, _, watch = max(found)
        upper = max(upper for _, upper, _ in found)
        worst = f"the fault at {timeline.moment(watch.start_ns)}"
        yield scope.bounded(
            "recovery_ms", lower, upper if np.isfinite(upper) else None, len(found), worst
        )


def _recovery_ms(
    watch: Span, before: Span, due_ns: Times, failed_ns: Times, servers: list[Server]
) -> tuple[float, float]:
    """Bounds on the last moment from which the following second was worse than `before`."""
    # The baseline goes first, so that one pass counts it and every second after the fault.
    starts = np.append(before.start_ns, np.arange(watch.start_ns, watch.end_ns, _STEP_NS))
    ends = np.append(before.end_ns, np.minimum(starts[1:] + SECOND_NS, watch.end_ns))
    requests = np.searchsorted(due_ns, ends) - np.searchsorted(due_ns, starts)
    errors = np.searchsorted(failed_ns, ends) - np.searchsorted(failed_ns, starts)
    baseline_s = (before.end_ns - before.start_ns) / SECOND_NS
    # Stretches cut short by the end keep a whole second's allowance, or chance would exceed it.
    usual_errors = np.maximum(requests * errors[0] / requests[0], errors[0] / baseline_s)
    erring = errors > _tolerated(usual_errors)
    queries = reads_between(servers, starts, ends)
    most_queries = _tolerated(queries.lower[:1] / baseline_s) + _SPARE_QUERIES

    proven = np.flatnonzero((erring | (queries.lower > most_queries))[1:])
    possible = np.flatnonzero((erring | (queries.upper > most_queries))[1:])
    lower_ns = int(proven[-1]) * _STEP_NS if len(proven) else 0
    upper_ns = int(possible[-1] + 1) * _STEP_NS if len(possible) else 0
    calm_from_ns = watch.start_ns + upper_ns
    calm_requests = np.diff(np.searchsorted(due_ns, [calm_from_ns, watch.end_ns]))[0]
    stayed = servers and calm_requests > 0 and watch.end_ns - calm_from_ns >= SECOND_NS
    return lower_ns / MILLISECOND_NS, upper_ns / MILLISECOND_NS if stayed else np.inf


def _tolerated(expected: Counts) -> Counts:
    """A quarter more than usual, plus four standard deviations of a Poisson count."""
    return np.asarray(1.25 * expected + 4 * np.sqrt(expected))
