"""Before any load: does the mapping really read and write the lab's database?"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from time import monotonic

import gevent

from cachelab.errors import InputError, LabError
from cachelab.spec.tokens import TOKEN_PATTERN
from cachelab.traffic.call import Action, Call
from cachelab.traffic.generator.gateway import Gateway
from cachelab.traffic.generator.persevere import RETRY_PAUSE_S, each_at_once
from cachelab.traffic.generator.service import Service

_IMPATIENT_S = 1.5
# A first read that comes too early can cache the key's absence, so each try has a new key.
_WAITS_BEFORE_READING_S = (0, 0.05, 0.5, 3)
_WAIT_FOR_COMMIT_S = 1


class Preflight:
    """Raises InputError for a wrong mapping, and LabError for a service that does not answer."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._keys = map(service.job.keys("check").name, count())
        self._patience_s = service.job.workload.timeout.total_seconds()
        self._patient = True

    def read_once(self, patient: bool, instance: str | None) -> list[str]:
        """Read a key that was never asked for, so that each instance has to query Postgres."""
        service, answered = self._service, []

        def read(gateway: Gateway) -> None:
            self._insist(gateway, lambda: service.read(gateway, next(self._keys), None))
            answered.append(gateway.name)

        self._patient = patient
        asked = [gateway for gateway in service.gateways if instance in (None, gateway.name)]
        each_at_once(partial(self._tolerate, read), asked)
        return answered

    def run(self, patient: bool) -> None:
        """Write and read in each region, and try the rest of the mapping near the primary."""
        service = self._service
        home = service.near_primary(0)

        def check(gateway: Gateway) -> None:
            if gateway is home:
                self._check_changes(home, self._check_reads(home))
            else:
                key, token = self._create(gateway)
                self._read(gateway, "read", [key], token)

        firsts = [service.gateways_in(region)[0] for region in service.job.regions]
        self._patient = patient
        each_at_once(partial(self._tolerate, check), firsts)

    def _tolerate(self, check: Callable[[Gateway], None], gateway: Gateway) -> None:
        if self._patient:
            check(gateway)
        else:
            with suppress(LabError):
                check(gateway)

    def _insist(self, gateway: Gateway, attempt: Callable[[], Call]) -> Call:
        """Repeat a call until it gets an answer that the mapping expects."""
        limit_s = self._patience_s if self._patient else _IMPATIENT_S
        deadline_s = monotonic() + limit_s
        while True:
            with gevent.Timeout(None if self._patient else limit_s, LabError("timed out")):
                call = attempt()
            if call.error is None:
                return call
            is_unmapped = call.outcome == "unknown" and 0 < call.status < 500
            if is_unmapped or monotonic() > deadline_s:
                break
            gevent.sleep(RETRY_PAUSE_S)
        if is_unmapped or (self._patient and call.outcome == "unknown" and call.status == 500):
            raise InputError(
                f"`{call.action}` does not fit the service ({call.error}){gateway.quote(call)}"
            )
        raise LabError(
            f"the service does not answer `{call.action}` (if it is only slow, raise the"
            f" workload's `timeout`){gateway.quote(call)}"
        )

    def _create(self, gateway: Gateway) -> tuple[str, str | None]:
        key = next(self._keys)
        call = self._insist(gateway, lambda: self._service.create(gateway, key))
        self._expect_truth(call, call.token, gateway.quote(call))
        return key, call.token

    def _check_reads(self, gateway: Gateway) -> str:
        """Some read must show a written value, or every key would seem absent for ever."""
        actions: list[Action] = ["read"]
        if "multi_get" in self._service.actions and self._service.job.workload.mix.multi_get:
            actions.append("multi_get")
        for wait_s in _WAITS_BEFORE_READING_S:
            key, token = self._create(gateway)
            gevent.sleep(wait_s)
            keys = {"read": [key], "multi_get": [key, next(self._keys)]}
            reads = [self._read(gateway, action, keys[action], token) for action in actions]
            blind = [read for read in reads if token not in (read.tokens or [read.token])]
            if not blind:
                return key
        message = (
            f"`{blind[0].action}` finds nothing, {wait_s} s after the key reached the database"
            f"{gateway.quote(blind[0])}"
        )
        raise InputError(message) if self._patient else LabError(message)

    def _read(self, gateway: Gateway, action: Action, keys: list[str], token: str | None) -> Call:
        """Read keys, of which the first holds `token`. Absence is staleness, not a mistake."""
        call = self._insist(gateway, lambda: gateway.ask(Call(action, ",".join(keys), "setup")))
        for found in call.tokens or [call.token]:
            if found is not None and not re.fullmatch(TOKEN_PATTERN, found):
                raise InputError(
                    f"`{action}` gives {found}, where {token} and its padding were written; "
                    f"check where the value sits in the reply{gateway.quote(call)}"
                )
        return call

    def _check_changes(self, gateway: Gateway, key: str) -> None:
        service, mix = self._service, self._service.job.workload.mix

        def change(action: Action) -> Call:
            def attempt() -> Call:
                token = None if action == "delete" else next(service.tokens)
                return gateway.ask(Call(action, key, "setup", token))

            return self._insist(gateway, attempt)

        def change_in_sql(action: Action, token: str | None) -> None:
            call = Call(action, key, "setup", token)
            service.database.apply([call], self._patience_s)
            self._expect_truth(call, token, f"\n  query: `sql.{action}`")

        written = change("write")
        self._expect_truth(written, written.token, gateway.quote(written))
        if mix.aborted_write and (aborted := change("abort")).outcome != "ok":
            self._expect_truth(aborted, written.token, gateway.quote(aborted))
        if mix.delete:
            deleted = change("delete")
            self._expect_truth(deleted, None, gateway.quote(deleted))
        if mix.sql_write or service.job.api.seed == "sql":
            key = next(self._keys)
            service.written_keys[key] = None
            change_in_sql("write", next(service.tokens))
        if mix.sql_delete:
            change_in_sql("delete", None)

    def _expect_truth(self, call: Call, token: str | None, quoted: str) -> None:
        # A service may answer before it commits.
        deadline_s = monotonic() + _WAIT_FOR_COMMIT_S
        while (
            found := self._service.database.truth([call.key], self._patience_s)[call.key]
        ) != token:
            if monotonic() > deadline_s:
                raise InputError(
                    f"after `{call.action}` of key {call.key}, `sql.truth` should give "
                    f"{token or 'no row'} but gives {found or 'no row'}{quoted}"
                    f"\n  truth:   {self._service.job.api.sql.truth}"
                )
            gevent.sleep(RETRY_PAUSE_S)
