"""What is cached under which name. An entry is one tag byte and a payload.

A link's code is UTF-8, which never has the byte 0xFF. So the codes that are made here, for copies
and markers, cannot be a link's.
"""

from cachelab.reference.cache.slots import key_slot, slot_tags

VALUE = b"v"
NOT_FOUND = b"n"
LEASE = b"l"
TOMBSTONE = b"t"
MARKER = b"m"


def cache_key(code: bytes) -> bytes:
    return b"link:" + code


def copy_of(code: bytes, number: int) -> bytes:
    """Copy 0 is the code itself."""
    return b"%s\xff%d" % (code, number) if number else code


def copies_of(code: bytes, count: int) -> list[bytes]:
    return [copy_of(code, number) for number in range(count)]


def original(code: bytes) -> bytes:
    return code.partition(b"\xff")[0]


def marker_of(code: bytes, kind: bytes) -> bytes:
    """In the code's own slot, so that one node sees both, and in the order sent."""
    return b"%s\xff%s:%s" % (slot_tags()[key_slot(cache_key(code))], kind, code)


def tombstone(xid: int | None) -> bytes:
    """Stands for a row that this transaction changed."""
    return b"%s%d" % (TOMBSTONE, xid or 0)


def encode(value: bytes | None) -> bytes:
    return NOT_FOUND if value is None else VALUE + value


def is_answer(entry: bytes) -> bool:
    return entry.startswith((VALUE, NOT_FOUND))


def decode(answer: bytes) -> bytes | None:
    return None if answer == NOT_FOUND else answer[1:]
