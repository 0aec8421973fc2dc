"""The `cachelab` command."""

import errno
import signal
import sys
from types import FrameType

from typer import Typer, echo

from cachelab.cli import (
    catalogue,
    chaos,
    check,
    doctor,
    explore,
    gate,
    init,
    lab,
    prove,
    report,
    run,
    size,
)
from cachelab.errors import CachelabError, LabError

_FULL_DISK_ADVICE = ". Make room for the run folder (--out) and the labs' state (CACHELAB_HOME)."

app = Typer(
    help="How stale can your cache get when things break, and does the database survive?",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # importing Rich would double the time that --help takes
    pretty_exceptions_enable=False,
)
app.command()(init.init)
for command in (lab.up, lab.status, lab.logs, lab.down, run.load):
    app.command()(command)
app.command(add_help_option=False, context_settings=chaos.CONTEXT_SETTINGS)(chaos.chaos)
for command in (run.run, prove.prove, check.check, check.explain, report.report):  # type: ignore[assignment]
    app.command()(command)
for command in (gate.baseline, gate.gate, gate.compare, size.size, doctor.doctor):  # type: ignore[assignment]
    app.command()(command)
app.command()(explore.explore)
app.command("list")(catalogue.list_catalogue)


def main() -> None:
    """A failure ends in one message. Exit code 1 is kept for a broken invariant."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)
    try:
        app()
    except CachelabError as error:
        echo(f"cachelab: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        advice = _FULL_DISK_ADVICE if error.errno == errno.ENOSPC else ""
        echo(f"cachelab: {error}{advice}", err=True)
        sys.exit(LabError.exit_code)
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(LabError.exit_code)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """A cancelled CI job cleans up as Ctrl-C does."""
    raise KeyboardInterrupt
