"""`chaos`: one fault from the catalogue, on a lab that is up."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option, echo

from cachelab.cli.catalogue import print_faults
from cachelab.cli.lab import open_lab
from cachelab.cli.options import (
    DurationOption,
    JsonOption,
    LabOption,
    LimitOption,
    OutOption,
    RateOption,
    SeedOption,
    SetOption,
    WorkersOption,
    WorkloadOption,
    shared_options,
)
from cachelab.cli.run import load_standing_lab
from cachelab.errors import InputError

if TYPE_CHECKING:
    from cachelab.spec.faults import Fault

# A fault's options are its model's fields, so that files and commands cannot drift apart.
CONTEXT_SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True}
_HEAL = "heal"


def chaos(
    context: Context,
    fault: Annotated[str | None, Argument(help="A fault's name, or `heal`.")] = None,
    hold: Annotated[bool, Option("--hold", help="Only inject it: no load, no heal.")] = False,
    lab: LabOption = None,
    workload: WorkloadOption = None,
    sets: SetOption = None,
    limits: LimitOption = None,
    seed: SeedOption = None,
    duration: DurationOption = None,
    rate: RateOption = None,
    workers: WorkersOption = 1,
    out: OutOption = None,
    json: JsonOption = False,
    show_help: Annotated[bool, Option("--help", help="After a fault's name: its options.")] = False,
) -> None:
    """On a lab that is up: load, a fault, its heal, and a verdict."""
    if show_help or fault is None:
        _print_help(context, None if fault == _HEAL else fault)
        sys.exit(0 if show_help else InputError.exit_code)
    if fault == _HEAL:
        _heal(lab, context.args)
    elif hold:
        given = (workload, sets, limits, seed, duration, rate, out)
        if workers != 1 or any(option is not None for option in given):
            raise InputError("--hold drives no load, so it takes only the fault's own options")
        _hold(lab, _parse_fault(fault, context.args), json)
    else:
        parsed = _parse_fault(fault, context.args)
        invocation = ["chaos", fault, *context.args]
        load_standing_lab(parsed, shared_options(locals()), invocation, out, json)


def _heal(name: str | None, arguments: list[str]) -> None:
    from cachelab.faults.healing import heal_all

    if arguments:
        raise InputError(f"`chaos heal` heals every fault, and takes no {arguments[0]}")
    lab = open_lab(name)
    active = [lab.state.faults[fault_id].description for fault_id in lab.state.effects]
    heal_all(lab)
    echo("".join(f"Healed: {description}\n" for description in active) + "The lab is whole.")


def _hold(name: str | None, fault: "Fault", json: bool) -> None:
    from cachelab.runner.holding import hold

    record = hold(open_lab(name), fault)
    if json:
        return echo(record.model_dump_json(indent=1))
    echo(f"{'Holding' if record.end_ns is None else 'Done'}: {record.description}")
    for event in record.events:
        echo(f"  +{(event.time_ns - record.start_ns) / 1e9:.2f} s  {event.text}")
    return echo("`cachelab chaos heal` undoes it.") if record.end_ns is None else None


def _kind(name: str) -> "type[Fault]":
    from cachelab.spec.faults import CATALOGUE
    from cachelab.spec.suggest import suggestion

    if name.startswith("-"):
        raise InputError(f"Give the fault's name before {name}, as in `chaos kill --role app`")
    if name not in CATALOGUE:
        raise InputError(f"There is no fault {name!r}. {suggestion(name, [*CATALOGUE, _HEAL])}")
    return CATALOGUE[name]


def _parse_fault(name: str, arguments: list[str]) -> "Fault":
    from cachelab.spec.document import Document

    kind, document, words = _kind(name), Document({}, f"chaos {name}"), arguments[::-1]
    while words:
        option, equals, value = words.pop().partition("=")
        if not option.startswith("--"):
            raise InputError(f"chaos {name}: {option!r} needs an option before it, such as --node")
        key = option.removeprefix("--").replace("-", "_")
        field = kind.model_fields.get(key)
        if not equals and field and field.annotation is bool:
            value = "true"
        elif not equals and words and not words[-1].startswith("--"):
            value = words.pop()
        elif not equals:
            raise InputError(f"chaos {name}: {option} needs a value")
        document.set(key, value, f"chaos {name} {option}")
    return document.validate(kind)


def _print_help(context: Context, name: str | None) -> None:
    from rich.console import Console

    from cachelab.report.tables import print_table

    if name is None:
        echo(f"{context.get_help()}\n")
        return print_faults(Console())
    schema = _kind(name).model_json_schema()
    echo(f"Usage: cachelab chaos {name} [OPTIONS]\n\n  {schema['description']}\n")
    defaults, rows = _kind(name).model_construct(do=name).model_dump(mode="json"), []
    for key, field in schema["properties"].items():
        if key != "do" and (key != "for" or _kind(name).lasting):
            choices = f" One of {', '.join(field['enum'])}." if "enum" in field else ""
            default = f" Default: {defaults[key]}." if defaults.get(key) and key != "at" else ""
            rows.append((f"--{key.replace('_', '-')}", f"{field['description']}{choices}{default}"))
    print_table(Console(), ["option", ""], rows)
    return echo("Without --hold: --at 3s --for 4s. `cachelab chaos --help` has the other options.")
