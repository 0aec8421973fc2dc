"""`${name}` placeholders, as used in commands, environments, requests and SQL."""

import re
from collections.abc import Mapping

_PLACEHOLDER = re.compile(r"\$\{([a-z][a-z0-9_.-]*)\}")


def placeholders(template: str) -> list[str]:
    """The names that a template uses."""
    return _PLACEHOLDER.findall(template)


def lookalikes(template: str) -> list[str]:
    """Dotted names in `${}` that stay as they are, such as `${DB.URL}`. No shell has those."""
    names = re.findall(r"\$\{([^{}.]*\.[^{}]*)\}", template)
    return [name for name in names if not _PLACEHOLDER.fullmatch(f"${{{name}}}")]


def fill(template: str, values: Mapping[str, str]) -> str:
    """Substitute in one pass, so that a value is never read as a template."""
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)
