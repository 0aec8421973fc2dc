"""The model base and the value types that every kind of file shares."""

from typing import Annotated

from pydantic import StringConstraints

from cachelab.reference.settings import Duration, Model, format_duration, parse_duration

__all__ = ["NAME_PATTERN", "Duration", "Model", "Name", "format_duration", "parse_duration"]

NAME_PATTERN = r"^[a-z][a-z0-9-]{0,29}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
"""Safe as part of a node, container, slot or file name."""
