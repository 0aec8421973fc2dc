"""The load on Postgres, from its own counters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from cachelab.checks.counters import GAP_NS, Bounds, ReadCounter, Times, counter_steps
from cachelab.checks.evidence import Evidence
from cachelab.checks.operations import IS_READ
from cachelab.checks.result import Reading
from cachelab.checks.timeline import NEVER_NS, SECOND_NS, Scope, Span
from cachelab.history.schema import DATABASE_SAMPLES, UNFINISHED_READS


class Server(NamedTuple):
    """A Postgres node, as sampled."""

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


def find_servers(evidence: Evidence) -> list[Server]:
    """Every Postgres node that was sampled."""
    steps = counter_steps(evidence.table(DATABASE_SAMPLES), "reads")
    if steps.is_empty():
        return []
    load = evidence.timeline.load
    source, end_ns = pl.col("source"), pl.col("end_ns")
    quiet = Span(
        *evidence.operations.lazy()
        .filter(IS_READ, source != "load")
        .select(
            end_ns.filter(source == "setup", end_ns <= load.start_ns).max().fill_null(-NEVER_NS),
            pl.col("start_ns").filter(source == "sweep").min().fill_null(NEVER_NS),
        )
        .collect()
        .row(0)
    )
    unfinished = evidence.table(UNFINISHED_READS)
    servers = []
    for own in steps.sort("node", maintain_order=True).partition_by("node"):
        name, last_ns = own["node"][0], own["time_ns"][-1]
        counter = ReadCounter(own, unfinished.filter(node=name)["time_ns"], load, quiet)
        # A server that a fault took down is expected back soon after the healing.
        ends = (Span(last_ns, last_ns + SECOND_NS), Span(load.end_ns - SECOND_NS, load.end_ns))
        stayed_down = all(_was_down(evidence, name, span) for span in ends)
        stops = last_ns < load.end_ns - GAP_NS and not stayed_down
        long_gaps = counter.gaps.filter(
            pl.col("time_ns") - pl.col("from_ns") > SECOND_NS, pl.col("restarted").ne_missing(True)
        )
        gaps = map(Span, long_gaps["from_ns"], long_gaps["time_ns"])
        unwatched = [gap for gap in gaps if not _was_down(evidence, name, gap)]
        blind_from_ns = last_ns if stops else NEVER_NS
        servers.append(Server(name, own["region"][0], counter, blind_from_ns, unwatched))
    return servers


def _was_down(evidence: Evidence, node: str, span: Span) -> bool:
    """Whether a fault had hold of a node, or a failover had deposed it."""
    assert evidence.manifest
    return any(
        node in fault.nodes and _overlap(span, Span(fault.start_ns, fault.end_ns or NEVER_NS))
        for fault in evidence.manifest.faults
    ) or any(
        failover.old_primary == node and (failover.fenced_ns or failover.promoted_ns) < span.end_ns
        for failover in evidence.manifest.failovers
    )


def _overlap(one: Span, other: Span) -> bool:
    return one.start_ns < other.end_ns and other.start_ns < one.end_ns


def servers_in(servers: list[Server], scope: Scope) -> list[Server]:
    """The servers that stand in a scope's region."""
    return [server for server in servers if scope.region in (None, server.region)]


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


def busiest_second(server: Server, span: Span) -> Peak:
    """The sliding second within `span` that has the most reads."""
    starts = second_starts(server, span)
    lower, upper = reads_between([server], starts, np.minimum(starts + SECOND_NS, span.end_ns))
    peaks = [(float(lower.max()), int(starts[lower.argmax()]))]
    peaks += [(share, gap.start_ns) for share, gap in server.reads.even_shares(span)]
    reads, start_ns = max(peaks)
    return Peak(reads, float(upper.max()), start_ns, server)


def database_readings(evidence: Evidence, servers: list[Server]) -> Iterator[Reading]:
    """`db_reads_peak_per_s`, `db_read_share` and `db_connections_peak`."""
    timeline = evidence.timeline
    all_samples = evidence.table(DATABASE_SAMPLES)
    sampled = {server.name for server in servers}
    nodes = evidence.manifest.nodes if evidence.manifest else []
    missing = {node.region for node in nodes if node.role == "db" and node.name not in sampled}
    for scope in timeline.scopes():
        own, spans = servers_in(servers, scope), timeline.spans(scope.phase)
        samples = timeline.select(all_samples, Scope(scope.region))
        samples = samples.filter(timeline.within(scope.phase, pl.col("time_ns")))
        if samples.is_empty() or not own:
            yield scope.exact("db_reads_peak_per_s", None, 0)
            yield scope.exact("db_read_share", None, 0)
            yield scope.exact("db_connections_peak", None, 0)
            continue
        complete = not any(scope.region in (None, region) for region in missing) and all(
            server.blind_from_ns >= spans[-1].end_ns for server in own
        )

        peaks = [busiest_second(server, span) for server in own for span in spans]
        peak = max(peaks, key=lambda peak: peak.reads)
        yield scope.bounded(
            "db_reads_peak_per_s",
            round(peak.reads),
            round(max(peak.upper for peak in peaks)) if complete else None,
            samples.height,
            f"{peak.server.name} in the second from {timeline.moment(peak.start_ns)}",
        )

        if keys := evidence.request_counts[scope]["keys_read"]:
            lower, upper = (float(bound.sum()) for bound in reads_between(own, *np.array(spans).T))
            counted = f"{lower:,.0f} queries for {keys:,} reads"
            most = upper / keys if complete else None
            yield scope.bounded("db_read_share", lower / keys, most, keys, counted)
        else:
            yield scope.exact("db_read_share", None, 0)

        gaps = (gap for server in own for gap in server.unwatched)
        watched = complete and not any(_overlap(gap, span) for gap in gaps for span in spans)
        busiest = samples.row(samples["connections"].arg_max() or 0, named=True)
        yield scope.bounded(
            "db_connections_peak",
            busiest["connections"],
            busiest["connections"] if watched else None,
            samples.height,
            f"{busiest['node']} at {timeline.moment(busiest['time_ns'])}",
        )
