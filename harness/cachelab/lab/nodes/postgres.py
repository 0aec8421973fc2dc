"""Postgres: how to start a primary or a standby, and how to ask it things."""

import hashlib
import hmac
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg2
from psycopg2.extensions import cursor as Cursor

from cachelab.lab.runtimes.base import AFTER_KILL_SCRIPT, Launch
from cachelab.lab.state import Address, LabState

HARNESS_USER = "cachelab"
SERVICE_USER = "app"
SERVICE_DATABASE = "app"
POSITION_SQL = (
    "case when pg_is_in_recovery() then pg_last_wal_replay_lsn() else pg_current_wal_lsn() end"
    " - '0/0'::pg_lsn"
)

_SETTINGS = {
    "unix_socket_directories": "",
    "max_connections": "400",
    "shared_buffers": "32MB",
    "dynamic_shared_memory_type": "mmap",  # leaves nothing outside the data folder when killed
    "fsync": "off",  # nodes are killed, but their machine never is
    "jit": "off",
    "wal_level": "logical",
    "wal_init_zero": "off",
    "wal_keep_size": "512MB",
    "max_wal_senders": "40",
    "max_replication_slots": "40",
    "hot_standby_feedback": "on",
    "wal_retrieve_retry_interval": "100ms",
    "wal_receiver_status_interval": "1s",
    "shared_preload_libraries": "pg_stat_statements",
    "pg_stat_statements.save": "off",
    "pg_stat_statements.track_utility": "off",
    "log_line_prefix": "%n [%p] %u ",  # read by the observer of unfinished queries
    "log_checkpoints": "off",
    "lc_messages": "C",
}
_FAULT_DEFAULTS = {"recovery_min_apply_delay": "0", "synchronous_standby_names": ""}

_SCRIPT = """\
find . -maxdepth 1 -name 'data-*' ! -name {data} -exec rm -rf {{}} +
if [ ! -d {data} ]; then
  {create}
  mv partial {data}
fi
: > {data}/postgresql.auto.conf
rm -f {data}/postmaster.pid
{mark_role} {data}/standby.signal
exec postgres -D {data} -c config_file="$PWD/postgresql.conf" -c hba_file="$PWD/pg_hba.conf"
"""
_INITIALISE = (
    f"rm -rf partial; initdb -N -D partial -U {HARNESS_USER} --pwfile=verifier"
    " -A scram-sha-256 -E UTF8 --no-locale --no-instructions > /dev/null"
)
_COPY = (
    'until rm -rf partial; PGPASSWORD="$(cat password)" pg_basebackup -N -c fast -X fetch'
    " --no-manifest -D partial -d '{conninfo}'; do sleep 0.2; done"
)
# A killed postmaster leaves a System V segment behind, and macOS has only 32 of them.
_AFTER_KILL = "ipcrm -m $(awk 'FNR == 7 {print $2}' data-*/postmaster.pid)"


def launch(state: LabState, node: str) -> Launch:
    """How to start it. A standby with no data first copies whichever server it follows."""
    listen = state.listen_address(node)
    upstream = state.lab_address(f"{node}.replication")
    conninfo = f"host={upstream.host} port={upstream.port} user={HARNESS_USER} sslmode=disable"
    settings = {
        **_SETTINGS,
        **state.settings_of(node),
        "listen_addresses": listen.host,
        "port": str(listen.port),
        "cluster_name": node,
        "primary_conninfo": f"{conninfo} password={state.password}",
    }
    is_standby = node in state.standbys
    script = _SCRIPT.format(
        data=f"data-{state.generations.get(node, 0)}",
        create=_COPY.format(conninfo=conninfo) if is_standby else _INITIALISE,
        mark_role="touch" if is_standby else "rm -f",
    )
    files = {
        AFTER_KILL_SCRIPT: _AFTER_KILL,
        "password": state.password,
        "verifier": _quick_verifier(state),
        "postgresql.conf": "".join(f"{name} = '{value}'\n" for name, value in settings.items()),
        "pg_hba.conf": "host all all all scram-sha-256\nhost replication all all scram-sha-256\n",
    }
    return Launch.of_server(state, node, script, files)._replace(unprivileged=True)


def _quick_verifier(state: LabState) -> str:
    """The harness's SCRAM secret, hashed once and not 4,096 times at each of its connections.

    Repetition protects a password that can be guessed, and this one is 128 random bits.
    """
    salt = state.id.encode()
    salted = hashlib.pbkdf2_hmac("sha256", state.password.encode(), salt, iterations=1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    parts = (b64encode(part).decode() for part in (salt, stored_key, server_key))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)


def url(state: LabState, address: Address, user: str, database: str = SERVICE_DATABASE) -> str:
    """A connection URL."""
    return f"postgresql://{user}:{state.password}@{address}/{database}"


def direct_url(state: LabState, node: str) -> str:
    """The service's database as the harness reaches it, past every link."""
    return url(state, state.host_address(node), HARNESS_USER)


@contextmanager
def connect(
    state: LabState, endpoint: str, database: str = "postgres", user: str = HARNESS_USER
) -> Iterator[Cursor]:
    """A cursor in autocommit mode, whose commits never wait for a standby."""
    connection = psycopg2.connect(
        url(state, state.host_address(endpoint), user, database),
        connect_timeout=5,
        sslmode="disable",
        gssencmode="disable",
        options="-c statement_timeout=30s -c synchronous_commit=local",
    )
    with closing(connection):
        connection.autocommit = True
        yield connection.cursor()


def ask(state: LabState, node: str, sql: str, *values: object) -> list[tuple[Any, ...]] | None:
    """A query's rows, or None if the server does not answer."""
    if node not in state.responsive:
        return None
    try:
        with connect(state, node) as cursor:
            cursor.execute(sql, values or None)
            return cursor.fetchall()
    except psycopg2.OperationalError:
        return None


def position(state: LabState, node: str) -> int | None:
    """How far a primary has written its log, or a standby has replayed it."""
    rows = ask(state, node, f"select {POSITION_SQL}")
    return int(rows[0][0]) if rows else None


def configure(state: LabState, node: str) -> None:
    """Give a running server the settings that faults call for, and the defaults otherwise."""
    with connect(state, node) as cursor:
        for name, value in (_FAULT_DEFAULTS | state.settings_of(node)).items():
            cursor.execute(f"alter system set {name} = %s", [value])
        cursor.execute("select pg_reload_conf()")
