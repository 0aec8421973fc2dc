"""A cache entry is one tag byte and a payload: a value, "not found", or a lease's token."""

VALUE = b"v"
NOT_FOUND = b"n"
LEASE = b"l"


def cache_key(code: bytes) -> bytes:
    return b"link:" + code


def encode(value: bytes | None) -> bytes:
    return NOT_FOUND if value is None else VALUE + value


def is_answer(entry: bytes) -> bool:
    return entry.startswith((VALUE, NOT_FOUND))


def decode(answer: bytes) -> bytes | None:
    return None if answer == NOT_FOUND else answer[1:]
