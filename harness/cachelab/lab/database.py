"""The service's database: made once, audited, and restored between runs."""

from psycopg2.extensions import cursor as Cursor

from cachelab.lab.nodes import postgres
from cachelab.lab.nodes.postgres import SERVICE_DATABASE, SERVICE_USER
from cachelab.lab.state import LabState, Shard
from cachelab.lab.waiting import poll, wait_for
from cachelab.spec.tokens import TOKEN_PATTERN

_TEMPLATE = "cachelab_migrated"
_ACKNOWLEDGEMENT_WAIT_S = 2

SERVICE_TABLES_SQL = """
select c.oid::regclass as name, c.relname, c.relrowsecurity
from pg_class c join pg_namespace n on n.oid = c.relnamespace
where c.relkind in ('r', 'p') and n.nspname !~ '^(pg_|information_schema$|cachelab$)'
"""
_VIEWS_SQL = f"select viewname from pg_views where viewowner = '{SERVICE_USER}'"

# Written in the service's own transactions, so it holds exactly the commits of this timeline.
# It needs no knowledge of the schema, since every written value carries a token.
_AUDIT = f"""
create schema cachelab;
grant usage on schema cachelab to public;
create table cachelab.commits (
    stamp timestamptz not null default clock_timestamp(),
    lsn pg_lsn not null default pg_current_wal_insert_lsn(),
    old_token text,
    new_token text
);
create function cachelab.token(row_text text) returns text
    return substring(row_text from '{TOKEN_PATTERN}');

create function cachelab.audit() returns trigger
language plpgsql security definer set search_path = pg_catalog as $$
begin
    if tg_op = 'TRUNCATE' then
        execute format('insert into cachelab.commits (old_token)
                        select cachelab.token(r::text) from only %s r', tg_relid::regclass);
    else
        insert into cachelab.commits (old_token, new_token)
        select * from (values (cachelab.token(old::text), cachelab.token(new::text))) t (was, now)
        where coalesce(was, now) is not null;
    end if;
    return null;
end $$;

do $$ declare t record; begin
    for t in {SERVICE_TABLES_SQL} and c.relkind = 'r' loop
        execute format('create trigger cachelab_rows after insert or update or delete on %s
                        for each row execute function cachelab.audit()', t.name);
        execute format('create trigger cachelab_truncate before truncate on %s
                        execute function cachelab.audit()', t.name);
    end loop;
end $$
"""


def create(state: LabState, shard: Shard) -> None:
    """Make the service's role and database. It is a superuser until `finish`, for extensions."""
    with postgres.connect(state, shard.primary) as cursor:
        cursor.execute("create extension pg_stat_statements")
        # Names in a user's SQL must mean what they mean to the service, not the audit's schema.
        cursor.execute(f"alter role current_user set search_path = {SERVICE_USER}, public")
        cursor.execute(
            f"create role {SERVICE_USER} login superuser replication createdb password %s"
            " in role pg_monitor, pg_signal_backend",
            [state.password],
        )
        _copy_database(cursor, SERVICE_DATABASE, "template1")


def finish(state: LabState, shard: Shard) -> None:
    """After the migration: add the audit, and keep a copy to restore from."""
    with postgres.connect(state, shard.primary, SERVICE_DATABASE) as cursor:
        cursor.execute(_AUDIT)
        # A superuser would be exempt from the limits that the capacity fault sets.
        cursor.execute(f"alter role {SERVICE_USER} nosuperuser")
    with postgres.connect(state, shard.primary) as cursor:
        _copy_database(cursor, _TEMPLATE, SERVICE_DATABASE)


def restore(state: LabState, shard: Shard) -> None:
    """Go back to the database as the migration left it. The service must be stopped."""
    for node in state.plan.having("db", db_shard=shard.number):
        for slot in logical_slots(state, node.name):
            drop_slot(state, node.name, slot)
        postgres.ask(state, node.name, "select pg_stat_statements_reset()")
    with postgres.connect(state, shard.primary) as cursor:
        cursor.execute(f"drop database if exists {SERVICE_DATABASE} with (force)")
        _copy_database(cursor, SERVICE_DATABASE, _TEMPLATE)


def service_tables(state: LabState, shard: Shard) -> list[str]:
    """The bare names of the service's tables, and of its views, which a read may name instead."""
    with postgres.connect(state, shard.primary, SERVICE_DATABASE) as cursor:
        cursor.execute(f"select relname from ({SERVICE_TABLES_SQL}) t union all {_VIEWS_SQL}")
        return [name for (name,) in cursor]


def logical_slots(state: LabState, node: str) -> dict[str, int]:
    """Each lasting logical slot on a server, with the position acknowledged to it."""
    sql = (
        "select slot_name, coalesce(confirmed_flush_lsn - '0/0', 0) from pg_replication_slots"
        " where slot_type = 'logical' and not temporary"
    )
    return {name: int(position) for name, position in postgres.ask(state, node, sql) or []}


def drop_slot(state: LabState, node: str, slot: str) -> bool:
    """Drop a slot, though its reader keeps coming back for it. Returns once it is seen gone."""
    attempt = """do $$ begin
        perform pg_terminate_backend(active_pid) from pg_replication_slots where slot_name = %(it)s;
        for try in 1..200 loop
            begin
                perform pg_drop_replication_slot(%(it)s);
                return;
            exception
                when object_in_use then perform pg_sleep(0.001);
                when undefined_object then return;
            end;
        end loop;
    end $$; select from pg_replication_slots where slot_name = %(it)s"""

    def is_gone() -> bool:
        with postgres.connect(state, node) as cursor:
            cursor.execute(attempt, {"it": slot})
            return not cursor.rowcount

    return wait_for(is_gone, f"slot {slot} on {node} to be dropped", 10)


def wait_for_invalidators(state: LabState, shard: Shard) -> None:
    """Briefly, so that deletes for the seeding do not land in the load. Some never acknowledge."""
    with postgres.connect(state, shard.primary, SERVICE_DATABASE) as cursor:
        cursor.execute("select coalesce(max(lsn) - '0/0', 0) from cachelab.commits")
        [(last_change,)] = cursor.fetchall()
    poll(
        lambda: all(at >= last_change for at in logical_slots(state, shard.primary).values()),
        _ACKNOWLEDGEMENT_WAIT_S,
    )


def _copy_database(cursor: Cursor, name: str, template: str) -> None:
    # A file copy keeps the database's pages out of the log that standbys must receive.
    cursor.execute(
        f"create database {name} template {template} owner {SERVICE_USER} strategy file_copy"
    )
