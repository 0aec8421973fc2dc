"""Faults that slow Postgres's replication down."""

import threading
import time
from datetime import timedelta

from cachelab.errors import InputError
from cachelab.faults import targets
from cachelab.faults.strike import Strike
from cachelab.lab.effects import Effects, LinkEffect, LinkScope
from cachelab.lab.links import baseline_ms
from cachelab.lab.nodes import postgres
from cachelab.lab.plan import Plan
from cachelab.lab.state import LabState
from cachelab.lab.waiting import in_parallel
from cachelab.spec import faults

_MILLISECOND = timedelta(milliseconds=1)
# A commit that goes through the log and changes no row.
_EMPTY_COMMIT = "select pg_logical_emit_message(true, 'cachelab', '')"


def check(plan: Plan, fault: faults.NodeFault) -> None:
    """Refuse a target that can never be a standby."""
    aimed = targets.candidates(plan, fault, "db-replica")
    if (
        len(plan.having("db", db_shard=1)) < 2
        or fault.role == "db-primary"
        or {n.role for n in aimed} != {"db"}
    ):
        raise InputError(f"{fault.do} needs a Postgres standby")


def replica_lag(strike: Strike, fault: faults.ReplicaLag) -> None:
    state = strike.state
    readers = [it for it in state.shard(fault.shard).readers.values() if it in state.standbys]
    if readers and not (fault.node or fault.region or fault.all):
        standbys = readers[:1]  # lag shows only on a standby that is read
    else:
        standbys = targets.resolve(state, fault, "db-replica")
    delay_ms = fault.delay // _MILLISECOND
    # Postgres counts the delay from the commit on the primary, so the way there is added.
    settings = {
        name: {"recovery_min_apply_delay": str(delay_ms + _way_there_ms(state, name))}
        for name in standbys
    }
    strike.begin(
        f"lag {', '.join(standbys)} by {delay_ms} ms", Effects(settings=settings), standbys
    )
    holding = "select from pg_stat_activity where wait_event = 'RecoveryApplyDelay'"

    def holds_a_commit() -> bool:
        for primary in {strike.state.shard_of(name).primary for name in standbys}:
            postgres.ask(strike.state, primary, _EMPTY_COMMIT)
        return all(postgres.ask(strike.state, name, holding) for name in standbys)

    strike.confirm(holds_a_commit)


def slow_standby(strike: Strike, fault: faults.SlowStandby) -> None:
    state = strike.state
    chosen: dict[str, str] = {}  # by primary, since each waits for one
    for standby in targets.resolve(state, fault, "db-replica"):
        chosen.setdefault(state.shard_of(standby).primary, standby)
    standbys, delay_ms = list(chosen.values()), fault.delay // _MILLISECOND
    acknowledgements = LinkScope(links=[f"{it}.replication" for it in standbys], direction="out")
    effects = Effects(
        settings={it: {"synchronous_standby_names": f'"{chosen[it]}"'} for it in chosen},
        links=[LinkEffect(scope=acknowledgements, latency_ms=delay_ms)],
    )
    description = f"commits wait {delay_ms} ms for {', '.join(standbys)}"
    strike.begin(description, effects, [*chosen, *standbys])
    least_s = fault.delay.total_seconds() * 0.9
    strike.confirm(
        lambda: all(in_parallel(lambda it: _commit_waits(strike.state, it, least_s), chosen))
    )


def _way_there_ms(state: LabState, standby: str) -> int:
    return baseline_ms(state, state.plan.links[f"{standby}.replication"])


def _commit_waits(state: LabState, primary: str, least_s: float) -> bool:
    if primary not in state.responsive:
        return False
    with postgres.connect(state, primary) as cursor:
        cursor.execute("set synchronous_commit = on")
        # No timeout applies to the wait for a standby, which may never answer.
        impatience = threading.Timer(least_s + 1, cursor.connection.cancel)
        impatience.start()
        started_s = time.monotonic()
        try:
            cursor.execute(_EMPTY_COMMIT)
        finally:
            impatience.cancel()
        return time.monotonic() - started_s >= least_s
