"""All that a run needs, checked before anything starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from pathlib import Path

from cachelab.errors import InputError
from cachelab.faults import catalogue
from cachelab.spec import loading
from cachelab.spec.base import format_duration
from cachelab.spec.document import Document
from cachelab.spec.faults import DropEvents, Fault
from cachelab.spec.limits import parse_limit
from cachelab.spec.loading import Setting
from cachelab.spec.scenario import Scenario
from cachelab.spec.secrets import hide_setting
from cachelab.spec.shipped import Folder, find
from cachelab.spec.suggest import suggestion
from cachelab.spec.topology import Topology
from cachelab.spec.workload import Workload

DEFAULT_SEED = 1


@dataclass(frozen=True)
class Options:
    """The shared command-line options."""

    runtime: str | None = None
    lab: str | None = None
    topology: str | None = None
    workload: str | None = None
    sets: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    seed: int | None = None
    duration: str | None = None
    rate: float | None = None
    workers: int = 1
    control: bool = False

    def arguments(self) -> Iterator[str]:
        """As they would be typed."""
        for field in fields(self):
            value = getattr(self, field.name)
            if value is True:
                yield f"--{field.name}"
            elif isinstance(value, tuple):
                for text in value:
                    yield from (f"--{field.name.removesuffix('s')}", hide_setting(text))
            elif value != field.default:
                yield from (f"--{field.name}", str(value))


@dataclass(frozen=True)
class Experiment:
    """A scenario with its topology and workload, and every option applied."""

    name: str
    scenario: Scenario
    topology: Topology
    workload: Workload
    options: Options
    invocation: tuple[str, ...]
    """The command and its arguments, without the shared options."""

    @property
    def seed(self) -> int:
        return DEFAULT_SEED if self.options.seed is None else self.options.seed

    @property
    def duration(self) -> timedelta:
        return self.scenario.duration

    @property
    def command(self) -> list[str]:
        """Arguments to `cachelab` that repeat it."""
        return [*self.invocation, *self.options.arguments()]

    def with_seed(self, seed: int) -> "Experiment":
        return replace(self, options=replace(self.options, seed=seed))


def load_experiment(scenario: str, options: Options) -> Experiment:
    """From a scenario's name or path."""
    path = find("chaos", scenario)
    document = Document.read(path)
    return build_experiment(path.stem, document, options, ("run", scenario), beside=path.parent)


def load_experiments(scenarios: Sequence[str], options: Options) -> list[Experiment]:
    """Refuses two scenarios of one name, which would share a folder and a baseline."""
    experiments = [load_experiment(scenario, options) for scenario in scenarios]
    names = [experiment.name for experiment in experiments]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"two of the scenarios are named {name}: give each only once")
    return experiments


def build_experiment(
    name: str,
    document: Document,
    options: Options,
    invocation: Sequence[str],
    beside: Path = Path(),
    lab_topology: Topology | None = None,
) -> Experiment:
    """From a scenario's contents. With `lab_topology`, it is for a lab that is already up."""
    if options.duration is not None:
        document.set("duration", options.duration, "--duration")
    scenario = document.validate(Scenario)
    settings = _settings(scenario, document, options)

    def locate(key: str) -> Path:
        folder: Folder = "topologies" if key == "topology" else "loadtests"
        try:
            chosen = getattr(options, key)
            return find(folder, chosen) if chosen else find(folder, getattr(scenario, key), beside)
        except InputError as error:
            raise error if chosen else document.error([key], str(error)) from None

    if lab_topology:
        topology = loading.change_topology(lab_topology, settings)
    else:
        topology = loading.load_topology(locate("topology"), settings)
    workload = loading.load_workload(locate("workload"), settings)
    if unmapped := topology.service.unmapped(workload):
        raise InputError("; ".join(unmapped))
    workload.region_shares(list(topology.regions))
    scenario = _resolve(scenario, document, topology, options)
    return Experiment(name, scenario, topology, workload, options, tuple(invocation))


def _settings(scenario: Scenario, document: Document, options: Options) -> list[Setting]:
    settings = loading.settings_in(scenario.set, document, "set")
    if options.control:
        if scenario.control is None:
            raise document.error([], "this scenario has no control")
        settings += loading.settings_in(scenario.control.set, document, "control", "set")
    settings += loading.parse_settings(options.sets)
    if options.rate is not None:
        settings.append(Setting("workload.rate", options.rate, "--rate"))
    return settings


def _resolve(
    scenario: Scenario, document: Document, topology: Topology, options: Options
) -> Scenario:
    """Check faults and invariants against the topology, and add the control's and `--limit`'s."""
    located: list[tuple[tuple[str | int, ...], Fault]]
    located = [(("faults", index), fault) for index, fault in enumerate(scenario.faults)]
    for location, fault in located:
        if isinstance(fault, DropEvents):
            raise document.error(location, "no design survives drop-events: only a control has it")
    if options.control and scenario.control:
        located += [(("control", "faults", i), it) for i, it in enumerate(scenario.control.faults)]
    for location, fault in located:
        try:
            _check_timing(fault, scenario.duration)
            catalogue.check(topology, fault)
        except InputError as error:
            raise document.error(location, str(error)) from None

    for index, invariant in enumerate(scenario.invariants):
        if (region := invariant.region) and region not in topology.regions:
            cause = f"there is no region {region!r}. {suggestion(region, topology.regions)}"
            raise document.error(["invariants", index, "region"], cause)
    limits = [parse_limit(text, topology.regions) for text in options.limits]
    replaced = {(limit.metric, limit.region, limit.phase) for limit in limits}
    kept = [it for it in scenario.invariants if (it.metric, it.region, it.phase) not in replaced]
    faults = [fault for _, fault in located]
    return scenario.model_copy(update={"faults": faults, "invariants": [*kept, *limits]})


def _check_timing(fault: Fault, duration: timedelta) -> None:
    end = f"the load ends at {format_duration(duration)}"
    if fault.at >= duration:
        raise InputError(f"{fault.do} starts at {format_duration(fault.at)}, but {end}")
    if fault.length and (healed := fault.at + fault.length) > duration:
        raise InputError(f"{fault.do} lasts until {format_duration(healed)}, but {end}")
