"""The model base and the value types that every kind of file shares."""

from typing import Annotated

from pydantic import StringConstraints

from cachelab.reference.settings import Duration, Model, format_duration, parse_duration

__all__ = ["Duration", "Model", "Name", "format_duration", "parse_duration"]

Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9-]{0,29}$")]
"""Safe as part of a node, container, slot or file name."""
