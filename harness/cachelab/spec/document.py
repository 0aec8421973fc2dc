"""Settings on their way to a model, remembering which file and line each came from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from cachelab.errors import InputError
from cachelab.spec.suggest import suggestion

MAX_FILE_BYTES = 256 * 1024
MAX_NESTING = 20
MAX_VALUES = 20_000  # with aliases expanded

ModelT = TypeVar("ModelT", bound=BaseModel)
Location = tuple[str | int, ...]


class Document:
    """A mapping, and the origin of each value in it."""

    def __init__(self, data: dict[str, Any], origin: str) -> None:
        self.data = data
        self._origins: dict[Location, str] = {(): origin}
        self._changed: dict[Location, str] = {}

    @classmethod
    def read(cls, path: Path) -> "Document":
        """Load a YAML file."""
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 1024} KB")
            data, lines = _parse(path.read_bytes(), str(path))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}") from None
        if not isinstance(data, dict):
            raise InputError(f"{path}: expected lines of `key: value`")
        document = cls(data, str(path))
        document._origins.update((location, f"{path}:{line}") for location, line in lines)
        return document

    def set(self, path: str, value: object, origin: str) -> None:
        """Replace the value at a dotted path."""
        *parents, last = keys = path.split(".")
        section = self.data
        for depth, key in enumerate(parents):
            if section.get(key) is None:
                section[key] = {}
                self._origins[tuple(keys[: depth + 1])] = origin
            if not isinstance(section[key], dict):
                raise InputError(f"{origin}: {'.'.join(keys[: depth + 1])} has no settings in it")
            section[key] = dict(section[key])  # an alias may share it with another key
            section = section[key]
        section[last] = value
        self._origins = {at: was for at, was in self._origins.items() if [*at[: len(keys)]] != keys}
        # A mistake that spans a section is most likely in the latest change to it.
        self._changed |= {tuple(keys[:depth]): origin for depth in range(1, len(keys))}
        self._origins[tuple(keys)] = origin

    def origin(self, location: Sequence[str | int]) -> str:
        """The file and line, or the option, that gave this value or the section around it."""
        known: Location = ()
        for part in location:
            if (*known, part) in self._origins:  # pydantic adds parts of its own, such as tags
                known = (*known, part)
        return self._changed.get(tuple(location), self._origins[known])

    def error(self, location: Sequence[str | int], cause: str) -> InputError:
        """An error that points at a value."""
        return InputError(f"{self.origin(location)}: {cause}")

    def validate(self, model: type[ModelT]) -> ModelT:
        """Build the model, or say what is wrong and where."""
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            problems = [f"{self.origin(e['loc'])}: {_cause(model, e)}" for e in error.errors()]
            raise InputError("\n".join(list(dict.fromkeys(problems))[:10])) from None


def parse_value(text: str, origin: str) -> object:
    """Read a command-line value as it would be read in a file."""
    return _parse(text.encode(), origin)[0]


def _parse(source: bytes, origin: str) -> tuple[object, list[tuple[Location, int]]]:
    try:
        _check_size(source, origin)
        root = YAML(typ="safe", pure=True).compose(source)
        return YAML(typ="safe", pure=True).load(source), list(_lines(root, ()))
    except MarkedYAMLError as error:
        raise InputError(f"{origin}:{error.problem_mark.line + 1}: {error.problem}") from None
    except (YAMLError, ValueError) as error:
        raise InputError(f"{origin}: {' '.join(str(error).split())}") from None


def _check_size(source: bytes, origin: str) -> None:
    """Refuse deep nesting and alias bombs from the event stream, before anything is built."""
    values = 0
    sizes: dict[str, int] = {}
    open_collections: list[tuple[str, int]] = []
    for event in YAML(typ="safe", pure=True).parse(source):
        values += sizes.get(event.anchor, 1) if isinstance(event, AliasEvent) else 1
        if isinstance(event, CollectionStartEvent):
            open_collections.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # an alias inside its own anchor never ends
        elif isinstance(event, CollectionEndEvent):
            anchor, values_before = open_collections.pop()
            sizes[anchor] = values - values_before
        where = f"{origin}:{event.start_mark.line + 1}"
        if len(open_collections) > MAX_NESTING:
            raise InputError(f"{where}: nested deeper than the limit of {MAX_NESTING} levels")
        if values > MAX_VALUES:
            raise InputError(f"{where}: more than the limit of {MAX_VALUES:,} values and aliases")


def _lines(node: Node | None, location: Location) -> Iterator[tuple[Location, int]]:
    if isinstance(node, MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value]
    elif isinstance(node, SequenceNode):
        children = [(index, item, item) for index, item in enumerate(node.value)]  # type: ignore[misc]
    else:
        return
    for part, marked, child in children:
        yield (*location, part), marked.start_mark.line + 1
        yield from _lines(child, (*location, part))


def _cause(model: type[BaseModel], error: ErrorDetails) -> str:
    location, given = error["loc"], error["input"]
    context = error.get("ctx", {})
    name = ".".join(str(part) for part in location if isinstance(part, str) and "[" not in part)
    match error["type"]:
        case "extra_forbidden":
            key = str(location[-1])
            return f"unknown key {key!r}. {suggestion(key, _keys_at(model, location[:-1]))}"
        case "missing":
            return f"{name} is missing"
        case "literal_error" | "union_tag_invalid":
            given = context.get("tag", given)
            valid = str(context.get("expected") or context["expected_tags"]).split("'")[1::2]
            return f"{name} cannot be {given!r}. {suggestion(str(given), valid)}"
    message = error["msg"].removeprefix("Value error, ")
    return f"{name}: {message}" if name else message


def _keys_at(model: type[BaseModel], location: Location) -> list[str]:
    models = [model]
    for part in location:
        fields = [m.model_fields[str(part)] for m in models if part in m.model_fields]
        tagged = [m for m in models if any(f.default == part for f in m.model_fields.values())]
        inner = [found for field in fields for found in _models_in(field.annotation)]
        models = (tagged if len(models) > 1 else []) or inner or models
    return [field.alias or name for m in models for name, field in m.model_fields.items()]


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
