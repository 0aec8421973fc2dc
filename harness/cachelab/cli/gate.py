"""`baseline`, `gate` and `compare`."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from cachelab.cli.options import (
    DurationOption,
    JsonOption,
    KeepOption,
    LabOption,
    LimitOption,
    RateOption,
    RuntimeOption,
    SeedOption,
    SetOption,
    TopologyOption,
    WorkersOption,
    WorkloadOption,
    shared_options,
)
from cachelab.errors import InputError

if TYPE_CHECKING:
    from rich.console import Console

    from cachelab.gate.baseline import ScenarioBaseline
    from cachelab.gate.result import GateReport

DEFAULT_BASELINE = Path("cachelab-baseline.json")
DEFAULT_BUDGET = "5m"

BaselineOption = Annotated[
    Path, Option("--baseline", metavar="FILE", help="The baseline file, to be committed.")
]
RunsFolderOption = Annotated[
    Path | None, Option("--out", metavar="DIR", help="The folder for the runs and reports.")
]
ToleranceOption = Annotated[
    list[str] | None,
    Option(
        "--tolerance",
        metavar="METRIC=AMOUNT",
        help="How much worse is still fine, such as window_p50_ms=5 or db_read_share=20%.",
    ),
]
BudgetOption = Annotated[
    str, Option("--budget", metavar="TIME", help="How long to repeat a scenario while in doubt.")
]


def baseline(
    scenarios: Annotated[list[str] | None, Argument(metavar="SCENARIO...")] = None,
    file: BaselineOption = DEFAULT_BASELINE,
    gate_folder: Annotated[
        Path | None,
        Option("--from", metavar="DIR", help="Accept what a gate measured, without rerunning."),
    ] = None,
    runs: Annotated[int, Option("--runs", min=3, max=30, help="More show smaller changes.")] = 5,
    runtime: RuntimeOption = None,
    lab: LabOption = None,
    topology: TopologyOption = None,
    workload: WorkloadOption = None,
    keep: KeepOption = False,
    sets: SetOption = None,
    limits: LimitOption = None,
    seed: SeedOption = None,
    duration: DurationOption = None,
    rate: RateOption = None,
    workers: WorkersOption = 1,
    out: RunsFolderOption = None,
) -> None:
    """Run scenarios a few times, and record their figures for `gate` to hold them to."""
    from cachelab.checks.result import EXIT_CODES
    from cachelab.gate.baseline_file import require_storable
    from cachelab.gate.result import ScenarioOutcome
    from cachelab.report.gate_terminal import print_outline
    from cachelab.report.outline import outline_scenario
    from cachelab.runner.baselining import read_candidates, record_baseline
    from cachelab.runner.experiment import load_experiments
    from cachelab.runner.session import default_out
    from cachelab.runner.trials import open_trials

    console = _console()
    require_storable(file)
    if gate_folder:
        if any((topology, workload, sets, limits, duration, rate, out, seed is not None)):
            raise InputError("--from runs nothing, so it takes only scenario names and --baseline")
        for name, candidate in read_candidates(gate_folder, scenarios or ()).items():
            _accept(name, candidate, file, console)
        return
    if not scenarios:
        raise InputError("name the scenarios to record, or accept a gate's figures with --from DIR")
    options = shared_options(locals())
    experiments = load_experiments(scenarios, options)
    folder = out or default_out("baseline")
    with open_trials(experiments, options, keep, folder, console) as trials:
        for experiment in experiments:
            recorded = record_baseline(trials, experiment, runs)
            if isinstance(recorded, ScenarioOutcome):
                print_outline(outline_scenario(recorded), console)
                raise Exit(EXIT_CODES[recorded.verdict])
            _accept(experiment.name, recorded, file, console)


def gate(
    scenarios: Annotated[list[str], Argument(metavar="SCENARIO...")],
    file: BaselineOption = DEFAULT_BASELINE,
    tolerances: ToleranceOption = None,
    budget: BudgetOption = DEFAULT_BUDGET,
    runtime: RuntimeOption = None,
    lab: LabOption = None,
    topology: TopologyOption = None,
    workload: WorkloadOption = None,
    keep: KeepOption = False,
    sets: SetOption = None,
    limits: LimitOption = None,
    seed: SeedOption = None,
    duration: DurationOption = None,
    rate: RateOption = None,
    workers: WorkersOption = 1,
    out: RunsFolderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fail if an invariant breaks, or staleness or database load is worse than the baseline."""
    from cachelab.gate.tolerance import Tolerances
    from cachelab.runner.experiment import load_experiments
    from cachelab.runner.gating import run_gate
    from cachelab.runner.session import default_out
    from cachelab.runner.trials import open_trials

    allowed, time_allowed = Tolerances(tolerances or ()), _budget(budget)
    options = shared_options(locals())
    experiments = load_experiments(scenarios, options)
    folder = out or default_out("gate")
    with open_trials(experiments, options, keep, folder, _console(as_json)) as trials:
        report = run_gate(trials, experiments, file, allowed, time_allowed)
    _finish(report, as_json)


def compare(
    scenario: Annotated[str, Argument(metavar="SCENARIO")],
    before: Annotated[
        list[str] | None,
        Option("--before", metavar="PATH=VALUE", help="Like --set, for the first side only."),
    ] = None,
    after: Annotated[
        list[str] | None,
        Option("--after", metavar="PATH=VALUE", help="Like --set, for the second side only."),
    ] = None,
    before_topology: Annotated[
        str | None, Option("--before-topology", metavar="NAME", help="For the first side only.")
    ] = None,
    after_topology: Annotated[
        str | None, Option("--after-topology", metavar="NAME", help="For the second side only.")
    ] = None,
    runs: Annotated[int, Option("--runs", min=3, max=30, help="Of each side, at least.")] = 5,
    tolerances: ToleranceOption = None,
    budget: BudgetOption = DEFAULT_BUDGET,
    runtime: RuntimeOption = None,
    lab: LabOption = None,
    topology: TopologyOption = None,
    workload: WorkloadOption = None,
    keep: KeepOption = False,
    sets: SetOption = None,
    limits: LimitOption = None,
    seed: SeedOption = None,
    duration: DurationOption = None,
    rate: RateOption = None,
    workers: WorkersOption = 1,
    out: RunsFolderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run two configurations in turns and print the differences. Fail if the second is worse."""
    from cachelab.gate.tolerance import Tolerances
    from cachelab.runner.comparing import run_comparison
    from cachelab.runner.experiment import load_experiment
    from cachelab.runner.session import default_out
    from cachelab.runner.trials import open_trials

    if not (before or after or before_topology or after_topology):
        raise InputError("say how the two sides differ, such as --after invalidator.delay=25ms")
    allowed, time_allowed = Tolerances(tolerances or ()), _budget(budget)
    options = shared_options(locals())
    first, second = (
        load_experiment(
            scenario,
            replace(options, sets=(*options.sets, *(own_sets or ())), topology=own or topology),
        )
        for own_sets, own in ((before, before_topology), (after, after_topology))
    )
    folder = out or default_out("compare")
    with open_trials([first, second], options, keep, folder, _console(as_json)) as trials:
        report = run_comparison(trials, first, second, allowed, runs, time_allowed)
    _finish(report, as_json)


def _console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr)


def _budget(text: str) -> timedelta:
    from cachelab.spec.base import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise InputError(f"--budget: {error}") from None


def _accept(name: str, new: "ScenarioBaseline", file: Path, console: "Console") -> None:
    from cachelab.gate.baseline_file import read_baselines, store_baselines
    from cachelab.report.gate_terminal import print_baseline

    old = read_baselines(file).get(name)
    store_baselines(file, {name: new})
    print_baseline(name, old, new, file, console)


def _finish(report: "GateReport", as_json: bool) -> None:
    from cachelab.checks.result import EXIT_CODES
    from cachelab.report.gate_terminal import print_gate

    if as_json:
        print(report.model_dump_json(indent=1))
    else:
        print_gate(report, _console())
    raise Exit(EXIT_CODES[report.verdict])
