"""YAML text to plain values, with the line of each, within limits."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLWarning
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

MAX_NESTING = 20
MAX_VALUES = 20_000  # with aliases expanded

Location = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # escapes can spell these, and no program takes them
_NO_BREAK_SPACE = re.compile("^[ -]*(?:[\\w.-]+:)?(?:\xa0|\u202f)".encode(), re.MULTILINE)
_QUOTE = "If this is text, put it in quotes"
_ADVICE = {
    "found character '\\t'": "Indent with spaces, not tabs",
    "found character '`'": "Remove the ``` lines, and quote text that starts with `",
    "found character": _QUOTE,
    "mapping values are not allowed": "Check the indentation, and quote text that has `: ` in it",
    "expected ',' or": "Close the bracket, and quote text that has brackets or a ${placeholder}",
    "expected <block end>": "Check the indentation",
    "could not find expected ':'": "Write `key: value`, with a space after the colon",
    "found undefined alias": _QUOTE,
    "constructor for the tag": _QUOTE,
    "another document": "Remove the `---`",
}


class YamlTextError(Exception):
    """What is wrong, and on which line."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def parse_yaml(source: bytes) -> tuple[object, dict[Location, int]]:
    """The value, and the line of everything in it."""
    try:
        with warnings.catch_warnings(action="ignore", category=YAMLWarning):
            _check_size(source)
            yaml = _yaml()
            if (root := yaml.compose(source)) is None:
                return None, {}
            lines = dict(_lines(root, ()))
            return yaml.constructor.construct_document(root), lines
    except MarkedYAMLError as error:
        raise _explained(error, source) from None
    except ReaderError as error:
        line = source.count(b"\n", 0, error.position) + 1
        cause = f"character {error.character:#04x} is not UTF-8 text: save the file as UTF-8"
        raise YamlTextError(line, cause) from None
    except AssertionError:  # how ruamel.yaml refuses a version
        raise YamlTextError(1, "the %YAML version must be 1.1 or 1.2") from None


class _AsTyped:
    """A number that prints as it was typed, so that `VERSION: 1.10` is not passed on as 1.1."""

    typed: str

    def __str__(self) -> str:
        return self.typed


class _Integer(_AsTyped, int):
    pass


class _Float(_AsTyped, float):
    pass


class _Constructor(SafeConstructor):
    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if not isinstance(node, ScalarNode):
            return super().construct_object(node, deep)
        line = node.start_mark.line + 1
        if _NOT_TEXT.search(node.value):
            raise YamlTextError(line, f"{node.value!a} has an escape that is not a character")
        if node.tag == f"{_TAG}timestamp":  # no setting is a date
            return node.value
        try:
            value = super().construct_object(node, deep)
            if type(value) not in (int, float) or str(value) == node.value:
                return value
        except (ValueError, LookupError):
            raise YamlTextError(line, f"cannot read {node.value[:40]!r}. {_QUOTE}") from None
        number = _Integer(value) if isinstance(value, int) else _Float(value)
        number.typed = node.value
        return number


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def _explained(error: MarkedYAMLError, source: bytes) -> YamlTextError:
    if pasted := _NO_BREAK_SPACE.search(source):
        line = source.count(b"\n", 0, pasted.start()) + 1
        return YamlTextError(line, "this line has a no-break space: type an ordinary one")
    problem, context, mark = str(error.problem), error.context or "", error.problem_mark
    if problem.startswith("found duplicate key"):  # it goes on to quote both values
        problem = problem.partition(" with value")[0]
    elif problem.startswith("but "):
        problem = f"{context}, {problem}"
    # What was never closed is noticed later than where it went wrong.
    if error.context_mark and re.search("flow (seq|map)|quoted scalar|simple key", context):
        problem, mark = f"{problem}, {context}", error.context_mark
    advice = next((f". {it}" for sign, it in _ADVICE.items() if sign in problem), "")
    return YamlTextError(mark.line + 1, problem + advice)


def _check_size(source: bytes) -> None:
    """Refuse deep nesting and alias bombs from the event stream, before anything is built."""
    values = 0
    anchored: dict[str, tuple[int, int]] = {}  # the values and the levels that an alias stands for
    open_collections: list[tuple[str, int]] = []
    deepest = [0]  # in the document, and in each open collection
    for event in _yaml().parse(source):
        is_alias = isinstance(event, AliasEvent)
        size, levels = anchored.get(event.anchor, (1, 0)) if is_alias else (1, 0)
        values += size
        if isinstance(event, CollectionStartEvent):
            open_collections.append((event.anchor, values))
            deepest.append(0)
            anchored[event.anchor] = MAX_VALUES, 0  # an alias inside its own anchor never ends
        elif isinstance(event, CollectionEndEvent):
            anchor, values_before = open_collections.pop()
            levels = deepest.pop() - len(open_collections)
            anchored[anchor] = values - values_before, levels
        deepest[-1] = max(deepest[-1], len(open_collections) + levels)
        line = event.start_mark.line + 1
        if deepest[-1] > MAX_NESTING:
            raise YamlTextError(line, f"nested deeper than the limit of {MAX_NESTING} levels")
        if values > MAX_VALUES:
            raise YamlTextError(line, f"more than the limit of {MAX_VALUES:,} values and aliases")


def _lines(node: Node, location: Location) -> Iterator[tuple[Location, int]]:
    """Also makes every key text, as all of cachelab's are."""
    if isinstance(node, SequenceNode):
        for index, item in enumerate(node.value):
            yield (*location, index), item.start_mark.line + 1
            yield from _lines(item, (*location, index))
    elif isinstance(node, MappingNode):
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise YamlTextError(key.start_mark.line + 1, f"a key must be a name. {_QUOTE}")
            if key.tag != f"{_TAG}merge":
                key.tag = f"{_TAG}str"
            yield (*location, key.value), key.start_mark.line + 1
            yield from _lines(value, (*location, key.value))
