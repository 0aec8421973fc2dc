"""Written values: a unique token, such as `v0-w1-17-100b`, padded to the size that it names."""

import itertools
import re
import zlib
from collections.abc import Iterator

from cachelab.spec.workload import MAX_VALUE_BYTES

TOKEN_PATTERN = r"v[0-9]+-[a-z0-9]+-[0-9]+-[0-9]{1,7}b"
"""Finds the token in a row's text, in Python and in Postgres. It has no groups."""

_match_token = re.compile(TOKEN_PATTERN).match
_QUOTED_CHARACTERS = 60


def tokens(namespace: int, writer: str, value_bytes: int) -> Iterator[str]:
    """Tokens that no other writer (a name of lower-case letters and digits) will make."""
    return (f"v{namespace}-{writer}-{serial}-{value_bytes}b" for serial in itertools.count())


def value_of(token: str) -> str:
    """The value to write. Its padding repeats the token, so a splice of two values shows."""
    size = min(int(token[token.rindex("-") + 1 : -1]), MAX_VALUE_BYTES)
    if size <= len(token):
        return token
    return (token + token.upper() * (size // len(token)))[:size]


def token_of(value: str | None) -> str | None:
    """What the history stores: the token or, for a damaged value, text that no write has."""
    if value is None:
        return None
    if (match := _match_token(value)) and value_of(token := match[0]) == value:
        return token
    checksum = zlib.crc32(value.encode(errors="replace"))
    return f"{value[:_QUOTED_CHARACTERS]!a} ({len(value)} characters, crc {checksum:08x})"
