"""The sequence of one run on a lab that is up: seed, load with faults, heal, sweep, judge."""

import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from cachelab.checks.evidence import Evidence
from cachelab.checks.result import Report
from cachelab.checks.verdict import judge_evidence
from cachelab.errors import InputError, LabError
from cachelab.faults.schedule import Schedule
from cachelab.history.atomic import write_atomically
from cachelab.history.folder import RunFolder
from cachelab.lab import database, health
from cachelab.lab.lab import Lab
from cachelab.lab.nodes import postgres
from cachelab.lab.state import LabState
from cachelab.report.live import LiveView
from cachelab.runner.description import describe, server_versions
from cachelab.runner.experiment import Experiment
from cachelab.runner.logbook import Logbook
from cachelab.runner.own_database import require_lab_database
from cachelab.runner.wrap_up import audit, save_logs
from cachelab.spec.base import to_ns
from cachelab.traffic.driver import Traffic
from cachelab.traffic.job import Instance, Job, Primary
from cachelab.traffic.observers.reads import ReadFilter
from cachelab.traffic.observers.watch import Observers

_FOLLOW_PERIOD_S = 0.05
_REPLICA_WAIT_UNDER_FAULT_S = 1

# Importing polars sets SA_RESTART, with which Ctrl-C would not end a wait for another thread.
signal.siginterrupt(signal.SIGINT, True)


class Underway(NamedTuple):
    """A load that has begun. Times are on the monotonic clock."""

    start_ns: int
    end_ns: int
    hot_key: str
    doubts: list[str]
    """The caller adds any reason why the run cannot vouch."""


class Judged(NamedTuple):
    """A run's verdict, and the tables that it rests on, so that nobody loads them again."""

    report: Report
    evidence: Evidence


def run_experiment(lab: Lab, experiment: Experiment, out: Path, console: Console) -> Judged:
    """Fill the folder `out` on the lab as it stands, and judge it."""
    with running(lab, experiment, out, console):
        pass
    return conclude(lab, out)


@contextmanager
def running(lab: Lab, experiment: Experiment, out: Path, console: Console) -> Iterator[Underway]:
    """The block begins with the load. Leaving it waits for the load's end, and then sweeps."""
    with lab.store.in_use():
        run = _Run(lab, experiment, out.resolve(), console, lab.state.runs)
        with ExitStack() as stack:
            traffic = stack.enter_context(Traffic(run.job))
            stack.callback(_mark_run, lab, None)
            _mark_run(lab, run.folder.path)
            yield stack.enter_context(run.execute(traffic))


def conclude(lab: Lab, out: Path) -> Judged:
    """Judge the folder that `running` has filled."""
    lab.progress("Checking")
    run = RunFolder(out.resolve())
    evidence = Evidence.of_run(run)
    report = judge_evidence(evidence, run.read_manifest().name)
    write_atomically(out / "report.json", report.model_dump_json(indent=1))
    return Judged(report, evidence)


def _mark_run(lab: Lab, path: Path | None) -> None:
    with lab.store.change() as state:
        state.run_path = path
        state.runs += bool(path)


class _Run:
    def __init__(
        self, lab: Lab, experiment: Experiment, out: Path, console: Console, namespace: int
    ) -> None:
        self.folder = RunFolder(out)
        self._lab, self._experiment, self._console = lab, experiment, console
        state, service = lab.state, experiment.topology.service
        self.job = Job(
            run_path=out,
            api=service,
            directory=service.directory,
            workload=experiment.workload,
            duration=experiment.duration,
            seed=experiment.seed,
            workers=experiment.options.workers,
            namespace=namespace,
            instances=[
                Instance(name=n.name, region=n.region, **state.host_address(n.name)._asdict())
                for n in state.plan.having("app")
            ],
            primaries=_primaries(state),
        )

    @contextmanager
    def execute(self, traffic: Traffic) -> Iterator[Underway]:
        lab, state = self._lab, self._lab.state
        if not state.responsive.issuperset(state.primaries):
            raise LabError("A fault holds a Postgres primary down: `cachelab chaos heal` first")
        manifest = describe(self._experiment, state.runtime)
        logbook = Logbook(lab, self.folder, manifest, server_versions(state))
        is_read = ReadFilter(self._tables())
        try:
            traffic.set_primaries(_primaries(state))
            with Observers(lab, self.folder.path, is_read) as observers:
                self._warm_up(traffic, observers)
                with self._load(traffic, observers, logbook) as underway:
                    yield underway
                self._sweep(traffic, logbook)
            # After the sweep, since a cache that dies takes its stuck entries with it.
            if dead := lab.died_unasked():
                logbook.doubt(f"{', '.join(dead)} died unasked: see the run's logs")
            for observer in observers.databases:
                if observer.lost_counts:
                    logbook.doubt(f"{observer.node.name} ran more statements than it can count")
        except (LabError, InputError):
            save_logs(lab, self.folder)
            raise
        logbook.update()
        audit(lab, self.folder, logbook, self.job.namespace, save_logs(lab, self.folder), is_read)
        self.folder.compact()
        logbook.update(finished=True)

    def _tables(self) -> list[str]:
        state = self._lab.state
        by_shard = [database.service_tables(state, shard) for shard in state.shards]
        existing = list(dict.fromkeys(chain(*by_shard)))
        service = self._experiment.topology.service
        named = service.tables
        if not all(by_shard) and service.migrate:
            raise InputError(
                "The migration made no table in the lab's Postgres"
                f" ({state.primaries[by_shard.index([])]}), so it may have run on another"
                " database (from a .env file?). No request was sent. Give the service"
                " ${db.write.url} in `env`, or ${db.write.urls} for several shards"
            )
        if unknown := [table for table in named if table.rpartition(".")[2] not in existing]:
            has = ", ".join(existing) or "none"
            raise InputError(f"service.tables names {unknown[0]!r}, but the tables are: {has}")
        if not existing:
            raise InputError("The lab's database has no tables: give the service a `migrate` step")
        return named or existing

    def _warm_up(self, traffic: Traffic, observers: Observers) -> None:
        lab = self._lab
        lab.progress("Seeding and warming")
        is_whole = not lab.state.effects
        with self._quoting_the_log():
            answering = traffic.read_once(patient=is_whole)
        require_lab_database(lab, traffic, observers, answering)
        with self._quoting_the_log():
            traffic.preflight(patient=is_whole)
            traffic.seed()
        if not is_whole:
            health.wait_for_replicas(lab, _REPLICA_WAIT_UNDER_FAULT_S)
        elif not health.wait_for_replicas(lab):
            raise LabError("The Postgres standbys did not catch up with the seeding")
        for shard in lab.state.shards:
            database.wait_for_invalidators(lab.state, shard)
        traffic.warm()

    @contextmanager
    def _quoting_the_log(self) -> Iterator[None]:
        """Add the log of the instance whose request an error quotes."""
        try:
            yield
        except (InputError, LabError) as error:
            instances = self.job.instances
            quoted = [it for it in instances if f" {it.name}\n" in str(error)] or instances
            raise type(error)(str(self._lab.failure(quoted[0].name, str(error)))) from None

    @contextmanager
    def _load(self, traffic: Traffic, observers: Observers, logbook: Logbook) -> Iterator[Underway]:
        lab, scenario = self._lab, self._experiment.scenario
        lab.progress("")
        observers.begin_load()
        start_ns = traffic.start()
        logbook.update(load_start_ns=start_ns)
        end_ns = start_ns + to_ns(scenario.duration)
        underway = Underway(start_ns, end_ns, self.job.keys("load").name(0), [])
        schedule = Schedule(lab, scenario.faults, start_ns, end_ns, underway.hot_key)
        view = LiveView(self._console, self.folder, lambda: _nodes(lab, observers), logbook.active)
        primaries, abandoned = lab.state.primaries, threading.Event()

        def follow(primaries: list[str]) -> int | None:
            while (ended_ns := traffic.wait(_FOLLOW_PERIOD_S)) is None:
                if abandoned.is_set():
                    return None
                logbook.follow()
                if (state := lab.state).primaries != primaries:
                    primaries = state.primaries
                    traffic.set_primaries(_primaries(state))
            observers.end_load()
            return ended_ns

        with schedule, view, ThreadPoolExecutor(1) as thread:
            try:
                following = thread.submit(follow, primaries)
                yield underway
                ended_ns = following.result()
            finally:
                abandoned.set()
        traffic.set_primaries(_primaries(lab.state))
        for problem in (*schedule.problems, *underway.doubts):
            logbook.doubt(problem)
        logbook.update(load_end_ns=ended_ns)

    def _sweep(self, traffic: Traffic, logbook: Logbook) -> None:
        lab = self._lab
        lab.progress("Healing and sweeping")
        if lab.died_unasked():
            return None
        if lab.state.effects:
            return logbook.doubt("A fault is still held, so there was no sweep")
        try:
            if logbook.manifest.faults:
                health.wait_until_whole(lab)
            if not health.wait_for_replicas(lab):
                raise LabError("The Postgres standbys did not catch up, so there was no sweep")
        except LabError as error:
            return logbook.doubt(str(error))
        time.sleep(self._experiment.scenario.settle.total_seconds())
        return logbook.update(sweep=traffic.sweep())


def _primaries(state: LabState) -> list[Primary]:
    return [
        Primary(region=state.region_of(shard), url=postgres.direct_url(state, shard.primary))
        for shard in state.shards
    ]


def _nodes(lab: Lab, observers: Observers) -> list[tuple[str, str, str]]:
    """For the live view, from what is already known: it must not load the servers."""
    state = lab.state
    roles = {node.name: node.role for node in state.plan.nodes.values() if node.region}
    for node in state.plan.having("db"):
        roles[node.name] = "db-replica" if node.name in state.standbys else "db-primary"
    for cache in observers.caches:
        if cache.node.role == "cache":
            roles[cache.node.name] = "cache-primary" if cache.is_primary else "cache-replica"
    conditions = dict.fromkeys(state.paused, "paused") | dict.fromkeys(state.killed, "down")
    return [(n, role, conditions.get(n, "up")) for n, role in roles.items() if n in state.enrolled]
