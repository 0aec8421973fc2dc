"""Keeping what a user typed into a service's environment or headers out of saved files."""

import re
from typing import Any

from cachelab.spec.template import fill, placeholders
from cachelab.spec.topology import Topology

_SECRET_SECTIONS = ("env", "headers")
_HIDDEN = "<hidden>"


def shareable(topology: Topology) -> dict[str, Any]:
    """A topology as JSON values, with no secret and no path of this machine."""
    dumped: dict[str, Any] = _hide(topology.model_dump(mode="json"), is_secret=False)
    del dumped["service"]["directory"]
    return dumped


def hide_setting(text: str) -> str:
    """A `--set` option, without its value if that may be a secret."""
    path = text.partition("=")[0]
    may_be_secret = set(re.findall(r"\w+", text)) & set(_SECRET_SECTIONS)
    return f"{path}={_HIDDEN}" if may_be_secret else text


def _hide(value: Any, is_secret: bool) -> Any:
    if isinstance(value, dict):
        return {key: _hide(it, is_secret or key in _SECRET_SECTIONS) for key, it in value.items()}
    if is_secret and fill(value, dict.fromkeys(placeholders(value), "")):
        return _HIDDEN
    return value
