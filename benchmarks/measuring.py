"""What the benchmarks share: a place to work, the cost of a command, and a target's line."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

from cachelab.history.folder import RunFolder

CACHELAB = Path(sys.executable).with_name("cachelab")
RSS_UNIT_GB = (1 if sys.platform == "darwin" else 1024) / 1e9
ON_PROCESSES = ("--runtime", "process")


class Finished(NamedTuple):
    """A command that has ended."""

    seconds: float
    peak_gb: float
    """Of the command or a child that it waited for, whichever was largest."""
    exit_code: int
    output: str


def timed(*command: object, exit_codes: tuple[int, ...] = (0,)) -> Finished:
    """Run a command to its end. One that breaks ends the benchmark, since its time says nothing."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        with subprocess.Popen(words, stdout=log, stderr=log) as process:
            try:
                _, status, usage = os.wait4(process.pid, 0)
            except BaseException:
                process.terminate()
                process.wait()
                raise
        seconds, exit_code = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    # An error and an inconclusive verdict have the same exit code.
    if exit_code not in exit_codes or re.search("^(cachelab: |Traceback)", output, re.MULTILINE):
        sys.exit(f"{shlex.join(words)} exited with {exit_code}:\n{output}")
    return Finished(seconds, usage.ru_maxrss * RSS_UNIT_GB, exit_code, output)


def cachelab(*arguments: object) -> Finished:
    """Any verdict will do: reaching it is what is timed."""
    return timed(CACHELAB, *arguments, exit_codes=(0, 1, 3))


def beyond_load(*arguments: object) -> Finished:
    """`cachelab run` on the process runtime, with its load phase taken off its time."""
    with tempfile.TemporaryDirectory() as out:
        run = cachelab("run", *arguments, *ON_PROCESSES, "--out", out)
        manifest = RunFolder(Path(out)).read_manifest()
    return run._replace(seconds=run.seconds - (manifest.load_end_ns - manifest.load_start_ns) / 1e9)


@contextmanager
def workspace() -> Iterator[Path]:
    """A current folder and labs of the benchmark's own, removed however it ends."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="cachelab-bench-") as folder, chdir(folder):
        os.environ["CACHELAB_HOME"] = folder
        try:
            yield Path(folder)
        finally:
            cachelab("down", "--all")


@contextmanager
def standing_lab(*arguments: object) -> Iterator[None]:
    """The lab named `default`, on the process runtime. Use it inside a workspace."""
    cachelab("up", *arguments, *ON_PROCESSES)
    yield
    cachelab("down")


def print_target(figures: str, target: str, is_met: bool) -> None:
    """One line, to be found by its first word."""
    print(f"{'met   ' if is_met else 'MISSED'}  {figures} (target: {target})", flush=True)


def print_ratio(figures: str, ratio: float, least: float) -> None:
    """For a target of being so many times as good as the peer."""
    print_target(f"{figures}: {ratio:.2f}x", f"{least:g}x", ratio >= least)
