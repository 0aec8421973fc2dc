"""Locust's runners: one process that sends the load, or a master and its workers."""

from functools import partial
from typing import Any

import gevent
from gevent.queue import Queue
from locust.env import Environment
from locust.runners import LocalRunner, MasterRunner, Runner
from locust.util.load_locustfile import load_locustfile

from cachelab.errors import LabError
from cachelab.spec.shipped import shipped_folder
from cachelab.traffic.generator.load import Load
from cachelab.traffic.generator.persevere import each_at_once
from cachelab.traffic.generator.process import Process
from cachelab.traffic.generator.service import Service
from cachelab.traffic.job import Job, Primary

_LOOPBACK = "127.0.0.1"
_READY_LIMIT_S = 30


class Shift(Environment):
    """The Locust environment of a process. Its one user calls `work`."""

    def __init__(self, process: Process, service: Service, worker: int | None) -> None:
        users, _ = load_locustfile(str(shipped_folder("loadtests") / "locustfile.py"))
        super().__init__(user_classes=list(users.values()), catch_exceptions=False)
        self._process = process
        self._service = service
        self._load = None if worker is None else Load(service, worker)
        self._start_ns: Queue[int] = Queue()

    def attach(self, runner: Runner) -> None:
        """Listen for the moment at which the load starts."""
        runner.register_message("begin", lambda msg, **_: self._start_ns.put(msg.data))

    def work(self) -> None:
        """Send this process's share of the load."""
        assert self.runner and self._load
        try:
            each_at_once(lambda gateway: gateway.open_sessions(), self._service.gateways)
            self.runner.send_message("ready")
            key_count = self._load.run(self._start_ns.get())
            self._service.drain()
        except gevent.GreenletExit:
            self._process.die(LabError("Locust stopped a worker that had missed its heartbeats"))
        except Exception as error:  # Locust would log it and start the task again
            self._process.die(error)
        self.runner.send_message("done", key_count)


def fork_workers(process: Process, job: Job) -> None:
    """Call before this process has sockets or greenlets for them to inherit."""
    for worker in range(job.workers if job.workers > 1 else 0):
        process.fork(partial(_serve_master, job, worker))


def _serve_master(job: Job, worker: int, process: Process) -> None:
    service = Service(job, worker + 1)
    process.keep_flushed(service.journal)
    shift = Shift(process, service, worker)
    process.parent.send(loaded=True)
    for message in process.parent:
        if "master_port" in message:
            port = message["master_port"]
            gevent.spawn(lambda p: shift.attach(shift.create_worker_runner(_LOOPBACK, p)), port)
        elif "primaries" in message:
            service.database.follow(map(Primary.model_validate, message["primaries"]))


class Crew:
    """Starts the load on every worker at one instant, and learns when all have finished."""

    def __init__(self, process: Process, service: Service) -> None:
        self._workers = service.job.workers
        self._messages: Queue[Any] = Queue()
        shift = Shift(process, service, 0 if self._workers == 1 else None)
        self._runner: LocalRunner | MasterRunner
        if self._workers == 1:
            self._runner = shift.create_local_runner()
            shift.attach(self._runner)
        else:
            self._runner = shift.create_master_runner(_LOOPBACK, 0)
            for child in process.children:
                child.send(master_port=self._runner.server.port)
        for name in ("ready", "done"):
            self._runner.register_message(name, lambda msg, **_: self._messages.put(msg.data))

    def get_ready(self, limit_s: float) -> None:
        """Spawn a user on each worker, and wait until all can send."""
        limit_s += _READY_LIMIT_S
        with gevent.Timeout(
            limit_s, LabError(f"Locust's workers were not ready in {limit_s:.0f} s")
        ):
            runner = self._runner
            while isinstance(runner, MasterRunner) and len(runner.clients.ready) < self._workers:
                gevent.sleep(0.01)
            gevent.spawn(runner.start, self._workers, spawn_rate=self._workers)
            self._from_each()

    def begin(self, start_ns: int) -> None:
        """Tell the workers when the schedule starts."""
        self._runner.send_message("begin", start_ns)  # type: ignore[arg-type]

    def wait(self) -> int:
        """How many load keys exist, once every worker has its replies on disk."""
        return int(max(self._from_each()))

    def _from_each(self) -> list[Any]:
        return [self._messages.get() for _ in range(self._workers)]
