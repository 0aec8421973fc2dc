"""The generator's first process: it carries out the driver's commands, a method each."""

import json
import os
from functools import partial
from time import monotonic_ns

import gevent
from gevent.event import Event

from cachelab.errors import CachelabError, InputError, LabError
from cachelab.spec.base import to_ns
from cachelab.traffic.channel import Channel, Message
from cachelab.traffic.generator import seeding
from cachelab.traffic.generator.background import serve_background
from cachelab.traffic.generator.crew import Crew, fork_workers
from cachelab.traffic.generator.preflight import Preflight
from cachelab.traffic.generator.probes import Prober
from cachelab.traffic.generator.process import Process
from cachelab.traffic.generator.service import Service
from cachelab.traffic.generator.sweep import Sweep
from cachelab.traffic.job import Job, Primary

_START_LEAD_NS = 20_000_000


def conduct(process: Process) -> None:
    """Serve the driver until it hangs up."""
    messages = iter(process.parent)
    if first := next(messages, None):
        _adopt(*json.loads(first["surroundings"]))
        conductor = _Conductor(process, Job.model_validate_json(first["job"]))
        for message in messages:
            gevent.spawn(conductor.answer, message)


def _adopt(directory: str, environment: dict[str, str]) -> None:
    """The driver's, which may have changed since the forker started. They need not be UTF-8."""
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)


class _Conductor:
    def __init__(self, process: Process, job: Job) -> None:
        self._process, self._job = process, job
        fork_workers(process, job)
        if job.api.locustfile:
            process.fork(partial(serve_background, job))
        self._service = Service(job, 0)
        process.keep_flushed(self._service.journal)
        for child in process.children:
            loaded = Event()
            gevent.spawn(self._watch, child, loaded)
            loaded.wait()
        self._crew = Crew(process, self._service)
        self._preflight = Preflight(self._service)
        self._prober = Prober(self._service)
        self._key_count = job.workload.keys
        self._start_ns = 0

    def answer(self, message: Message) -> None:
        try:
            result = getattr(self, message["command"])(**message["arguments"])
        except CachelabError as error:
            self._process.report(error, message["call"])
        else:
            self._service.journal.flush()
            self._process.parent.send(call=message["call"], result=result)

    def read_once(self, patient: bool, instance: str | None) -> list[str]:
        return self._preflight.read_once(patient, instance)

    def preflight(self, patient: bool) -> None:
        self._preflight.run(patient)

    def seed(self) -> None:
        seeding.seed(self._service, self._prober.keys + self._load_keys())

    def warm(self) -> None:
        workload = self._job.workload
        unscanned = self._load_keys()[: workload.keys - workload.scanned_keys]
        seeding.warm(self._service, self._prober.keys + unscanned)

    def start(self) -> int:
        self._crew.get_ready(self._job.workload.timeout.total_seconds())
        self._service.journal.flush()
        self._start_ns = monotonic_ns() + _START_LEAD_NS
        self._crew.begin(self._start_ns)
        self._tell_children(start_ns=self._start_ns)
        self._probing = gevent.spawn(self._prober.run, self._start_ns)
        return self._start_ns

    def finish(self) -> int:
        self._key_count = self._crew.wait()
        self._probing.join()
        self._service.drain()
        return self._start_ns + to_ns(self._job.duration)

    def set_primaries(self, primaries: list[object]) -> None:
        self._service.database.follow(map(Primary.model_validate, primaries))
        self._tell_children(primaries=primaries)

    def sweep(self) -> dict[str, int]:
        keys = list(dict.fromkeys([*self._service.written_keys, *self._load_keys()]))
        return {"keys": len(keys), "missed_keys": Sweep(self._service, keys).run()}

    def _load_keys(self) -> list[str]:
        return list(map(self._job.keys("load").name, range(self._key_count)))

    def _tell_children(self, **message: object) -> None:
        for child in self._process.children:
            child.send(**message)

    def _watch(self, child: Channel, loaded: Event) -> None:
        for message in child:
            if "error" in message:
                raise (InputError if message["bad_input"] else LabError)(message["error"])
            loaded.set()
        raise LabError("a process of the load generator died")
