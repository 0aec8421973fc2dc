"""Making Postgres small, with no help from the service.

A row security policy on each table calls a function that takes one of a few locks and sleeps.
Queries then really hold their connections and queue behind one another, on standbys too.
"""

import time

from cachelab.faults import targets
from cachelab.faults.strike import Strike
from cachelab.lab.database import SERVICE_TABLES_SQL
from cachelab.lab.effects import Effects, PrimarySql
from cachelab.lab.nodes import postgres
from cachelab.lab.nodes.postgres import SERVICE_DATABASE, SERVICE_USER
from cachelab.lab.state import LabState
from cachelab.spec import faults
from cachelab.spec.base import format_duration

_DO = """
create or replace function cachelab.{name}() returns boolean language plpgsql as $$
begin
    if not exists (select from generate_series(1, {concurrency}) core
                   where pg_try_advisory_xact_lock(hashtext('{name}'), core)) then
        perform pg_advisory_xact_lock(hashtext('{name}'), ceil(random() * {concurrency})::int);
    end if;
    -- A call in the queue goes on with this text after the heal has replaced it.
    perform pg_sleep({seconds}) from pg_proc where proname = '{name}' and prosrc <> 'select true';
    raise sqlstate 'CL001';  -- leaving the block this way frees the lock, in mid-transaction too
exception when sqlstate 'CL001' then
    return true;
end $$;
do $$ declare t record; begin
    for t in {tables} and not exists (
        select from pg_policy where polrelid = c.oid and polname = '{name}'
    ) loop
        if not t.relrowsecurity then
            execute format('alter table %1$s enable row level security, force row level security;
                            create policy cachelab_open on %1$s using (true)', t.name);
        end if;
        execute format('create policy {name} on %s as restrictive
                        using ((select cachelab.{name}()))', t.name);
    end loop;
end $$
"""
# Dropping a policy waits for the queries in its queue, so those are let through first.
_UNDO = """
create or replace function cachelab.{name}() returns boolean language sql as 'select true';
commit;
drop function if exists cachelab.{name} cascade;
do $$ declare t record; begin
    for t in select polrelid::regclass as name from pg_policy
             group by polrelid having array_agg(polname) = '{{cachelab_open}}' loop
        execute format('drop policy cachelab_open on %1$s;
            alter table %1$s disable row level security, no force row level security', t.name);
    end loop;
end $$
"""
_LIMIT = f"; alter role {SERVICE_USER} connection limit {{}}"
_END_SURPLUS = """
select pg_terminate_backend(pid) from (
    select pid from pg_stat_activity where usename = %s and backend_type = 'client backend'
    order by backend_start offset %s
) surplus
"""


def capacity(strike: Strike, fault: faults.Capacity) -> None:
    seconds = fault.query_time.total_seconds()
    name = f"cachelab_{strike.id}"
    do = _DO.format(
        name=name, concurrency=fault.concurrency, seconds=seconds, tables=SERVICE_TABLES_SQL
    )
    undo = _UNDO.format(name=name)
    words = f"{fault.concurrency} queries at once, {format_duration(fault.query_time)} each"
    if fault.connections:
        do, undo = do + _LIMIT.format(fault.connections), undo + _LIMIT.format(-1)
        words += f", {fault.connections} connections"
    numbers = [shard.number for shard in strike.state.shard_or_all(fault.shard)]
    servers = [node.name for node in strike.state.plan.having("db", db_shard=fault.shard)]
    effects = Effects(sql=dict.fromkeys(numbers, PrimarySql(do=do, undo=undo)))
    with strike.reaching(strike.state.primaries):
        strike.begin(f"cap Postgres at {words}{targets.on_shard(fault)}", effects, servers)
    strike.confirm(lambda: all(_query_s(strike.state, it, name) >= seconds for it in numbers))
    if fault.connections:
        for server in servers:
            postgres.ask(strike.state, server, _END_SURPLUS, SERVICE_USER, fault.connections)


def _query_s(state: LabState, shard: int, policy: str) -> float:
    """How long a shard's primary takes over a trivial query of the service's."""
    primary = state.shard(shard).primary
    if primary not in state.responsive:
        return 0
    with postgres.connect(state, primary, SERVICE_DATABASE) as cursor:
        cursor.execute("select polrelid::regclass from pg_policy where polname = %s", [policy])
        tables = [table for (table,) in cursor]
        cursor.execute(f"set role {SERVICE_USER}")
        started_s = time.monotonic()
        cursor.execute(
            " union all ".join(f"(select 1 from {t} limit 1)" for t in tables) or "select"
        )
        return time.monotonic() - started_s
