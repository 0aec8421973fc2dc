"""The model base and the value types that every kind of file shares."""

from datetime import timedelta
from typing import Annotated, Any

from pydantic import StringConstraints

from cachelab.reference import settings
from cachelab.reference.settings import Duration, format_duration, parse_duration
from cachelab.spec.field_docs import WithFieldDocs

__all__ = [
    "NAME_PATTERN",
    "Duration",
    "Model",
    "Name",
    "format_duration",
    "parse_duration",
    "to_ns",
]

NAME_PATTERN = r"^[a-z][a-z0-9-]{0,29}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
"""Safe as part of a node, container, slot or file name."""


class Model(settings.Model):
    """Its fields' docstrings are read only for a schema, since that would slow every import."""

    @classmethod
    def model_json_schema(cls, *args: Any, **options: Any) -> dict[str, Any]:
        return super().model_json_schema(*args, **{"schema_generator": WithFieldDocs, **options})


def to_ns(duration: timedelta) -> int:
    """Exactly."""
    return duration // timedelta(microseconds=1) * 1000
