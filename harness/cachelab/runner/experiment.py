"""All that a run needs, checked before anything starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from pathlib import Path

from cachelab.errors import InputError
from cachelab.faults import catalogue
from cachelab.runner.lab_check import load_startable_topology
from cachelab.spec import loading
from cachelab.spec.base import format_duration
from cachelab.spec.document import Document
from cachelab.spec.faults import DropEvents, Fault, Redeliver
from cachelab.spec.invariant import DEFAULT_INVARIANTS
from cachelab.spec.limits import parse_limit, why_senseless, with_limits
from cachelab.spec.loading import Setting
from cachelab.spec.origins import Origins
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


def load_experiment(
    scenario: str, options: Options, lab_topology: Topology | None = None
) -> Experiment:
    """From a scenario's name or path. With `lab_topology`, it is for a lab that is already up."""
    path = find("chaos", scenario)

    def build(options: Options) -> tuple[Experiment, Document]:
        document, invocation = Document.read(path), ("run", scenario)
        built = build_experiment(
            path.stem, document, options, invocation, path.parent, lab_topology
        )
        if not lab_topology:  # on a lab that stays up, faults may come from elsewhere
            _check_phases(built, document)
        return built, document

    experiment, document = build(options)
    # Options may well suit the scenario and not its control.
    is_as_written = not (options.topology or options.workload or options.sets or options.duration)
    if options.control:
        _check_breaks(experiment.scenario, document)
    elif experiment.scenario.control and is_as_written and not lab_topology:
        build(replace(options, control=True))
    return experiment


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
        if (chosen := getattr(options, key)) is not None:
            return find(folder, chosen)
        try:
            return find(folder, getattr(scenario, key), beside)
        except InputError as error:
            raise document.error([key], str(error)) from None

    if lab_topology:
        topology = loading.change_topology(lab_topology, settings)
    else:
        topology = load_startable_topology(locate("topology"), settings)
    origins = Origins(locate("workload"), settings, loading.WORKLOAD_PREFIX)
    workload = loading.load_workload(origins.path, settings)
    _check_workload(workload, origins, topology, scenario.duration)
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


def _check_workload(
    workload: Workload, origins: Origins, topology: Topology, duration: timedelta
) -> None:
    if unmapped := topology.service.unmapped(workload):
        raise origins.error(["mix"], "; ".join(unmapped))
    for region in workload.regions:
        if region not in topology.regions:
            raise origins.error(["regions", region], _no_region(region, topology))
    for key in ("steps", "spikes"):
        # A workload's file serves runs of any length, but a setting is for this one.
        for change in getattr(workload, key) if origins.setting(key) else ():
            if change.at >= duration:
                raise origins.error(
                    [key], _too_late(f"one of {key} starts at", change.at, duration)
                )


def _resolve(
    scenario: Scenario, document: Document, topology: Topology, options: Options
) -> Scenario:
    """Check faults and invariants against the topology, and add the control's and `--limit`'s."""
    located: list[tuple[tuple[str | int, ...], Fault]]
    located = [(("faults", index), fault) for index, fault in enumerate(scenario.faults)]
    for location, fault in located:
        if isinstance(fault, DropEvents):
            raise document.error(location, fault.refusal)
    if options.control and scenario.control:
        located += [(("control", "faults", i), it) for i, it in enumerate(scenario.control.faults)]
    for location, fault in located:
        for key, cause in _late_parts(fault, scenario.duration):
            raise document.error([*location, key], cause)
        try:
            catalogue.check(topology, fault)
        except InputError as error:
            quoted = [key for key, it in fault if it and key != "do" and repr(it) in str(error)]
            raise document.error([*location, *quoted[:1]], str(error)) from None

    for index, invariant in enumerate(scenario.invariants):
        if (region := invariant.region) and region not in topology.regions:
            raise document.error(["invariants", index, "region"], _no_region(region, topology))
        if senseless := why_senseless(invariant):
            raise document.error(["invariants", index], senseless)
    limits = [parse_limit(text, topology.regions) for text in options.limits]
    invariants = with_limits(scenario.invariants, limits)
    faults = [fault for _, fault in located]
    return scenario.model_copy(update={"faults": faults, "invariants": invariants})


def _check_phases(experiment: Experiment, document: Document) -> None:
    scenario = experiment.scenario
    typed = {parse_limit(text): f"--limit {text}" for text in experiment.options.limits}
    for invariant in scenario.invariants:
        if invariant.phase in ("during", "after") and not scenario.faults:
            cause = f"with no fault, {invariant.metric} has no {invariant.phase!r} phase"
            raise InputError(f"{typed.get(invariant) or document.origin(['invariants'])}: {cause}")


def _check_breaks(scenario: Scenario, document: Document) -> None:
    limited = dict.fromkeys(it.metric for it in (*scenario.invariants, *DEFAULT_INVARIANTS))
    if scenario.control and (breaks := scenario.control.breaks) not in limited:
        cause = f"the control breaks {breaks}, but the scenario sets no limit on that."
        raise document.error(["control", "breaks"], f"{cause} It limits {', '.join(limited)}")


def _late_parts(fault: Fault, duration: timedelta) -> Iterator[tuple[str, str]]:
    if fault.at >= duration:
        yield "at", _too_late(f"{fault.do} starts at", fault.at, duration)
    if fault.length and (healed := fault.at + fault.length) > duration:
        yield "for", _too_late(f"{fault.do} lasts until", healed, duration)
    if isinstance(fault, Redeliver) and (rewound := fault.at + fault.window) > duration:
        yield "window", _too_late(f"{fault.do} rewinds at", rewound, duration)


def _too_late(what: str, moment: timedelta, duration: timedelta) -> str:
    return f"{what} {format_duration(moment)}, but the load ends at {format_duration(duration)}"


def _no_region(region: str, topology: Topology) -> str:
    return f"there is no region {region!r}. {suggestion(region, topology.regions)}"
