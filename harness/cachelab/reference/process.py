"""What the app and the invalidator share as processes: the loop, background tasks and the log."""

import asyncio
import contextlib
import gc
import logging
import os
import sys
from collections.abc import Coroutine, Iterator
from typing import Any

import uvloop

log = logging.getLogger("reference")
_tasks: set[asyncio.Task[None]] = set()  # the loop itself holds tasks only weakly


def run(main: Coroutine[Any, Any, None]) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    with contextlib.suppress(KeyboardInterrupt):
        uvloop.run(main)


@contextlib.contextmanager
def starting_up() -> Iterator[None]:
    """Import and assemble in here: a lab waits for several of these processes at each reset."""
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"  # to look for any, it reads every package
    sys.modules["gevent"] = None  # type: ignore[assignment]  # Granian imports it if it can
    gc.disable()
    yield
    gc.freeze()  # or each full collection walks every imported module, stalling all requests
    gc.enable()


def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Run in the background. Such work handles servers' failures, so an exception is a bug."""
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[None]) -> None:
    _tasks.discard(task)
    if not task.cancelled() and (bug := task.exception()):
        # Living on without this part would serve stale data while looking healthy.
        log.critical("a background task crashed", exc_info=bug)
        os._exit(1)


async def wait_for(event: asyncio.Event, timeout_s: float) -> None:
    """Return when the event is set or the time is up, and leave it cleared."""
    timer = asyncio.get_running_loop().call_later(timeout_s, event.set)
    try:
        await event.wait()
    finally:
        timer.cancel()
        event.clear()


class Health:
    """Logs when something breaks and when it works again, but not each retry."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.failing = False

    def failed(self, cause: BaseException) -> None:
        if not self.failing:
            summary = str(cause).strip().partition("\n")[0] or type(cause).__name__
            log.warning("%s: %s; retrying", self._name, summary)
        self.failing = True

    def worked(self) -> None:
        if self.failing:
            log.info("%s: working again", self._name)
        self.failing = False
