"""Faults of the stream of changes that invalidators read."""

from contextlib import AbstractContextManager, ExitStack, suppress
from fnmatch import fnmatchcase

from psycopg2 import OperationalError, sql
from psycopg2.extensions import cursor as Cursor

from cachelab.errors import InputError, LabError
from cachelab.faults import nodes, targets
from cachelab.faults.healing import await_nodes
from cachelab.faults.strike import NO_EFFECTS, Strike
from cachelab.lab import database
from cachelab.lab.effects import Effects, PrimarySql
from cachelab.lab.nodes import postgres
from cachelab.lab.nodes.postgres import SERVICE_DATABASE
from cachelab.lab.plan import Plan
from cachelab.lab.state import LabState
from cachelab.spec import faults
from cachelab.spec.base import format_duration

ROLE = "invalidator"

_COPY_SLOT = "select pg_copy_logical_replication_slot(%s, %s, temporary => %s)"
_PUBLICATIONS = """
select pubname, concat_ws(',', case when pubinsert then 'insert' end,
    case when pubupdate then 'update' end, case when pubdelete then 'delete' end,
    case when pubtruncate then 'truncate' end)
from pg_publication where pubinsert or pubupdate or pubdelete or pubtruncate
"""


def check(plan: Plan, fault: faults.StallInvalidator | faults.Redeliver) -> None:
    """Refuse a fault that has no worker to aim at."""
    if not plan.having(ROLE):
        raise InputError(f"{fault.do} needs a worker named {ROLE!r}")
    is_stall = isinstance(fault, faults.StallInvalidator)
    if is_stall and not plan.having(ROLE, db_shard=fault.shard):
        raise InputError(f"{fault.do} of one shard needs `per_shard: true` on that worker")


def stall(strike: Strike, fault: faults.StallInvalidator) -> None:
    stalled = strike.state.plan.having(ROLE, region=fault.region, db_shard=fault.shard)
    nodes.freeze(strike, [node.name for node in stalled], "stall")


def drop_slot(strike: Strike, fault: faults.DropSlot) -> None:
    servers = [node.name for node in strike.state.plan.having("db", db_shard=fault.shard)]
    with strike.reaching(servers) as state:
        doomed = [
            (server, slot)
            for server in servers
            for slot in database.logical_slots(state, server)
            if fnmatchcase(slot, fault.slot)
        ]
        if not doomed:
            raise LabError(f"no logical slot matches {fault.slot!r}")
        slots = ", ".join(dict.fromkeys(slot for _, slot in doomed))
        strike.begin(f"drop slot {slots}{targets.on_shard(fault)}", nodes=dict(doomed))
        seen_gone = [database.drop_slot(state, server, slot) for server, slot in doomed]
    strike.confirm(lambda: all(seen_gone), timeout_s=0)


def redeliver(strike: Strike, fault: faults.Redeliver) -> None:
    state = strike.state
    workers = state.plan.having(ROLE, db_shard=fault.shard) or state.plan.having(ROLE)
    readers = [node.name for node in workers]
    with ExitStack() as connections:
        with targets.aiming_at_shards(strike, fault) as shards:
            bookmarks = [
                _Bookmark(strike, primary, connections.enter_context(_connect(state, primary)))
                for primary in (shard.primary for shard in shards)
            ]
        strike.ending.wait(fault.window.total_seconds())
        with strike.lab.store.locked():
            state = strike.state
            if lost := [it.primary for it in bookmarks if not it.is_intact(state)]:
                raise LabError(f"{lost[0]} went down before its slots could be rewound")
            description = f"redeliver the last {format_duration(fault.window)} of changes"
            strike.begin(description + targets.on_shard(fault), Effects(killed=readers), readers)
            went_back = [bookmark.rewind(state) for bookmark in bookmarks]
            strike.confirm(lambda: any(went_back), timeout_s=0)
            strike.change(NO_EFFECTS)
    await_nodes(strike.lab, readers)


class _Bookmark:
    """Temporary copies of a primary's slots. They go with the cursor, whatever else happens."""

    def __init__(self, strike: Strike, primary: str, cursor: Cursor) -> None:
        if not (slots := database.logical_slots(strike.state, primary)):
            raise LabError(f"the Postgres primary {primary} has no logical slot to rewind")
        self.primary, self._cursor = primary, cursor
        self._copies = {slot: f"rewind_{strike.id}_{number}" for number, slot in enumerate(slots)}
        for slot, copy in self._copies.items():
            cursor.execute(_COPY_SLOT, [slot, copy, True])

    def is_intact(self, state: LabState) -> bool:
        """False after a restart too, when a rewind would drop the slots and have no copies."""
        if self.primary in state.responsive:
            with suppress(OperationalError):
                self._cursor.execute("select")
                return True
        return False

    def rewind(self, state: LabState) -> bool:
        """Whether some slot went back."""
        reached = database.logical_slots(state, self.primary)
        for slot in reached.keys() & self._copies:
            database.drop_slot(state, self.primary, slot)
            self._cursor.execute(_COPY_SLOT, [self._copies[slot], slot, False])
        rewound = database.logical_slots(state, self.primary)
        return any(position < reached.get(slot, 0) for slot, position in rewound.items())


def drop_events(strike: Strike, fault: faults.DropEvents) -> None:
    with targets.aiming_at_shards(strike, fault) as shards:
        state = strike.state
        effects = Effects(sql={shard.number: _silencing(state, shard.primary) for shard in shards})
        strike.begin(f"silently drop all changes{targets.on_shard(fault)}", effects)
        strike.confirm(lambda: not any(_publications(state, shard.primary) for shard in shards))


def _silencing(state: LabState, primary: str) -> PrimarySql:
    if not (publications := _publications(state, primary)):
        raise LabError(f"the service's database on {primary} publishes no changes")
    with _connect(state, primary) as cursor:

        def publish(name: str, kinds: str) -> str:
            template = sql.SQL("alter publication {} set (publish = {})")
            return template.format(sql.Identifier(name), sql.Literal(kinds)).as_string(cursor)

        do = ";".join(publish(name, "") for name, _ in publications)
        undo = ";".join(publish(name, kinds) for name, kinds in publications)
    return PrimarySql(do=do, undo=undo)


def _publications(state: LabState, primary: str) -> list[tuple[str, str]]:
    with _connect(state, primary) as cursor:
        cursor.execute(_PUBLICATIONS)
        return [(name, kinds) for name, kinds in cursor]


def _connect(state: LabState, primary: str) -> AbstractContextManager[Cursor]:
    return postgres.connect(state, primary, SERVICE_DATABASE)
