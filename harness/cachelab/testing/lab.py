"""A lab, driven from Python."""

import json
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, NoReturn, Self, TypedDict, Unpack

from rich.console import Console

from cachelab.errors import InputError
from cachelab.history.manifest import FaultRecord
from cachelab.lab import health, lifecycle
from cachelab.lab.lab import Lab as Servers
from cachelab.lab.nodes import postgres
from cachelab.runner.experiment import Experiment, Options, build_experiment, load_experiment
from cachelab.runner.lab_check import load_startable_topology
from cachelab.runner.run import Underway, conclude, running
from cachelab.runner.session import RUNS_FOLDER, Session, default_out
from cachelab.runner.standing import AD_HOC_INVARIANTS
from cachelab.spec.base import format_duration
from cachelab.spec.document import Document
from cachelab.spec.loading import parse_settings
from cachelab.spec.shipped import find
from cachelab.spec.suggest import suggestion
from cachelab.testing.faults import parse_fault, striking
from cachelab.testing.run import Run

_RUNTIMES = ("docker", "process")


class LoadOptions(TypedDict, total=False):
    """As the options of `cachelab run`."""

    workload: str | Path
    duration: str | timedelta
    rate: float
    seed: int
    workers: int
    control: bool
    set: Mapping[str, object]


class Lab:
    """Entering starts it. Leaving takes it down, also after an error, Ctrl-C or SIGTERM."""

    def __init__(
        self,
        topology: str | Path = "two-region",
        *,
        runtime: str | None = None,
        set: Mapping[str, object] | None = None,
        out: str | Path = RUNS_FOLDER,
    ) -> None:
        if runtime not in (None, *_RUNTIMES):
            raise InputError(f"There is no runtime {runtime!r}. {suggestion(runtime, _RUNTIMES)}")
        self._topology_path = find("topologies", str(topology)).absolute()
        self._options = Options(runtime=runtime, topology=str(topology), sets=_as_options(set))
        self._out = Path(out).absolute()
        self._console = Console(stderr=True)
        self._session: Session | None = None
        self._closing = ExitStack()
        self._underway: Underway | None = None
        self._runs: list[Run] = []

    def __enter__(self) -> Self:
        if self._session:
            raise InputError("The lab is already up: leave its `with` block before you enter again")
        with ExitStack() as stack:
            stack.callback(setattr, self, "_session", None)
            stack.enter_context(_termination_as_interrupt())
            self._session = stack.enter_context(Session(self._options, console=self._console))
            self._refresh()
            self._closing = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._closing:
            if kind is None:
                self.assert_unexamined_runs_pass()

    def reset(self, set: Mapping[str, object] | None = None) -> None:
        """Heal, empty the caches, go back to the migrated database, and restart the service.

        `set` replaces the lab's settings.
        """
        self._refuse_during_load("reset the lab")
        if set is not None:
            self._options = replace(self._options, sets=_as_options(set))
        self._refresh()

    def url(self, region: str | None = None) -> str:
        """The base URL of a region's first app. Default: the first region."""
        state = self._servers.state
        regions = state.topology.regions
        if region is not None and region not in regions:
            raise InputError(f"There is no region {region!r}. {suggestion(region, regions)}")
        app = state.plan.having("app", region=region or state.topology.home_region)[0]
        return f"http://{state.host_address(app.name)}"

    @property
    def database_url(self) -> str:
        """The service's database on the current primary, past every link and its faults."""
        first, *others = self.database_urls
        if others:
            raise InputError("This lab has several Postgres shards: use `database_urls`")
        return first

    @property
    def database_urls(self) -> list[str]:
        """The same for each Postgres shard, in order."""
        state = self._servers.state
        return [postgres.direct_url(state, primary) for primary in state.primaries]

    def run(self, scenario: str | Path | None = None, **options: Unpack[LoadOptions]) -> Run:
        """A scenario or, with none, plain load. It returns once the run is judged."""
        with self.load(scenario, **options) as run:
            pass
        return run

    @contextmanager
    def load(
        self, scenario: str | Path | None = None, **options: Unpack[LoadOptions]
    ) -> Iterator[Run]:
        """The block begins with the load. Leaving it waits for the load's end, and judges."""
        self._refuse_during_load("start another")
        servers, experiment = self._servers, self._experiment(scenario, options)
        original, run = servers.state.topology, Run(self._claim_folder(experiment.name))
        try:
            lifecycle.retune(servers, experiment.topology)
            with running(servers, experiment, run.path, self._console) as underway:
                self._underway = underway
                yield run
                if (over_s := (time.monotonic_ns() - underway.end_ns) / 1e9) > 0:
                    underway.doubts.append(
                        f"The `with` block outlasted the load by {over_s:.1f} s, so part of it"
                        " went untested: give a longer `duration`."
                    )
            run._report = conclude(servers, run.path).report
            self._runs.append(run)
        finally:
            self._underway = None
            lifecycle.retune(servers, original)
            servers.progress("")

    @contextmanager
    def fault(self, name: str, /, **options: object) -> Iterator[FaultRecord]:
        """A fault of the catalogue, from when it is seen to bite until the block ends."""
        servers, underway = self._servers, self._underway
        hot_key = underway.hot_key if underway else None
        with striking(servers, parse_fault(name, options), hot_key) as record:
            yield record
        if not self._underway:  # a run does this before its sweep, without holding up the block
            health.wait_until_whole(servers)

    def assert_unexamined_runs_pass(self) -> None:
        """A run on which nothing was asserted has to pass, so that no verdict goes unread."""
        __tracebackhide__ = True
        runs, self._runs = self._runs, []
        for run in runs:
            if not run._is_examined:
                run.assert_passes()

    @property
    def _servers(self) -> Servers:
        return self._require_session().lab or _not_up()

    def _require_session(self) -> Session:
        return self._session or _not_up()

    def _refresh(self) -> None:
        topology = load_startable_topology(self._topology_path, parse_settings(self._options.sets))
        self._require_session().fresh_lab(topology).progress("")

    def _claim_folder(self, name: str) -> Path:
        """Parallel test workers may think of the same name in the same second."""
        self._out.mkdir(parents=True, exist_ok=True)
        while True:
            folder = default_out(name, self._out)
            with suppress(FileExistsError):
                folder.mkdir()
                return folder

    def _refuse_during_load(self, what: str) -> None:
        if self._underway:
            raise InputError(f"A load is under way: leave its block before you {what}")

    def _experiment(self, scenario: str | Path | None, given: LoadOptions) -> Experiment:
        known = LoadOptions.__annotations__
        for name in given.keys() - known.keys():
            raise InputError(f"A load has no option {name!r}. {suggestion(name, known)}")
        chosen: dict[str, Any] = {**given}
        chosen["sets"] = self._options.sets + _as_options(chosen.pop("set", None))
        if "workload" in given:
            chosen["workload"] = str(given["workload"])
        if isinstance(duration := given.get("duration"), timedelta):
            chosen["duration"] = format_duration(duration)
        state = self._servers.state
        options = replace(self._options, runtime=state.runtime, **chosen)
        if scenario is None:
            document = Document({"invariants": AD_HOC_INVARIANTS}, "load")
            options = replace(options, runtime=None, topology=None)
            return build_experiment("load", document, options, ["load"], Path(), state.topology)
        return load_experiment(str(scenario), options, state.topology)


def _not_up() -> NoReturn:
    raise InputError("The lab is not up: use it inside `with Lab(...) as lab:`")


def _as_options(settings: Mapping[str, object] | None) -> tuple[str, ...]:
    def as_text(value: object) -> str:
        return format_duration(value) if isinstance(value, timedelta) else str(value)

    return tuple(
        f"{path}={json.dumps(value, default=as_text, ensure_ascii=False)}"
        for path, value in (settings or {}).items()
    )


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """A cancelled CI job cleans up as Ctrl-C does. A handler of the program's own is left alone."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    with ExitStack() as stack:
        for number in numbers:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
