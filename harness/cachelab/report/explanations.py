"""Explained breaches, for a terminal or a CI log."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from cachelab.checks.explanation import Explanation
from cachelab.checks.result import Report
from cachelab.report.terminal import format_moment, plain, print_rows


def print_explanations(
    explanations: Sequence[Explanation], report: Report, console: Console
) -> None:
    """Each breach as a title, its cause and a timeline in seconds since the load began."""
    if not any(result.status in ("broken", "known") for result in report.invariants):
        seen = "This is the worst staleness seen." if explanations else "No read was stale."
        console.print(Text(f"No invariant is broken. {seen}\n"))
    for explanation in explanations:
        console.print(plain(explanation.title, "bold"))
        rows = (
            [(Text("cause".rjust(9)), Text(explanation.cause, "bold"))] if explanation.cause else []
        )
        rows.append((Text("evidence".rjust(9)), plain(explanation.evidence)))
        rows += [
            (
                Text(format_moment(step.time_ns, report.load_start_ns, 3).rjust(9), "dim"),
                plain(step.text),
            )
            for step in explanation.steps
        ]
        rows += [
            (Text(f"{calls:,} x".rjust(9)), plain(" ".join(query.split())))
            for query, calls in explanation.statements
        ]
        print_rows(console, rows)
        console.print()
    print_rows(console, [(Text("doubt", "yellow"), plain(doubt)) for doubt in report.doubts])
