"""`explore`: search for the faults that break a design."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

from cachelab.cli.options import (
    JsonOption,
    KeepOption,
    LabOption,
    LimitOption,
    RateOption,
    RuntimeOption,
    SeedOption,
    SetOption,
    shared_options,
)
from cachelab.errors import InputError

_INTERRUPTED = 130


def explore(
    topology: Annotated[
        str, Argument(help="A name from `cachelab list`, or a file.")
    ] = "two-region",
    budget: Annotated[str, Option("--budget", metavar="TIME", help="How long to search.")] = "5m",
    schedules: Annotated[
        int | None, Option("--schedules", min=1, help="Stop after drawing this many.")
    ] = None,
    first: Annotated[
        bool, Option("--first", help="Stop at the first shrunk breach that reproduces.")
    ] = False,
    kinds: Annotated[
        list[str] | None, Option("--fault", metavar="KIND", help="Draw only these kinds.")
    ] = None,
    skipped: Annotated[
        list[str] | None, Option("--skip", metavar="KIND", help="Never draw these kinds.")
    ] = None,
    targets: Annotated[
        list[str] | None,
        Option(
            "--target", metavar="PATTERN", help="Hit only these nodes, roles, regions or links."
        ),
    ] = None,
    reruns: Annotated[
        int, Option("--reruns", min=1, max=100, help="How often to rerun a shrunk breach.")
    ] = 5,
    recovery: Annotated[
        str, Option("--recovery", metavar="TIME", help="How long errors may outlast a heal.")
    ] = "5s",
    length: Annotated[
        str | None, Option("--duration", metavar="TIME", help="The least that a load lasts.")
    ] = None,
    settle: Annotated[
        str | None, Option("--settle", metavar="TIME", help="The wait before each sweep.")
    ] = None,
    workload: Annotated[
        str | None, Option("--workload", metavar="NAME", help="Use this traffic, and draw none.")
    ] = None,
    runtime: RuntimeOption = None,
    lab: LabOption = None,
    keep: KeepOption = False,
    sets: SetOption = None,
    limits: LimitOption = None,
    seed: SeedOption = None,
    rate: RateOption = None,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="The folder for scenarios and runs.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Search for faults that break a topology, and shrink each breach to a scenario."""
    options = shared_options(locals())

    from rich.console import Console

    from cachelab.checks.result import EXIT_CODES
    from cachelab.explore.exploring import Bounds, Explorer
    from cachelab.explore.terminal import print_exploration
    from cachelab.runner.session import default_out

    bounds = Bounds(
        budget=_time("--budget", budget, "1s", "1000h"),
        recovery=_time("--recovery", recovery, "1s", "30m"),
        reruns=reruns,
        schedules=schedules,
        stop_at_first=first,
        kinds=tuple(kinds or ()),
        skipped=tuple(skipped or ()),
        targets=tuple(targets or ()),
        length=None if length is None else _time("--duration", length, "1s", "1h"),
        settle=None if settle is None else _time("--settle", settle, "0s", "30m"),
    )
    folder = out or default_out("explore")
    explorer = Explorer(options, bounds, folder, Console(stderr=True))
    try:
        explorer.run(keep)
    except KeyboardInterrupt:
        if not explorer.has_results:
            raise
    finally:
        if explorer.has_results:
            found = explorer.save()
            if json:
                echo(found.model_dump_json(indent=1))
            else:
                print_exploration(found, Console())
                echo(f"Kept in {folder}")
    is_cut_short = not found.finished and found.verdict != "fail"
    raise Exit(_INTERRUPTED if is_cut_short else EXIT_CODES[found.verdict])


def _time(option: str, text: str, least: str, most: str) -> timedelta:
    from cachelab.spec.base import parse_duration

    try:
        time = parse_duration(text)
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None
    if not parse_duration(least) <= time <= parse_duration(most):
        raise InputError(f"{option}: {text} is not between {least} and {most}")
    return time
