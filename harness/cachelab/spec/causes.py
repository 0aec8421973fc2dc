"""Pydantic's errors, in the words of someone who typed a file."""

from collections import deque
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from cachelab.spec.base import NAME_PATTERN
from cachelab.spec.scenario import Scenario
from cachelab.spec.suggest import nearest, suggestion
from cachelab.spec.topology import Topology
from cachelab.spec.workload import Workload
from cachelab.spec.yaml_text import Location

_KINDS: dict[type[BaseModel], tuple[str, str]] = {
    Topology: ("topology", ""),
    Workload: ("workload", "workload."),
}
"""The files that `--set` reaches, and the prefix of their paths."""
_BOUNDS = {"le": "at most", "lt": "less than", "ge": "at least", "gt": "more than"}
_SECTION = "a section of `key: value`, or {}"
_NUMBER = "a plain number, with no unit, % or comma"
_SIZE = "a size in bytes, such as 50KB or 256MiB"
_SHAPES = {
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), _SECTION),
    **dict.fromkeys(("list_type", "tuple_type"), "a list, such as [a, b] or lines that start `- `"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), _NUMBER),
    **dict.fromkeys(("int_type", "int_parsing"), _NUMBER.replace("plain", "whole")),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(("byte_size", "byte_size_unit"), _SIZE),
    **dict.fromkeys(("string_type", "path_type"), "text, in quotes if need be"),
    "int_from_float": "a whole number",
}
_PATTERNS = {
    NAME_PATTERN: "must be up to 30 of a-z, 0-9 and '-', and start with a letter",
    "^/": "must start with /",
    r"\$\{key\}": "must use ${key}",
}


def cause_of(model: type[BaseModel], error: ErrorDetails, typed: Location) -> str:
    """`typed` is the error's location without the parts that pydantic adds."""
    location, given, context = error["loc"], error["input"], error.get("ctx", {})
    name = ".".join(part for part in typed if isinstance(part, str))
    match error["type"]:
        case "extra_forbidden":
            key = str(location[-1])
            return f"unknown key {key!r}. {_key_advice(model, location[:-1], key)}"
        case "missing" if isinstance(location[-1], int):
            return f"{name} has too few items"
        case "missing":
            return f"{f'{name}.{location[-1]}'.lstrip('.')} is missing"
        case "union_tag_not_found":
            key = context["discriminator"].strip("'")
            near = nearest(key, map(str, given))
            return f"each of {name} needs `{key}`" + (f", not {near!r}" if near else "")
        case "literal_error" | "union_tag_invalid":
            if "tag" in context:
                name, given = context["discriminator"].strip("'"), context["tag"]
            valid = str(context.get("expected") or context["expected_tags"]).split("'")[1::2]
            return f"{name} cannot be {_shown(given)}. {suggestion(str(given), valid)}"
        case "less_than_equal" | "less_than" | "greater_than_equal" | "greater_than":
            [(bound, limit)] = context.items()
            instead = "" if isinstance(given, timedelta) else f", not {_shown(given)}"
            return f"{name} must be {_BOUNDS[bound]} {_limit(limit)}{instead}"
        case "too_long":
            return f"{name} has {len(given):,} entries, and the limit is {context['max_length']:,}"
        case "too_short" | "string_too_short" if not given:
            return f"{name} cannot be empty"
        case "string_pattern_mismatch":
            pattern = context["pattern"]
            return f"{name} {_PATTERNS.get(pattern, f'must match {pattern}')}"
        case "value_error" if given is None:
            return f"{name} has no value"
        case kind if kind in _SHAPES:
            subject = f"each of {name}" if typed and isinstance(typed[-1], int) else name
            may_be_secret = kind == "dict_type" and isinstance(given, str)  # as in `env: KEY=...`
            found = "text" if may_be_secret else _shown(given)
            return f"{subject} must be {_SHAPES[kind]}; here it is {found}"
    message = error["msg"].removeprefix("Value error, ")
    return f"{name}: {message}" if name else message


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a section" if isinstance(value, dict) else "a list"
    if isinstance(value, str):
        return repr(value[:60])
    return "empty" if value is None else _limit(value).lower()


def _limit(value: Any) -> str:
    return f"{value:,.12g}" if type(value) in (int, float) and abs(value) < 1e99 else str(value)


def _key_advice(model: type[BaseModel], section: Location, key: str) -> str:
    """A slip of the keyboard, or else the right key in the wrong section or file."""
    keys = [it for inner in _models_at(model, section) for it in _keys(inner)]
    if "\xa0" in key:
        return "That has a no-break space: type an ordinary one"
    if ":" in key:
        return "Put a space after the colon"
    if key.isdigit():
        return "Write numbers without commas"
    if nearest(key, keys, closeness=0.75):
        return suggestion(key, keys)
    if model in _KINDS and (path := _path_to(model, key)):
        return f"Did you mean {path!r}?"
    if not section and model is Topology and nearest(key, ["workload"]):
        return "A workload's settings are set one by one, such as 'workload.rate'"
    if not section and model in _KINDS and key in _keys(Scenario):
        return "That belongs in a scenario"
    for kind, (noun, prefix) in _KINDS.items():
        if not section and model in (*_KINDS, Scenario) and (path := _path_to(kind, key)):
            return f"That belongs in a {noun}: `set` and --set call it {prefix + path!r}"
    return suggestion(key, keys)


def _path_to(model: type[BaseModel], key: str) -> str | None:
    """The shortest dotted path that ends in this key."""
    sections = deque([("", model)])
    while sections:
        prefix, section = sections.popleft()
        if key in _keys(section):
            return prefix + key
        for name, field in section.model_fields.items():
            by_name = "NAME." if get_origin(field.annotation) is dict else ""
            sections.extend(
                (f"{prefix}{name}.{by_name}", it) for it in _models_in(field.annotation)
            )
    return None


def _keys(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_at(model: type[BaseModel], location: Location) -> list[type[BaseModel]]:
    models = [model]
    for part in location:
        fields = [m.model_fields[str(part)] for m in models if part in m.model_fields]
        tagged = [m for m in models if any(f.default == part for f in m.model_fields.values())]
        inner = [found for field in fields for found in _models_in(field.annotation)]
        models = (tagged if len(models) > 1 else []) or inner or models
    return models


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
