"""`up`, `status`, `logs` and `down`: a lab that stays up."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from cachelab.cli.options import LabOption, RuntimeOption, SetOption

if TYPE_CHECKING:
    from cachelab.lab.lab import Lab


def open_lab(name: str | None) -> "Lab":
    """A lab that is up, which shows its progress on standard error."""
    from rich.console import Console

    from cachelab.lab.lab import Lab
    from cachelab.lab.store import DEFAULT_LAB, Store
    from cachelab.report.progress import Progress

    return Lab(Store(name or DEFAULT_LAB), Progress(Console(stderr=True)))


def up(
    topology: Annotated[
        str, Argument(help="A name from `cachelab list`, or a file.")
    ] = "two-region",
    runtime: RuntimeOption = None,
    lab: LabOption = None,
    sets: SetOption = None,
) -> None:
    """Start a lab, and leave it up."""
    from rich.console import Console

    from cachelab.errors import InputError
    from cachelab.lab import lifecycle
    from cachelab.lab.runtimes.choose import choose_runtime
    from cachelab.lab.store import DEFAULT_LAB
    from cachelab.report.progress import Progress
    from cachelab.runner.lab_check import load_startable_topology
    from cachelab.spec.loading import WORKLOAD_PREFIX, parse_settings
    from cachelab.spec.shipped import find

    settings = parse_settings(sets or [])
    for setting in settings:
        if setting.path.startswith(WORKLOAD_PREFIX):
            raise InputError(f"{setting.origin}: a lab has no workload, so give it to `load`")
    loaded = load_startable_topology(find("topologies", topology), settings)
    progress = Progress(Console(stderr=True))
    try:
        chosen = choose_runtime(runtime, loaded.service, progress.say)
        state = lifecycle.up(lab or DEFAULT_LAB, loaded, chosen, progress).state
    finally:
        progress("")
    echo(f"Lab {state.name} is up: {len(state.started)} nodes on the {chosen} runtime.")
    for node in state.plan.having("app"):
        echo(f"  {node.name}  http://{state.host_address(node.name)}")
    option = f" --lab {lab}" if lab else ""
    echo(f"Next: `cachelab chaos kill-primary{option}`, and `cachelab down{option}` to remove it.")


def status(
    lab: LabOption = None,
    links: Annotated[bool, Option("--links", help="List the clear links too.")] = False,
    urls: Annotated[bool, Option("--urls", help="Print URLs, with passwords, for psql.")] = False,
    json: Annotated[bool, Option("--json", help="Print the status as JSON.")] = False,
) -> None:
    """Show roles, lag, links, faults and addresses, as the servers tell them."""
    from rich.console import Console
    from rich.text import Text

    from cachelab.lab.status import connection_urls, lab_status
    from cachelab.report.tables import print_table

    opened = open_lab(lab)
    if urls:
        return echo("\n".join(f"{n} {url}" for n, url in connection_urls(opened.state).items()))
    found = lab_status(opened)
    if json:
        return echo(found.model_dump_json(indent=1))
    console = Console()
    echo(f"Lab {found.name}, on the {found.runtime} runtime\n")
    rows = (
        (n.name, n.role, Text(n.state, "green" if n.state == "up" else "red"), n.address, n.detail)
        for n in found.nodes
    )
    print_table(console, ["node", "role", "state", "address", ""], rows)
    shown = [link for link in found.links if links or link.condition]
    if shown:
        conditions = ((link.name, link.target, link.condition or "clear") for link in shown)
        print_table(console, ["link", "to", "condition"], conditions)
    if not links:
        echo(f"{len(found.links) - len(shown)} links are clear: --links lists them.")
    return echo("\n".join(f"Fault: {it.description}" for it in found.faults) or "No active fault.")


def logs(
    node: Annotated[str, Argument(help="A name from `cachelab status`.")], lab: LabOption = None
) -> None:
    """Print a node's log."""
    from cachelab.errors import InputError
    from cachelab.lab.plan import MIGRATION
    from cachelab.spec.suggest import suggestion

    opened = open_lab(lab)
    if node not in (names := [*opened.state.plan.nodes, MIGRATION]):
        raise InputError(f"There is no node {node!r}. {suggestion(node, names)}")
    echo(opened.logs(node), nl=False)


def down(
    lab: LabOption = None,
    every: Annotated[bool, Option("--all", help="Every lab of yours.")] = False,
) -> None:
    """Remove all that a lab made."""
    from cachelab.lab import lifecycle
    from cachelab.lab.store import DEFAULT_LAB, lab_names

    existing = lab_names()
    doomed = [name for name in existing if every or name == (lab or DEFAULT_LAB)]
    for name in doomed:
        opened = open_lab(name)
        with opened.store.in_use():
            lifecycle.down(opened)
        echo(f"Lab {name} is down.")
    if not doomed:
        echo("No lab is up." if not existing else f"Only these labs are up: {', '.join(existing)}.")
