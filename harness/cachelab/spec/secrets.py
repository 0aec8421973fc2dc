"""Keeping what a user typed into a service's environment or headers out of saved files."""

import os
import re
from collections.abc import Iterator
from typing import Any

from cachelab.spec.template import fill, placeholders
from cachelab.spec.topology import Topology

_SECRET_SECTIONS = ("env", "headers")
_HIDDEN = "<hidden>"
_SHORTEST_SECRET = 8  # hiding every `1` and `true` would make a log unreadable


def shareable(topology: Topology) -> dict[str, Any]:
    """A topology as JSON values, with no secret and no path of this machine."""
    dumped = topology.model_dump(mode="json")
    dumped["service"] = _hide(dumped["service"], is_secret=False)
    del dumped["service"]["directory"]
    return dumped


def hide_setting(text: str) -> str:
    """A `--set` option, without its value if that may be a secret."""
    path = text.partition("=")[0]
    may_be_secret = set(re.findall(r"\w+", text)) & set(_SECRET_SECTIONS)
    return f"{path}={_HIDDEN}" if may_be_secret else text


def hide_in_log(log: str, topology: Topology) -> str:
    """A service's output, without the words of its environment and its requests' headers."""
    service = topology.service
    inherited = (os.environ.get(name, "") for name in service.inherit)
    texts = [*inherited, *_secret_texts(service.model_dump(mode="json"), is_secret=False)]
    pieces = {piece for text in texts for piece in (text.strip(), *text.split())}
    for piece in sorted(pieces, key=len, reverse=True):
        if len(piece) >= _SHORTEST_SECRET:
            log = log.replace(piece, _HIDDEN)
    return log


def _secret_texts(value: Any, is_secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, it in value.items():
            yield from _secret_texts(it, is_secret or key in _SECRET_SECTIONS)
    elif is_secret and isinstance(value, str):
        yield fill(value, dict.fromkeys(placeholders(value), " "))


def _hide(value: Any, is_secret: bool) -> Any:
    if isinstance(value, dict):
        return {key: _hide(it, is_secret or key in _SECRET_SECTIONS) for key, it in value.items()}
    if is_secret and fill(text := str(value), dict.fromkeys(placeholders(text), "")):
        return _HIDDEN
    return value
