"""What every process of the generator does: report a failure, flush, and end with its parent."""

import os
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import NoReturn

import gevent

from cachelab.errors import CachelabError, InputError
from cachelab.traffic.channel import Channel
from cachelab.traffic.journal import Journal

_FLUSH_EVERY_S = 0.1


class Process:
    """Any exception that nobody handles ends it: a generator that limps on would mislead."""

    def __init__(self, parent: Channel) -> None:
        self.parent = parent
        self.children: list[Channel] = []
        self._journal: Journal | None = None
        gevent.get_hub().handle_error = self._handle_error  # type: ignore[method-assign, assignment]

    def keep_flushed(self, journal: Journal) -> None:
        """From now until this process ends."""
        self._journal = journal
        gevent.get_hub().loop.timer(_FLUSH_EVERY_S, _FLUSH_EVERY_S).start(journal.flush)

    def fork(self, main: Callable[["Process"], object]) -> Channel:
        """Run `main` in a child, which starts with Locust already imported."""
        ours, theirs = socket.socketpair()
        if gevent.fork() == 0:
            ours.close()
            for inherited in (self.parent, *self.children):
                inherited.close()
            Process(Channel(theirs)).run(main)
        theirs.close()
        self.children.append(Channel(ours))
        return self.children[-1]

    def run(self, main: Callable[["Process"], object]) -> NoReturn:
        """Exit when `main` returns, which it does when the parent hangs up."""
        try:
            main(self)
        except BaseException as error:
            self.die(error)
        self._exit(0)

    def report(self, error: BaseException, call: int | None) -> None:
        """Tell the parent why a call failed or, with None, why this process is ending."""
        text = str(error)
        if not isinstance(error, CachelabError):
            with suppress(OSError):
                traceback.print_exception(error)
            text = f"the load generator failed: {type(error).__name__}: {error}"
        self.parent.send(call=call, error=text, bad_input=isinstance(error, InputError))

    def die(self, error: BaseException) -> NoReturn:
        """Report and exit."""
        self.report(error, None)
        self._exit(1)

    def _exit(self, code: int) -> NoReturn:
        try:
            if self._journal:
                self._journal.flush()
        finally:
            os._exit(code)

    def _handle_error(
        self,
        context: object,
        kind: type[BaseException] | None,
        error: BaseException | str | None,
        trace: TracebackType | None,
    ) -> None:
        if error is not None and not isinstance(error, gevent.GreenletExit):
            self.die(RuntimeError(error) if isinstance(error, str) else error)
