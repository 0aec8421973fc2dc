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
    delay_ms = fault.delay // _MILLISECOND
    with strike.reaching(_lagging(strike.state, fault)) as state:
        standbys = _lagging(state, fault)
        # Postgres counts the delay from the commit on the primary, so the way there is added.
        settings = {
            name: {"recovery_min_apply_delay": str(delay_ms + _way_there_ms(state, name))}
            for name in standbys
        }
        description = f"lag {', '.join(standbys)} by {delay_ms} ms"
        strike.begin(description, Effects(settings=settings), standbys)
    holding = "select from pg_stat_activity where wait_event = 'RecoveryApplyDelay'"

    def holds_a_commit() -> bool:
        for primary in {strike.state.shard_of(name).primary for name in standbys}:
            postgres.ask(strike.state, primary, _EMPTY_COMMIT)
        return all(postgres.ask(strike.state, name, holding) for name in standbys)

    strike.confirm(holds_a_commit)


def slow_standby(strike: Strike, fault: faults.SlowStandby) -> None:
    delay_ms = fault.delay // _MILLISECOND
    chosen: dict[str, str] = {}  # by primary, since each waits for one
    with strike.reaching(strike.state.primaries) as state:
        for standby in _standbys(state, fault):
            chosen.setdefault(state.shard_of(standby).primary, standby)
        standbys = list(chosen.values())
        replies = LinkScope(links=[f"{it}.replication" for it in standbys], direction="out")
        effects = Effects(
            settings={it: {"synchronous_standby_names": f'"{chosen[it]}"'} for it in chosen},
            links=[LinkEffect(scope=replies, latency_ms=delay_ms)],
        )
        description = f"commits wait {delay_ms} ms for {', '.join(standbys)}"
        strike.begin(description, effects, [*chosen, *standbys])
    least_s = fault.delay.total_seconds() * 0.9
    strike.confirm(
        lambda: all(in_parallel(lambda it: _commit_waits(strike.state, it, least_s), chosen))
    )


def _standbys(state: LabState, fault: faults.NodeFault) -> list[str]:
    """Never a primary, though a name or the role `db` may fit one."""
    return targets.resolve(state, fault.model_copy(update={"role": "db-replica"}))


def _lagging(state: LabState, fault: faults.ReplicaLag) -> list[str]:
    readers = [it for it in state.shard(fault.shard).readers.values() if it in state.standbys]
    if readers and not (fault.node or fault.region or fault.all):
        return readers[:1]  # lag shows only on a standby that is read
    return _standbys(state, fault)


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
