import io

from rich.console import Console

from cachelab.history.folder import RunFolder
from cachelab.report.live import LiveView
from tests.gate.trials import manifest
from tests.report.runs import HOSTILE, save_run


class Terminal(io.StringIO):
    def isatty(self):
        return True


def watch(run, file, nodes=(), faults=()):
    console = Console(file=file, width=250, force_terminal=True, _environ={"TERM": "xterm"})
    with LiveView(console, run, lambda: list(nodes), lambda: list(faults)):
        return file.getvalue()


def test_a_terminal_shows_figures_nodes_and_faults_as_text(tmp_path):
    run = save_run(tmp_path, HOSTILE, still_running=True)
    nodes = [("db-1", "primary", "up"), ("cache-2", "replica", "paused")]
    shown = watch(run, Terminal(), nodes, [f"pause {HOSTILE}"])
    for text in (
        "of 5 s",
        "hits 100.0%",
        f"region {HOSTILE} 40 ms",
        f"db {HOSTILE} 500/s",
        f"pause {HOSTILE}",
        "db-1",
        "cache-2(paused)",
    ):
        assert text in shown


def test_before_the_load_there_are_no_figures(tmp_path):
    run = RunFolder(tmp_path)
    run.write_manifest(manifest())
    shown = watch(run, Terminal())
    assert "0 of 5 s" in shown
    assert "- requests/s" in shown


def test_off_a_terminal_nothing_is_read_or_written_even_with_colour_forced(tmp_path):
    log = io.StringIO()
    watch(RunFolder(tmp_path / "absent"), log)
    assert log.getvalue() == ""
