"""Settings on their way to a model, remembering which file and line each came from."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cachelab.errors import InputError
from cachelab.spec.causes import cause_of
from cachelab.spec.suggest import nearest
from cachelab.spec.yaml_text import MAX_NESTING, Location, YamlTextError, parse_yaml

MAX_FILE_BYTES = 256 * 1024
_MOST_PROBLEMS = 10

ModelT = TypeVar("ModelT", bound=BaseModel)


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
            with path.open("rb") as file:
                source = file.read(MAX_FILE_BYTES + 1)
            if len(source) > MAX_FILE_BYTES:
                raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 1024} KB")
            data, lines = parse_yaml(source)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}") from None
        except YamlTextError as error:
            raise InputError(f"{path}:{error.line}: {error}") from None
        if not isinstance(data, dict):
            raise InputError(f"{path}:1: expected lines of `key: value`, with a space after `:`")
        document = cls(data, str(path))
        document._origins.update((at, f"{path}:{line}") for at, line in lines.items())
        return document

    def set(self, path: str, value: object, origin: str) -> None:
        """Replace the value at a dotted path."""
        *parents, last = keys = path.split(".")
        if len(keys) > MAX_NESTING:
            raise InputError(f"{origin[:80]}: nested deeper than the limit of {MAX_NESTING} levels")
        if not all(keys):
            raise InputError(f"{origin}: a path is names joined by dots, such as wan.latency")
        section = self.data
        for depth, key in enumerate(parents):
            so_far = tuple(keys[: depth + 1])
            if depth and key not in section and (meant := _misspelt(key, section)):
                raise InputError(
                    f"{origin}: there is no {'.'.join(so_far)}. Did you mean {meant!r}?"
                    " To add it, set it to {} first"
                )
            if section.get(key) is None:
                section[key] = {}
                self._origins[so_far] = origin
            if isinstance(section[key], list):
                raise InputError(f"{origin}: {'.'.join(so_far)} is a list, so set it as a whole")
            if not isinstance(section[key], dict):
                raise InputError(f"{origin}: {'.'.join(so_far)} has no settings in it")
            self._origins.setdefault(so_far, self._origins[so_far[:-1]])
            section[key] = dict(section[key])  # an alias may share it with another key
            section = section[key]
        section[last] = value
        self._origins = {at: was for at, was in self._origins.items() if [*at[: len(keys)]] != keys}
        # A mistake that spans a section is most likely in the latest change to it.
        self._changed |= {tuple(keys[:depth]): origin for depth in range(1, len(keys))}
        self._origins[tuple(keys)] = origin

    def origin(self, location: Sequence[str | int]) -> str:
        """The file and line, or the option, that gave this value or the section around it."""
        typed = self._typed(location)
        known = max(
            (typed[:n] for n in range(len(typed) + 1) if typed[:n] in self._origins), key=len
        )
        return self._changed.get(tuple(location), self._origins[known])

    def error(self, location: Sequence[str | int], cause: str) -> InputError:
        """An error that points at a value."""
        return InputError(f"{self.origin(location)}: {cause}")

    def validate(self, model: type[ModelT]) -> ModelT:
        """Build the model, or say what is wrong and where."""
        try:
            built = model.model_validate(self.data)
        except ValidationError as error:
            # An unknown key comes first: it is often why another is missing.
            errors = sorted(error.errors(), key=lambda it: it["type"] != "extra_forbidden")
            problems = (
                f"{self.origin(it['loc'])}: {cause_of(model, it, self._typed(it['loc']))}"
                for it in errors[:_MOST_PROBLEMS]
            )
            raise InputError("\n".join(dict.fromkeys(problems))) from None
        for location in _booleans_taken_for_numbers(self.data, built, ()):
            raise self.error(location, f"{location[-1]} must be a number, not true or false")
        return built

    def _typed(self, location: Sequence[str | int]) -> Location:
        """Without the parts that pydantic adds, such as tags, and those that were left out."""
        typed: Location = ()
        value: Any = self.data
        for previous, part in pairwise(["", *location]):
            if isinstance(value, dict):
                is_tag = isinstance(previous, int) and part == value.get("do")  # `sql` is a key too
                is_typed = part in value and not is_tag
            else:
                is_typed = isinstance(value, list) and part in range(len(value))
            if is_typed:
                typed, value = (*typed, part), value[part]
        return typed


def parse_value(text: str, origin: str) -> object:
    """Read a command-line value as it would be read in a file."""
    try:
        return parse_yaml(text.encode(errors="surrogatepass"))[0]
    except YamlTextError as error:
        raise InputError(f"{origin}: {error}") from None


def _misspelt(key: str, section: dict[str, Any]) -> str | None:
    """The name that a new one is so close to that it is likelier a slip, unless it is numbered."""
    return None if key[-1].isdigit() else nearest(key, section, closeness=0.87)


def _booleans_taken_for_numbers(given: Any, built: Any, at: Location) -> Iterator[Location]:
    """Pydantic reads `max: true` as 1."""
    if isinstance(built, BaseModel):
        fields = type(built).model_fields
        built = {field.alias or name: getattr(built, name) for name, field in fields.items()}
    if isinstance(given, dict) and isinstance(built, dict):
        for key in given.keys() & built.keys():
            yield from _booleans_taken_for_numbers(given[key], built[key], (*at, key))
    elif isinstance(given, list) and isinstance(built, list):
        for index, pair in enumerate(zip(given, built, strict=False)):
            yield from _booleans_taken_for_numbers(*pair, (*at, index))
    elif isinstance(given, bool) and type(built) in (int, float):
        yield at
