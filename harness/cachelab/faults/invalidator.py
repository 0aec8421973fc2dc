"""Faults of the stream of changes that invalidators read."""

from fnmatch import fnmatchcase

from psycopg2 import sql

from cachelab.errors import LabError
from cachelab.faults import nodes
from cachelab.faults.healing import await_nodes
from cachelab.faults.strike import NO_EFFECTS, Strike
from cachelab.lab import database
from cachelab.lab.effects import Effects, PrimarySql
from cachelab.lab.nodes import postgres
from cachelab.lab.nodes.postgres import SERVICE_DATABASE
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


def stall(strike: Strike, fault: faults.StallInvalidator) -> None:
    stalled = [node.name for node in strike.state.plan.having(ROLE, region=fault.region)]
    nodes.freeze(strike, stalled, "stall")


def drop_slot(strike: Strike, fault: faults.DropSlot) -> None:
    state = strike.state
    doomed = [
        (node.name, slot)
        for node in state.plan.having("db")
        for slot in database.logical_slots(state, node.name)
        if fnmatchcase(slot, fault.slot)
    ]
    if not doomed:
        raise LabError(f"no logical slot matches {fault.slot!r}")
    strike.begin(f"drop slot {', '.join(slot for _, slot in doomed)}", nodes=dict(doomed))
    seen_gone = [database.drop_slot(state, node, slot) for node, slot in doomed]
    strike.confirm(lambda: all(seen_gone), timeout_s=0)


def redeliver(strike: Strike, fault: faults.Redeliver) -> None:
    state = strike.state
    primary, readers = state.primary, [node.name for node in state.plan.having(ROLE)]
    if not (slots := database.logical_slots(state, primary)):
        raise LabError("the Postgres primary has no logical slot to rewind")
    copies = {slot: f"rewind_{strike.id}_{number}" for number, slot in enumerate(slots)}
    # Temporary copies go with this connection, whatever becomes of the fault.
    with postgres.connect(state, primary, SERVICE_DATABASE) as cursor:
        for slot, copy in copies.items():
            cursor.execute(_COPY_SLOT, [slot, copy, True])
        strike.ending.wait(fault.window.total_seconds())
        with strike.lab.store.locked():
            if primary not in strike.state.responsive:
                raise LabError(f"{primary} went down before its slots could be rewound")
            description = f"redeliver the last {format_duration(fault.window)} of changes"
            strike.begin(description, Effects(killed=readers), readers)
            reached = database.logical_slots(state, primary)
            for slot in reached.keys() & copies:
                database.drop_slot(state, primary, slot)
                cursor.execute(_COPY_SLOT, [copies[slot], slot, False])
            rewound = database.logical_slots(state, primary)
            strike.confirm(lambda: any(rewound[it] < reached[it] for it in reached), timeout_s=0)
            strike.change(NO_EFFECTS)
    await_nodes(strike.lab, readers)


def drop_events(strike: Strike, fault: faults.DropEvents) -> None:
    state = strike.state
    with postgres.connect(state, state.primary, SERVICE_DATABASE) as cursor:

        def publish(name: str, kinds: str) -> str:
            template = sql.SQL("alter publication {} set (publish = {})")
            return template.format(sql.Identifier(name), sql.Literal(kinds)).as_string(cursor)

        def publishing() -> list[tuple[str, str]]:
            cursor.execute(_PUBLICATIONS)
            return [(name, kinds) for name, kinds in cursor]

        if not (publications := publishing()):
            raise LabError("the service's database publishes no changes")
        do = ";".join(publish(name, "") for name, _ in publications)
        undo = ";".join(publish(name, kinds) for name, kinds in publications)
        strike.begin("silently drop all changes", Effects(sql=PrimarySql(do=do, undo=undo)))
        strike.confirm(lambda: not publishing())
