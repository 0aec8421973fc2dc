"""Pick a report's worst breaches, and explain each."""

from itertools import zip_longest

import polars as pl

from cachelab.checks.durability import lost_writes, stuck_reads, wrong_finals
from cachelab.checks.evidence import Evidence
from cachelab.checks.explanation import Explanation
from cachelab.checks.key_stories import explain_key, rows_of_keys
from cachelab.checks.load_stories import explain_load
from cachelab.checks.result import InvariantResult, Report
from cachelab.checks.sessions import session_violations
from cachelab.checks.sources import IS_PHANTOM, IS_STALE
from cachelab.checks.timeline import Scope
from cachelab.checks.trail import Row
from cachelab.checks.windows import WINDOW_PERCENTILES, find_windows, select_windows
from cachelab.spec.invariant import Metric


def explain_evidence(evidence: Evidence, report: Report, most: int = 5) -> list[Explanation]:
    """The worst breaches, taking each broken invariant in turn; with none, the worst staleness."""
    breaches = [result for result in report.invariants if result.status == "broken"]
    breaches += [result for result in report.invariants if result.status == "known"]
    queues: list[list[InvariantResult | tuple[Metric, Row]]] = []
    for result in breaches:
        metric = result.invariant.metric
        scope = Scope(result.invariant.region, result.invariant.phase)
        queues.append(
            [(metric, row) for row in _offenders(evidence, metric, scope, most)] or [result]
        )
    if not breaches:
        worst = _offenders(evidence, "staleness_max_ms", Scope(), 1)
        queues.append([("staleness_max_ms", row) for row in worst])

    chosen: dict[object, InvariantResult | tuple[Metric, Row]] = {}
    for turn in zip_longest(*queues):
        for item in filter(None, turn):
            # One read often breaks several invariants.
            same = (item[1]["key"], item[1]["start_ns"]) if isinstance(item, tuple) else id(item)
            chosen.setdefault(same, item)
    items = list(chosen.values())[:most]
    keys = [item[1]["key"] for item in items if isinstance(item, tuple)]
    rows = rows_of_keys(evidence, keys) if keys else pl.DataFrame()
    return [
        explain_key(evidence, rows, *item)
        if isinstance(item, tuple)
        else explain_load(evidence, item)
        for item in items
    ]


def _offenders(evidence: Evidence, metric: Metric, scope: Scope, most: int) -> list[Row]:
    """The worst operations behind a metric, one per key; none for a metric of the whole load."""
    if metric in WINDOW_PERCENTILES:
        windows = select_windows(evidence, find_windows(evidence), scope)
        last_stale = windows.select(
            "key", "region", start_ns=pl.col("written_ns") + pl.col("lower_ns")
        )
        stale = evidence.reads.filter(IS_STALE)
        found = stale.join(last_stale, on=last_stale.columns, how="semi", nulls_equal=True)
    elif (operations := _offending_operations(evidence, metric)) is not None:
        found = evidence.timeline.select(operations, scope)
    else:
        return []
    worst_first = [-pl.col("staleness_ns")] if "staleness_ns" in found else []
    found = found.sort(*worst_first, "start_ns", "key")
    return found.unique("key", keep="first", maintain_order=True).head(most).to_dicts()


def _offending_operations(evidence: Evidence, metric: Metric) -> pl.DataFrame | None:
    match metric:
        case "stale_reads" | "staleness_max_ms":
            return evidence.reads.filter(IS_STALE)
        case "phantom_reads":
            return evidence.reads.filter(IS_PHANTOM)
        case "stuck_keys":
            return stuck_reads(evidence)
        case "wrong_finals":
            return wrong_finals(evidence)
        case "lost_writes":
            return lost_writes(evidence)
        case "read_your_writes_violations" | "monotonic_read_violations":
            return session_violations(evidence)[metric]
        case _:
            return None
