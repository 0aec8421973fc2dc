"""The way to an app instance through the service's own client class."""

import importlib.util
import sys
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import gevent

from cachelab.errors import InputError
from cachelab.spec.tokens import token_of, value_of
from cachelab.traffic.call import Call
from cachelab.traffic.client import Client, NotApplied
from cachelab.traffic.generator.gateway import Gateway, excerpt
from cachelab.traffic.job import Instance, Job
from cachelab.traffic.journal import Journal

_SESSIONS_AT_START = 8


@contextmanager
def loading(file: Path) -> Iterator[None]:
    """Report whatever goes wrong while importing a user's file as bad input."""
    if not file.is_file():
        raise InputError(f"there is no file {file}")
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{file} could not be loaded: {_describe(error, file)}") from None


def load_client_class(job: Job, reference: str) -> type[Client]:
    """Import `file.py:Class`, and check that it has what the workload needs."""
    name, _, class_name = reference.rpartition(":")
    file = job.directory / name
    with loading(file):
        sys.path.append(str(file.parent))
        spec = importlib.util.spec_from_file_location("cachelab_client", file)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    found = getattr(module, class_name, None)
    if not isinstance(found, type):
        raise InputError(f"{file} has no class {class_name}")
    mix = job.workload.mix
    needs = {"login": 1, "read": 1, "write": 1, "delete": mix.delete, "abort": mix.aborted_write}
    if missing := [method for method in needs if needs[method] and not hasattr(found, method)]:
        raise InputError(f"for this workload, {reference} needs the method {', '.join(missing)}")
    return found


class ClientGateway(Gateway):
    """A session is one logged-in object. More are made whenever all are busy."""

    def __init__(
        self, job: Job, instance: Instance, journal: Journal, kind: type[Client], writer: str
    ) -> None:
        super().__init__(job, instance, journal)
        optional = ("insert", "delete", "abort", "multi_get")
        self.actions = {"read", "write", *(name for name in optional if hasattr(kind, name))}
        self._class = kind
        self._file = Path(sys.modules["cachelab_client"].__file__ or "")
        self._base_url = f"http://{instance.authority}"
        self._typed = int if job.api.keys == "integer" else str
        self._timeout_s = job.workload.timeout.total_seconds()
        self._wanted_sessions = min(job.workload.sessions, _SESSIONS_AT_START)
        self._session_names = (f"{self.name}-{writer}-{number}" for number in count())
        self._idle: deque[tuple[str, Client]] = deque()

    def open_sessions(self) -> None:
        def open_one() -> None:
            # A login that fails now fails again when it is needed, and is recorded then.
            with suppress(Exception), gevent.Timeout(self._timeout_s, False):
                self._idle.append(self._login())

        missing = self._wanted_sessions - len(self._idle)
        gevent.joinall([gevent.spawn(open_one) for _ in range(missing)])

    def _login(self) -> tuple[str, Client]:
        client = self._class(self._base_url)
        client.login()
        return next(self._session_names), client

    def _begin(self, call: Call) -> None:
        gevent.spawn(self._run, call)

    def _run(self, call: Call) -> None:
        session = None
        try:
            with gevent.Timeout(self._timeout_s):
                session = self._idle.popleft() if self._idle else self._login()
                self._invoke(session[1], call)
        except NotApplied as error:
            call.outcome, call.error = "fail", _describe(error, self._file)
        except gevent.Timeout:
            call.error = "timed out"
        except (Exception, SystemExit) as error:
            call.error = _describe(error, self._file)
            if not isinstance(error, OSError):
                call.status = 500  # as if the service had answered so: the mapping may be wrong
        if session is None:
            call.not_sent(f"login: {call.error}")
        elif call.outcome != "unknown":  # otherwise it may be stuck in the middle of a request
            self._idle.append(session)
        if call.client:
            call.client = session[0] if session else None
        self._end(call)

    def _invoke(self, client: Client, call: Call) -> None:
        answer = getattr(client, call.action)(*self._arguments(call))
        if call.action == "read":
            call.token, call.reply = _token(answer), (answer or "").encode(errors="replace")
        elif call.action == "multi_get":
            call.tokens = [_token(answer.get(self._typed(key))) for key in call.key.split(",")]
        elif answer is False and call.action == "write" and "insert" not in self.actions:
            raise TypeError("`write` found no such key, and the class has no `insert`")
        call.status = 200
        unchanged = call.action == "abort" or (answer is False and call.action != "insert")
        call.outcome = "fail" if unchanged else "ok"

    def _arguments(self, call: Call) -> tuple[Any, ...]:
        if call.action == "multi_get":
            return ([self._typed(key) for key in call.key.split(",")],)
        if call.action == "read" or call.token is None:
            return (self._typed(call.key),)
        return self._typed(call.key), value_of(call.token)

    def _quote_request(self, call: Call) -> str:
        arguments = ", ".join(f"{argument!r:.100}" for argument in self._arguments(call))
        return f"{self._class.__name__}.{call.action}({arguments})"

    def _quote_reply(self, call: Call) -> str:
        return call.error or (excerpt(call.reply) if call.reply else "None")


def _token(answer: object) -> str | None:
    if answer is not None and not isinstance(answer, str):
        raise TypeError(f"a read must give a str or None, not {type(answer).__name__}")
    return token_of(answer)


def _describe(error: BaseException, file: Path) -> str:
    lines = [
        frame.lineno
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename == str(file)
    ]
    where = f" ({file.name}, line {lines[-1]})" if lines else ""
    return f"{type(error).__name__}: {error!s:.200}{where}".encode(errors="replace").decode()
