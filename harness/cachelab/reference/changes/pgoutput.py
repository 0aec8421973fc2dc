"""Reads version 1 of Postgres's pgoutput protocol, as far as needed to name the changed rows."""

import struct
from collections.abc import Collection
from typing import Any

from cachelab.reference.changes.commit import MAX_KEYS, Commit


class ProtocolError(Exception):
    """A message that is not pgoutput."""


class _Message:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._offset = 0

    @property
    def exhausted(self) -> bool:
        return self._offset == len(self._data)

    def take(self, layout: str) -> Any:
        """One field, in `struct`'s notation, after any padding to skip."""
        (field,) = struct.unpack_from("!" + layout, self._data, self._offset)
        self._offset += struct.calcsize("!" + layout)
        return field

    def name(self) -> bytes:
        start = self._offset
        self._offset = self._data.index(0, start) + 1
        return self._data[start : self._offset - 1]

    def row(self) -> list[bytes | None]:
        """None stands for a null, and for a large value that did not change."""
        columns = range(self.take("H"))
        return [
            self.take(f"{self.take('I')}s") if self.take("c") == b"t" else None for _ in columns
        ]


class Decoder:
    """Collects one column's values, old and new, from each transaction."""

    def __init__(
        self, column: bytes, value_column: bytes | None = None, ignored: Collection[bytes] = ()
    ) -> None:
        """Messages of the `ignored` kinds are skipped."""
        self._column = column
        self._value_column = value_column
        self._ignored = ignored
        self._columns: dict[int, dict[bytes | None, int]] = {}
        self._xid: int | None = None
        self._codes: dict[bytes, bytes | None] = {}
        self._flush = False

    @property
    def in_transaction(self) -> bool:
        return self._xid is not None

    def feed(self, data: bytes) -> Commit | None:
        try:
            return self._read(_Message(data))
        except (struct.error, ValueError, IndexError) as error:
            raise ProtocolError(f"malformed pgoutput message {data[:1]!r}") from error

    def _read(self, message: _Message) -> Commit | None:
        match message.take("c"):
            case kind if kind in self._ignored:
                pass
            case b"B":
                self._xid = message.take("16xI")
            case b"R":
                self._read_relation(message)
            case b"I" | b"U" | b"D":
                self._read_change(message)
            case b"T":
                self._flush = True
            case b"C":
                codes = {} if self._flush else self._codes
                values = {code: value for code, value in codes.items() if value is not None}
                commit = Commit(message.take("9xQ"), self._xid, tuple(codes), self._flush, values)
                self._xid, self._codes, self._flush = None, {}, False
                return commit
            case b"O" | b"Y" | b"M":  # origin, type and logical message: no row changes
                pass
            case kind:
                raise ProtocolError(f"unknown pgoutput message {kind!r}")
        return None

    def _read_relation(self, message: _Message) -> None:
        relation = message.take("I")
        message.name()  # schema
        message.name()  # table
        columns = self._columns[relation] = {}
        for index in range(message.take("xH")):
            message.take("B")  # flags
            columns[message.name()] = index
            message.take("8s")  # type and its modifier

    def _read_change(self, message: _Message) -> None:
        columns = self._columns.get(message.take("I"), {})
        index, value_index = columns.get(self._column), columns.get(self._value_column)
        if index is None or len(self._codes) >= MAX_KEYS:
            self._flush = True
            return
        while not message.exhausted:
            is_new = message.take("c") == b"N"
            row = message.row()
            if (code := row[index]) is not None:
                self._codes[code] = row[value_index] if is_new and value_index is not None else None
            elif not is_new:  # the replica identity leaves the column out: any row may be meant
                self._flush = True
