"""A line for each run, and the summary at the end."""

from rich.console import Console
from rich.text import Text

from cachelab.explore.outcome import Outcome
from cachelab.explore.result import Exploration, FindingRecord
from cachelab.explore.schedule import Schedule
from cachelab.report.tables import print_table
from cachelab.report.terminal import describe_invariant, format_number, plain, print_rows

_MOST_LISTED = 5


def print_run(console: Console, heading: str, schedule: Schedule, outcome: Outcome) -> None:
    result = Text("held", "green")
    if outcome.breaches:
        seen = (f"{it.rule.metric} {format_number(it.seen)}" for it in outcome.breaches.values())
        result = Text(f"BROKE {', '.join(seen)}", "bold red")
    elif outcome.doubts:
        result = plain(f"inconclusive: {outcome.doubts[0].splitlines()[0]}", "yellow")
    elif outcome.is_ailing:
        result = Text("held, but requests kept failing", "yellow")
    console.print(Text.assemble((heading, "dim"), f"  {schedule}: ", result), soft_wrap=True)


def headline(finding: FindingRecord) -> str:
    """Such as `stuck_keys <= 0 breaks: 12 seen, by stale refill`."""
    cause = f", by {finding.cause}" if finding.cause else ""
    verb = "breaks" if finding.proven else "may break"
    return (
        f"{describe_invariant(finding.invariant)} {verb}: {format_number(finding.seen)} seen{cause}"
    )


def reproduction(finding: FindingRecord) -> str:
    """How far to trust it, in a sentence."""
    counted = f"Reproduced in {finding.reproduced} of {finding.reruns} reruns."
    sentences = [counted if finding.reruns else "Not rerun."]
    if not finding.proven:
        sentences.append("Not proven: the service may only have been slow.")
    return " ".join([*sentences, *["Not fully shrunk."] * (not finding.shrunk)])


def print_exploration(found: Exploration, console: Console) -> None:
    """What was tried comes first, so that the findings stay on the screen."""
    console.print()
    rows = (
        (kind, f"{len(it.covered)}/{len(it.covered + it.uncovered)}", str(it.bites), str(it.misses))
        for kind, it in found.kinds.items()
    )
    print_table(console, ["fault", "targets hit", "bit", "did not"], rows)
    notes = [("left out", ", ".join(found.left_out))] if found.left_out else []
    doubts = sorted(found.doubts.items(), key=lambda it: -it[1])[:_MOST_LISTED]
    notes += [("doubt", f"{count} x {text.splitlines()[0]}") for text, count in doubts]
    notes += [("no recovery", f"{file}: {how}") for file, how in found.unrecovered.items()]
    print_rows(console, [(Text(label, "yellow"), plain(text)) for label, text in notes])
    for finding in found.findings:
        _print_finding(finding, console)
    console.print(Text(f"\n{_conclusion(found)}", "bold"))


def _print_finding(finding: FindingRecord, console: Console) -> None:
    console.print()
    console.print(plain(headline(finding), "bold red"))
    faults = (" ".join(f"{key}={value}" for key, value in it.items()) for it in finding.faults)
    rows = [("fault", text) for text in faults] or [("fault", "none is needed")]
    rows.append(("reruns", reproduction(finding)))
    rows.append(("run", finding.run))
    rows += [("seen with", it.faults) for it in finding.sightings[:_MOST_LISTED]]
    if (more := len(finding.sightings) - _MOST_LISTED) > 0:
        rows.append(("", f"and {more} more, listed in explore.json"))
    print_rows(console, [(Text(label, "dim"), plain(text)) for label, text in rows])
    console.print()
    for line in (*finding.explanation.splitlines(), "", f"Repeat it: {finding.command}"):
        console.print(plain(line), soft_wrap=True)


def _conclusion(found: Exploration) -> str:
    kinds = found.kinds.values()
    covered = sum(len(it.covered) for it in kinds)
    tried = (
        f"Schedules: {found.schedules} in {found.elapsed_s:.0f} s, {found.conclusive} conclusive."
        " Covered:"
        f" {sum(bool(it.covered) for it in kinds)} of {len(kinds)} kinds of fault,"
        f" {covered} of {covered + sum(len(it.uncovered) for it in kinds)} pairs of fault and"
        f" target, {found.overlaps} overlaps of two kinds."
    )
    proven = sum(finding.proven for finding in found.findings)
    result = {
        "fail": f"Found {proven} {'breach' if proven == 1 else 'breaches'}.",
        "inconclusive": "No breach was proven, but the search is inconclusive.",
        "pass": "Nothing broke in what was tried. That does not show that the design is safe.",
    }[found.verdict]
    return f"{'' if found.finished else 'Stopped early. '}{tried}\n{result}"
