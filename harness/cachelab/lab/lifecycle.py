"""Starting a lab, resetting it for another run, and tearing it down."""

import os
import secrets
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cachelab.errors import InputError, LabError
from cachelab.lab import database, health
from cachelab.lab.caches.layout import layout_of, primaries
from cachelab.lab.failover import fail_over
from cachelab.lab.lab import Lab
from cachelab.lab.nodes import service
from cachelab.lab.nodes.engine import engine_of
from cachelab.lab.plan import CACHE_ROLES, MIGRATION, TOXIPROXY, Plan
from cachelab.lab.ports import free_ports
from cachelab.lab.reconcile import enrol, reconcile
from cachelab.lab.state import LabState, Shard
from cachelab.lab.store import DEFAULT_LAB, Store, creating_a_lab, lab_names
from cachelab.lab.waiting import in_parallel, side_by_side
from cachelab.spec.topology import Topology

_LEAST_DATABASE_BYTES = 64 * 2**20
_ROOM_IN_MEMORY_BYTES = 4 * 2**30

Work = Callable[[], object]


def _nothing() -> None:
    pass


def up(
    name: str | None,
    topology: Topology,
    runtime: str,
    progress: Callable[[str], None],
    meanwhile: Work = _nothing,
) -> Lab:
    """Start a lab. If that fails or is interrupted, nothing is left of it.

    With no name it is the default lab or, if that is taken, one of its own. `meanwhile` is done
    while the service starts.
    """
    with creating_a_lab():
        others = lab_names()
        store = Store(
            name or (f"run-{secrets.token_hex(2)}" if DEFAULT_LAB in others else DEFAULT_LAB)
        )
        if store.exists():
            raise InputError(f"Lab {name!r} is already up: take it down, or use another --lab")
        state = blank_state(store.name, topology, runtime)
        service.check_templates(state)
        taken = {port for other in others for port in _ports_of(other)}
        state.ports = dict(zip(state.ports, free_ports(len(state.ports), taken), strict=True))
        store.write(state)
    try:
        with store.in_use():
            # Open to Postgres's own user, but only for folders whose names it knows.
            state.directory.mkdir()
            state.directory.chmod(0o711)
            lab = Lab(store, progress)
            _build(lab, meanwhile)
    except BaseException:
        down(Lab(store))
        raise
    return lab


def down(lab: Lab) -> None:
    """Remove all that the lab made. The state file goes last, so a failure can be retried."""
    with _ignoring_interrupts(), lab.store.locked():
        lab.runtime.remove()
        if lab.state.directory.exists():
            shutil.rmtree(lab.state.directory)
        lab.store.delete()


def reset(lab: Lab, topology: Topology, meanwhile: Work = _nothing) -> None:
    """Make a lab with no active fault as good as new, with this topology's settings."""
    lab.progress("Resetting the lab")
    service.check_templates(lab.state.model_copy(update={"topology": topology}))
    if lab.state.effects or lab.died_unasked():
        raise LabError("The lab has a fault or a dead node")
    with lab.store.change() as state:
        state.ready, state.topology = False, topology
        state.enrolled -= {node.name for node in state.plan.services}
    reconcile(lab)
    for number in state.plan.db_shards:
        _restore_database_roles(lab, number)
    restores = [partial(database.restore, lab.state, shard) for shard in lab.state.shards]
    side_by_side(*restores, partial(_empty_caches, lab))
    with lab.store.change() as state:
        state.faults, state.failovers, state.runs = {}, [], 0
    _start_services(lab, meanwhile)


def retune(lab: Lab, topology: Topology) -> None:
    """Change settings and keep the data. Only services whose launch changes are restarted."""
    before = lab.state
    if topology.infrastructure() != before.topology.infrastructure():
        raise InputError("That changes the lab's servers: give it to `cachelab up` instead")
    after = before.model_copy(update={"topology": topology})
    names = [node.name for node in before.plan.services] if topology != before.topology else []
    changed = [name for name in names if lab.launch(before, name) != lab.launch(after, name)]
    with lab.store.change() as state:
        state.topology = topology
        state.to_restart.update(changed)
    reconcile(lab)
    if not lab.state.effects:
        health.wait_until_ready(lab, changed)


def blank_state(name: str, topology: Topology, runtime: str) -> LabState:
    """Of a lab that is yet to be given ports and started."""
    plan, lab_id = Plan(topology), secrets.token_hex(4)
    return LabState(
        name=name,
        id=lab_id,
        runtime=runtime,
        topology=topology,
        password=secrets.token_hex(16),
        directory=_scratch_folder() / f"cachelab-{name}-{lab_id}",
        ports=dict.fromkeys(plan.endpoints, 0),
        shards=[_new_shard(plan, number) for number in plan.db_shards],
        cache_primaries={it: plan.having("cache", region=it)[0].name for it in plan.cache_regions},
    )


def _new_shard(plan: Plan, number: int) -> Shard:
    primary, *standbys = (node.name for node in plan.having("db", db_shard=number))
    return Shard(
        number=number,
        primary=primary,
        upstreams=dict.fromkeys(standbys, primary),
        writers=dict.fromkeys(plan.regions, primary),
        readers=plan.readers(number),
    )


def _scratch_folder() -> Path:
    """In memory where there is room: writing a new lab's files back to disk stalls its load."""
    memory = Path("/dev/shm")
    is_usable = "TMPDIR" not in os.environ and os.access(memory, os.W_OK)
    has_room = is_usable and shutil.disk_usage(memory).free >= _ROOM_IN_MEMORY_BYTES
    return memory if has_room else Path(tempfile.gettempdir())


def _ports_of(name: str) -> Iterable[int]:
    try:
        return Store(name).read().ports.values()
    except InputError:  # it has just been taken down
        return ()


def _require_room(state: LabState) -> None:
    """A server that fills the disk cannot even log why it stopped."""
    needed_bytes = _LEAST_DATABASE_BYTES * len(state.plan.having("db"))
    if (free_bytes := shutil.disk_usage(state.directory).free) < needed_bytes:
        raise LabError(
            f"The lab needs {needed_bytes // 2**20} MiB in {state.directory.parent}, which has"
            f" {free_bytes // 2**20} MiB free: make room, or set TMPDIR to another folder"
        )


def _build(lab: Lab, meanwhile: Work) -> None:
    lab.runtime.prepare()
    if not lab.state.hosts:
        _require_room(lab.state)
    lab.progress("Starting Postgres, the caches and Toxiproxy")
    state = lab.state
    stores = state.plan.having(TOXIPROXY, *CACHE_ROLES)
    databases = [state.plan.nodes[primary] for primary in state.primaries]
    enrol(lab, [*databases, *(node for node in stores if not node.spare)])

    def form_cache(region: str) -> None:
        health.wait_until_ready(lab, [node.name for node in lab.state.cache_members(region)])
        layout_of(state).form(lab, region)

    caches = (partial(form_cache, region) for region in state.plan.cache_regions)
    side_by_side(partial(_prepare_database, lab), *caches)
    _start_services(lab, meanwhile)


def _prepare_database(lab: Lab) -> None:
    state = lab.state
    health.wait_until_ready(lab, state.primaries)
    for shard in state.shards:
        database.create(state, shard)
    standbys = [state.plan.nodes[standby] for standby in state.standbys]
    side_by_side(partial(_migrate, lab), partial(enrol, lab, standbys))
    health.wait_until_ready(lab, state.standbys)
    in_parallel(lambda shard: database.finish(state, shard), state.shards)


def _migrate(lab: Lab) -> None:
    state = lab.state
    timeout_s = state.topology.service.start_timeout.total_seconds()
    for shard in state.shards if state.topology.service.migrate else ():
        launch = service.launch_migration(state, shard.number, lab.runtime.python)
        if (code := lab.runtime.run(launch, timeout_s)) != 0:
            outcome = f"exited with {code}" if code else f"took over {timeout_s:g} s"
            raise lab.failure(MIGRATION, f"the service's migration {outcome} on {shard.primary}")


def _start_services(lab: Lab, meanwhile: Work) -> None:
    lab.progress("Starting the service")
    if not health.wait_for_replicas(lab):
        raise LabError("The Postgres standbys do not catch up with the primary")
    services = lab.state.plan.services
    enrol(lab, services)
    meanwhile()
    health.wait_until_ready(lab, [node.name for node in services])
    with lab.store.change() as state:
        state.ready = True
    reconcile(lab)
    health.wait_until_whole(lab)


def _restore_database_roles(lab: Lab, number: int) -> None:
    plan, primary = lab.state.plan, lab.state.shard(number).primary
    first = plan.having("db", db_shard=number)[0].name
    if primary != first:
        health.wait_for_replicas(lab)
        with lab.store.change() as state:
            state.enrolled.remove(primary)
        fail_over(lab, first, fenced_ns=time.monotonic_ns())
        enrol(lab, [plan.nodes[primary]])
        health.wait_until_whole(lab)
    with lab.store.change() as state:
        state.shard(number).readers = plan.readers(number)


def _empty_caches(lab: Lab) -> None:
    state = lab.state
    in_parallel(
        lambda region: layout_of(state).restore_roles(lab, region), state.plan.cache_regions
    )
    health.wait_until_whole(lab)
    for node in (*primaries(state), *(gutter.name for gutter in state.plan.having("gutter"))):
        engine_of(state).flush(state, node)


@contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """A second Ctrl-C must not leave half a lab behind."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if is_main else ()
    previous = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
