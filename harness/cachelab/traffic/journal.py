"""One process's rows of the history, written so that a kill leaves no false phantom."""

import itertools
import uuid
from dataclasses import replace
from pathlib import Path

import orjson

from cachelab.history.atomic import write_atomically
from cachelab.history.recorder import CHUNKS_FOLDER, IN_FLIGHT, Recorder
from cachelab.history.schema import HISTORY
from cachelab.traffic.call import Call

_KILLED = "the run ended before the reply was recorded"


class Journal:
    """Any process may flush a read of a write that is still in flight here.

    So a write goes to disk before it is sent, as an `unknown` row in a chunk of its own, and
    leaves that chunk once its real row has been flushed.
    """

    def __init__(self, run_path: Path, writer_index: int) -> None:
        self._recorder = Recorder(run_path, HISTORY)
        self._rows = self._recorder.rows
        self._requests = itertools.count(writer_index << 40)
        self._in_flight: dict[int, bytes] = {}
        name = f"{HISTORY.name}.{IN_FLIGHT}-{uuid.uuid4().hex}.jsonl"
        self._in_flight_path = run_path / CHUNKS_FOLDER / name
        self._in_flight_path.parent.mkdir(exist_ok=True)
        self._in_flight_is_stale = False

    def announce(self, writes: list[Call], region: str | None, instance: str | None) -> None:
        """Call just before sending them."""
        for call in writes:
            unanswered = replace(call, end_ns=call.start_ns, error=_KILLED)
            row = self._row("write", unanswered, region, instance)
            chunk = {column: [cell] for column, cell in zip(HISTORY.columns, row, strict=True)}
            self._in_flight[id(call)] = orjson.dumps(chunk, option=orjson.OPT_APPEND_NEWLINE)
        with self._in_flight_path.open("ab") as file:
            file.write(b"".join(self._in_flight[id(call)] for call in writes))

    def record(self, call: Call, region: str | None, instance: str | None) -> None:
        """Add the rows of a call that has ended."""
        if call.action == "read":
            self.add("read", call, region, instance)
        elif call.action == "multi_get":
            request, keys = next(self._requests), call.key.split(",")
            for key, token in zip(keys, call.tokens or [None] * len(keys), strict=True):
                row = self._row("read", call, region, instance)
                self._rows.append((row[0], key, token, *row[3:11], request, *row[12:]))
        else:
            self.add("write", call, region, instance)
            if self._in_flight.pop(id(call), None):
                self._in_flight_is_stale = True

    def add(self, op: str, call: Call, region: str | None, instance: str | None) -> None:
        """Add one row."""
        self._rows.append(self._row(op, call, region, instance))

    def flush(self) -> None:
        """Put all rows on disk."""
        self._recorder.flush()
        if self._in_flight_is_stale:
            self._in_flight_is_stale = False
            if self._in_flight:
                write_atomically(self._in_flight_path, b"".join(self._in_flight.values()).decode())
            else:
                self._in_flight_path.unlink(missing_ok=True)

    @staticmethod
    def _row(op: str, call: Call, region: str | None, instance: str | None) -> tuple[object, ...]:
        return (
            op, call.key, call.token, call.start_ns, call.end_ns, call.outcome, region,
            call.client, call.source, None, call.due_ns, None, instance, call.tier, call.error,
        )  # fmt: skip
