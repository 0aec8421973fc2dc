"""The load on Postgres, from its own counters."""

from collections.abc import Iterator

import numpy as np

from cachelab.checks.counters import counter_steps
from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Reading
from cachelab.checks.servers import Tier, reads_between
from cachelab.history.schema import DATABASE_SAMPLES, UNFINISHED_READS


def database_tier(evidence: Evidence) -> Tier:
    """The Postgres nodes, with their read queries."""
    steps = counter_steps(evidence.table(DATABASE_SAMPLES), "reads")
    return Tier(evidence, ("db",), steps, evidence.table(UNFINISHED_READS))


def database_readings(evidence: Evidence, tier: Tier) -> Iterator[Reading]:
    """`db_reads_peak_per_s`, `db_read_share` and `db_connections_peak`."""
    timeline = evidence.timeline
    for scope in timeline.scopes():
        yield tier.peak_reading("db_reads_peak_per_s", scope)
        if (samples := tier.samples_in(scope)).is_empty():
            yield scope.exact("db_read_share", None, 0)
            yield scope.exact("db_connections_peak", None, 0)
            continue
        own, spans = tier.standing_in(scope), timeline.spans(scope.phase)
        complete = tier.is_complete(scope)

        if keys := evidence.request_counts[scope]["keys_read"]:
            lower, upper = (float(bound.sum()) for bound in reads_between(own, *np.array(spans).T))
            counted = f"{lower:,.0f} queries for {keys:,} reads"
            most = upper / keys if complete else None
            yield scope.bounded("db_read_share", lower / keys, most, keys, counted)
        else:
            yield scope.exact("db_read_share", None, 0)

        gaps = (gap for server in own for gap in server.unwatched)
        watched = complete and not any(gap.overlaps(span) for gap in gaps for span in spans)
        busiest = samples.row(samples["connections"].arg_max() or 0, named=True)
        yield scope.bounded(
            "db_connections_peak",
            busiest["connections"],
            busiest["connections"] if watched else None,
            samples.height,
            f"{busiest['node']} at {timeline.moment(busiest['time_ns'])}",
        )
