"""`size`: the arithmetic of a cache tier."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

if TYPE_CHECKING:
    from cachelab.sizing.miniature import Miniature
    from cachelab.sizing.working import Sizing

SIZING_FORMAT = 1


def _quantity(metavar: str, meaning: str) -> Any:
    return Option(metavar=metavar, help=meaning)


def size(
    keys: Annotated[str | None, _quantity("COUNT", "Entries to hold, such as 40M.")] = None,
    entry_bytes: Annotated[str | None, _quantity("SIZE", "Key and value, such as 500B.")] = None,
    read_rate: Annotated[str | None, _quantity("RATE", "Such as 300k, or 864M/day.")] = None,
    node_capacity: Annotated[str | None, _quantity("RATE", "Reads that one node serves.")] = None,
    node_memory: Annotated[str | None, _quantity("SIZE", "One node's, such as 16GiB.")] = None,
    nodes: Annotated[str | None, _quantity("COUNT", "If the count is already chosen.")] = None,
    hot_key_share: Annotated[str | None, _quantity("SHARE", "Of all reads, such as 20%.")] = None,
    hit_rate: Annotated[str | None, _quantity("SHARE", "Such as 99.5%.")] = None,
    db_capacity: Annotated[str | None, _quantity("RATE", "Reads that the database takes.")] = None,
    memory_headroom: Annotated[str | None, _quantity("FACTOR", "Default: 1.6.")] = None,
    node_headroom: Annotated[str | None, _quantity("FACTOR", "Default: 2.")] = None,
    write: Annotated[
        Path | None, Option(metavar="DIR", help="Write a small scenario that tests a node's loss.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the figures alone, as JSON.")] = False,
) -> None:
    """Work out memory, nodes, misses and the surge when a node dies, from whatever is known."""
    texts = dict(locals())

    from cachelab.sizing.files import write_files
    from cachelab.sizing.miniature import scale_down
    from cachelab.sizing.tier import parse_tier
    from cachelab.sizing.working import work_out

    sizing = work_out(parse_tier(texts))
    if not json:
        _print_working(sizing)
    written = []
    if write:
        miniature = scale_down(sizing)
        written = write_files(miniature, write)
        echo(_describe_files(miniature, written), err=json)
    if json:
        echo(_document(sizing, written))


def _print_working(sizing: "Sizing") -> None:
    label_width = max((len(step.label) for step in sizing.steps), default=0)
    figure_width = max((len(step.shown) for step in sizing.steps), default=0)
    steps = [
        f"{step.label:<{label_width}}  {step.shown:>{figure_width}}  = {step.working}"
        for step in sizing.steps
    ]
    paragraphs = (steps, [f"Warning: {it}" for it in sizing.warnings], list(sizing.hints()))
    echo("\n\n".join("\n".join(lines) for lines in paragraphs if lines))


def _describe_files(miniature: "Miniature", written: list[Path]) -> str:
    from cachelab.sizing.quantities import format_rate

    lines = [
        "",
        *(f"wrote  {path}" for path in written),
        f"The lab has {miniature.nodes} nodes and {format_rate(miniature.reads_per_s)} of reads."
        f" Losing one asks {format_rate(miniature.db_load_per_s)} of a database capped at"
        f" {format_rate(miniature.db_capacity_per_s)}.",
    ]
    if miniature.is_too_close_to_call:
        lines.append("That is so near its capacity that a short run may go either way.")
    return "\n".join([*lines, f"Test it: cachelab prove {shlex.quote(str(written[-1]))}"])


def _document(sizing: "Sizing", written: list[Path]) -> str:
    import json
    from dataclasses import asdict

    document = {
        "format": SIZING_FORMAT,
        "inputs": {name: it for name, it in asdict(sizing.tier).items() if it is not None},
        "figures": sizing.figures,
        "working": [f"{step.label}: {step.shown} = {step.working}" for step in sizing.steps],
        "warnings": sizing.warnings,
        "hints": list(sizing.hints()),
        "written": [str(path) for path in written],
    }
    return json.dumps(
        document, indent=1, default=lambda it: int(it) if it.denominator == 1 else float(it)
    )
