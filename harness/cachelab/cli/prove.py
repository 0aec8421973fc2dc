"""`prove`: each scenario passes, and its control does not."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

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


def prove(
    scenarios: Annotated[
        list[str] | None,
        Argument(metavar="[SCENARIO]...", help="Names or files. Default: all that `list` shows."),
    ] = None,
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
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder for all the runs.")] = None,
    json: JsonOption = False,
) -> None:
    """Show that each scenario passes, and that its control breaks what it names."""
    options = shared_options(locals())

    from rich.console import Console

    from cachelab.gate.saving import save
    from cachelab.report.proof_terminal import print_proof, print_scenario
    from cachelab.runner.claims import load_claims
    from cachelab.runner.proving import Proving
    from cachelab.runner.session import Session, default_out, require_empty
    from cachelab.spec.shipped import available

    claims = load_claims(scenarios or list(available("chaos")), options)
    out = out or default_out("prove")
    require_empty(out)
    console, proving = Console(stderr=json), Proving(claims, out)
    with Session(options, keep) as session:
        session.require_runnable(it.topology for claim in claims for it in claim.experiments)
        out.mkdir(parents=True, exist_ok=True)
        try:
            for done, scenario in enumerate(proving.run(session), 1):
                print_scenario(scenario, done, len(claims), console)
        finally:
            proof = proving.proof()
            document = proof.model_dump_json(indent=1)
            print_proof(proof, console)
            if json:
                echo(document)
            save(out / "proof.json", document)
    raise Exit(proof.exit_code)
