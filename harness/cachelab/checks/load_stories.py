"""Explain a breach that concerns the load as a whole: database load, errors, latency or rate."""

import polars as pl

from cachelab.checks.cache import SERVED_NS, cache_tier
from cachelab.checks.database import database_tier
from cachelab.checks.evidence import IS_CACHE_READ, IS_TIMED_READ, Evidence
from cachelab.checks.explanation import Explanation, Step, with_faults
from cachelab.checks.result import InvariantResult
from cachelab.checks.servers import Tier
from cachelab.checks.timeline import MILLISECOND_NS, NEVER_NS, SECOND_NS, Scope
from cachelab.checks.traffic import LATENCY_NS
from cachelab.history.schema import STATEMENTS
from cachelab.spec.invariant import describe_scope

_MOST_LISTED = 5


def explain_load(evidence: Evidence, result: InvariantResult) -> Explanation:
    """What stood out for the metric, among the faults."""
    invariant, timeline = result.invariant, evidence.timeline
    metric, scope = invariant.metric, Scope(invariant.region, invariant.phase)
    steps, statements = [], []
    if metric.startswith("db_") or metric == "recovery_ms":
        steps += _peak_steps(database_tier(evidence), scope, "reads")
        statements = _top_statements(evidence, scope)
    if metric in ("error_rate", "recovery_ms", "achieved_rate_per_s"):
        steps += _error_steps(evidence, scope)
    if metric == "read_p99_ms":
        steps += _slowest_read_steps(evidence, scope, IS_TIMED_READ, LATENCY_NS)
    if metric == "cache_read_p99_ms":
        steps += _slowest_read_steps(evidence, scope, IS_CACHE_READ, SERVED_NS)
    if metric == "cache_node_peak_per_s":
        steps += _peak_steps(cache_tier(evidence), scope, "lookups")
    too_high = invariant.max is not None and (result.seen or 0) > invariant.max
    limit = f"above {invariant.max:,.10g}" if too_high else f"below {invariant.min:,.10g}"
    return Explanation(
        title=f"{metric}: {result.seen:,.6g}{describe_scope(*scope)}, {limit}",
        metric=metric,
        region=scope.region,
        evidence=f"{result.detail}." if result.detail else "No single operation is to blame.",
        steps=with_faults(steps, timeline, -NEVER_NS, NEVER_NS),
        statements=statements,
    )


def _peak_steps(tier: Tier, scope: Scope, unit: str) -> list[Step]:
    steps = []
    for server in tier.standing_in(scope):
        peak = max(tier.peaks(server, scope.phase), key=lambda peak: peak.reads)
        if peak.reads >= 1:
            text = f"{server.name} takes {peak.reads:,.0f} {unit} in its busiest second"
            steps.append(Step(time_ns=peak.start_ns, text=text))
    return steps


def _top_statements(evidence: Evidence, scope: Scope) -> list[tuple[str, int]]:
    statements = evidence.timeline.select(evidence.table(STATEMENTS), Scope(scope.region))
    top = statements.group_by("query").agg(pl.sum("calls")).sort(-pl.col("calls"), "query")
    return list(top.head(_MOST_LISTED).iter_rows())


def _error_steps(evidence: Evidence, scope: Scope) -> list[Step]:
    failed = evidence.timeline.select(evidence.load.filter("failed").collect(), scope, "due_ns")
    single = pl.col("request").is_null()
    failed = failed.filter(single | pl.struct("request", "due_ns").is_first_distinct())
    errors = (
        failed.group_by(pl.col("error").cast(pl.String).fill_null("no reason recorded"))
        .agg(count=pl.len(), first_ns=pl.min("due_ns"), last_ns=pl.max("due_ns"))
        .sort("count", "error", descending=[True, False])
    )
    return [
        Step(
            time_ns=first_ns,
            text=f"{count:,} x {error} (over {(last_ns - first_ns) / SECOND_NS:.2f} s)",
        )
        for error, count, first_ns, last_ns in errors.head(_MOST_LISTED).iter_rows()
    ]


def _slowest_read_steps(
    evidence: Evidence, scope: Scope, among: pl.Expr, latency: pl.Expr
) -> list[Step]:
    reads = evidence.timeline.select(evidence.requests.filter(among), scope, "due_ns")
    slowest = reads.select("due_ns", latency_ns=latency).top_k(1, by="latency_ns")
    return [
        Step(
            time_ns=due_ns,
            text=f"the slowest read is due, and takes {latency_ns / MILLISECOND_NS:,.0f} ms",
        )
        for due_ns, latency_ns in slowest.iter_rows()
    ]
