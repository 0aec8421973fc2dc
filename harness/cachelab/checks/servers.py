"""The sampled servers of a tier, Postgres or cache, and their busiest seconds."""

from typing import NamedTuple

import numpy as np
import polars as pl

from cachelab.checks.counters import GAP_NS, Bounds, ReadCounter, Times
from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Reading
from cachelab.checks.timeline import NEVER_NS, SECOND_NS, Scope, Span
from cachelab.spec.invariant import Metric, Phase

_RESIZING_FAULTS = ("add-node", "remove-node")


class Server(NamedTuple):
    """A node, as sampled."""

    name: str
    region: str
    reads: ReadCounter
    blind_from_ns: int
    """When its samples stop for no known reason; NEVER_NS if they last."""
    unwatched: list[Span]
    """Long gaps in its samples that no fault or restart accounts for."""


class Peak(NamedTuple):
    """A server's busiest second."""

    reads: float
    upper: float
    start_ns: int
    server: Server


class Tier:
    """The servers that have one of `roles`."""

    def __init__(
        self,
        evidence: Evidence,
        roles: tuple[str, ...],
        steps: pl.DataFrame,
        uncounted: pl.DataFrame,
    ) -> None:
        """`steps` has the `reads` since each node's last sample. `uncounted` are further ones."""
        self._timeline = evidence.timeline
        self._faults = evidence.timeline.faults or []
        self._failovers = evidence.failovers
        self._planned = {node.name: node.region for node in evidence.nodes if node.role in roles}
        self._resizable = "cache" in roles
        self._steps = steps.filter(self._timeline.within(None, pl.col("time_ns")))
        self._peaks: dict[tuple[str, Span], Peak] = {}
        further, none = uncounted.partition_by("node", as_dict=True), uncounted.clear()
        self.servers = [
            self._server(own, further.get(node, none)["time_ns"], evidence.load_alone)
            for node, own in sorted(steps.partition_by("node", as_dict=True).items())
        ]
        self._sample_counts = self._timeline.tally(self._steps, "time_ns")

    def standing_in(self, scope: Scope) -> list[Server]:
        """The servers of a scope's region."""
        return [server for server in self.servers if scope.region in (None, server.region)]

    def samples_in(self, scope: Scope) -> pl.DataFrame:
        """The samples taken in a scope during the load."""
        return self._timeline.select(self._steps, scope, "time_ns")

    def is_complete(self, scope: Scope) -> bool:
        """Whether every server was sampled to the scope's end, unless a fault had it down."""
        sampled = {server.name for server in self.servers}
        end_ns = self._timeline.spans(scope.phase)[-1].end_ns
        return all(server.blind_from_ns >= end_ns for server in self.standing_in(scope)) and all(
            name in sampled or self._stayed_down(name, region, self._timeline.load.start_ns)
            for name, region in self._planned.items()
            if scope.region in (None, region)
        )

    def peaks(self, server: Server, phase: Phase | None) -> list[Peak]:
        """A server's busiest second in each stretch of a phase."""
        spans = self._timeline.spans(phase)
        for span in spans:
            if (server.name, span) not in self._peaks:
                self._peaks[server.name, span] = _busiest_second(server, span)
        return [self._peaks[server.name, span] for span in spans]

    def peak_reading(self, metric: Metric, scope: Scope) -> Reading:
        """The most that one server took in any sliding second."""
        if not (samples := self._sample_counts[scope]["rows"]):
            return scope.exact(metric, None, 0)
        peaks = [peak for one in self.standing_in(scope) for peak in self.peaks(one, scope.phase)]
        peak = max(peaks, key=lambda peak: peak.reads)
        return scope.bounded(
            metric,
            round(peak.reads),
            round(max(peak.upper for peak in peaks)) if self.is_complete(scope) else None,
            samples,
            f"{peak.server.name} in the second from {self._timeline.moment(peak.start_ns)}",
        )

    def _server(self, steps: pl.DataFrame, uncounted_ns: pl.Series, quiet: Span) -> Server:
        name, region, last_ns = steps["node"][0], steps["region"][0], steps["time_ns"][-1]
        load = self._timeline.load
        counter = ReadCounter(steps, uncounted_ns, load, quiet)
        stops = last_ns < load.end_ns - GAP_NS and not self._stayed_down(name, region, last_ns)
        unwatched = [
            gap
            for gap, _, restarted in counter.gaps
            if gap.end_ns - gap.start_ns > SECOND_NS
            and not (restarted or self._was_down(name, region, gap))
        ]
        return Server(name, region, counter, last_ns if stops else NEVER_NS, unwatched)

    def _stayed_down(self, node: str, region: str, since_ns: int) -> bool:
        """A server that a fault took down is expected back soon after the healing."""
        end_ns = self._timeline.load.end_ns
        was_added = self._resizable and bool(self._planned) and node not in self._planned
        return self._was_down(node, region, Span(since_ns, since_ns + SECOND_NS)) and (
            was_added or self._was_down(node, region, Span(end_ns - SECOND_NS, end_ns))
        )

    def _was_down(self, node: str, region: str, span: Span) -> bool:
        """Whether a fault had hold of a node or was resizing its tier, or it had been deposed."""
        return any(
            span.overlaps(Span(fault.start_ns, fault.end_ns or NEVER_NS))
            for fault in self._faults
            if node in fault.nodes
            or (self._resizable and fault.kind in _RESIZING_FAULTS and region in fault.regions)
        ) or any(
            (failover.fenced_ns or failover.promoted_ns) < span.end_ns
            for failover in self._failovers
            if failover.old_primary == node
        )


def reads_between(servers: list[Server], start_ns: Times, end_ns: Times) -> Bounds:
    """The reads that several servers took together in each stretch."""
    lower, upper = np.zeros(len(start_ns)), np.zeros(len(start_ns))
    for server in servers:
        own = server.reads.between(start_ns, end_ns)
        lower += own.lower
        upper += np.where(end_ns > server.blind_from_ns, np.inf, own.upper)
    return Bounds(lower, upper)


def second_starts(server: Server, span: Span) -> Times:
    """Where in `span` the busiest second may start: it has a sample at one end, or just inside."""
    edges = server.reads.edges_ns()
    starts = np.concatenate([edges, edges - 1, edges - SECOND_NS, edges - SECOND_NS + 1])
    last_ns = max(span.start_ns, span.end_ns - SECOND_NS)
    inside = starts[(starts > span.start_ns) & (starts < last_ns)]
    return np.sort(np.append(inside, [span.start_ns, last_ns]))


def _busiest_second(server: Server, span: Span) -> Peak:
    """The sliding second within `span` that has the most reads."""
    starts = second_starts(server, span)
    lower, upper = reads_between([server], starts, np.minimum(starts + SECOND_NS, span.end_ns))
    peaks = [(float(lower.max()), int(starts[lower.argmax()]))]
    peaks += [(share, gap.start_ns) for share, gap in server.reads.even_shares(span)]
    reads, start_ns = max(peaks)
    return Peak(reads, float(upper.max()), start_ns, server)
