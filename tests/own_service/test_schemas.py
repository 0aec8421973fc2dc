import json
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from cachelab.spec.document import Document, parse_value
from cachelab.spec.schemas import MODELS, schema_name, schema_text
from cachelab.spec.shipped import NOUNS

ROOT = Path(__file__).parents[2]
REFERENCE = "regions: {a: {}}\n"
SERVICE = REFERENCE + "service: {client: a.py:A, sql: {truth: '${key}'}, "


@cache
def validator(kind):
    return Draft7Validator(json.loads((ROOT / "schemas" / schema_name(kind)).read_text()))


def problems(kind, data):
    return [error.message for error in validator(kind).iter_errors(data)]


def kind_of(path, data):
    """By its folder or else, for the examples, by its keys."""
    if path.parent.name in NOUNS:
        return NOUNS[path.parent.name]
    if "service" in data:
        return "topology"
    return "workload" if data.keys() & {"rate", "mix", "keys"} else "scenario"


def yaml_files():
    folders = [*NOUNS, "examples", "harness/cachelab/cli/templates", "tests/own_service"]
    for folder in folders:
        for path in sorted((ROOT / folder).rglob("*.yaml")):
            if not any(part == "node_modules" or part.startswith(".") for part in path.parts[-8:]):
                yield pytest.param(path, id=str(path.relative_to(ROOT)))


@pytest.mark.parametrize("kind", MODELS)
def test_the_committed_schema_is_current_and_valid(kind):
    committed = (ROOT / "schemas" / schema_name(kind)).read_text()
    assert committed == schema_text(kind), "run `python -m cachelab.spec.schemas schemas`"
    Draft7Validator.check_schema(json.loads(committed))


@pytest.mark.parametrize("kind", MODELS)
def test_a_default_that_an_editor_fills_in_is_valid(kind):
    schema = validator(kind).schema
    for model in (schema, *schema["definitions"].values()):
        for name, field in model.get("properties", {}).items():
            if "default" in field:
                assert validator(kind).evolve(schema=field).is_valid(field["default"]), name


@pytest.mark.parametrize("path", list(yaml_files()))
def test_every_file_is_accepted(path):
    data = Document.read(path).data
    assert problems(kind_of(path, data), data) == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("topology", REFERENCE),
        ("topology", REFERENCE + "cache: {memory: 64MiB, ttl: 1.5s}\nwan: {latency: 0}"),
        ("topology", SERVICE + "command: node app.js, env: {PORT: 80, DEBUG: true}}"),
        ("topology", SERVICE + "command: [sleep, 5]}"),
        ("scenario", "faults: [{do: partition, between: [a, b]}, {do: flap, between: 'a,b'}]"),
        ("scenario", "faults: [{do: bandwidth, per_second: 50KB, for: 1s}]"),
    ],
)
def test_values_are_accepted_as_typed(kind, text):
    assert problems(kind, parse_value(text, "test")) == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("topology", REFERENCE + "servcie: reference"),
        ("topology", REFERENCE + "service: refrence"),
        ("topology", REFERENCE + "cache: {layuot: single}"),
        ("topology", "regions: {Virginia: {}}"),
        ("topology", SERVICE + "comand: node app.js}"),
        ("workload", "mix: {raed: 1}"),
        ("scenario", "duration: 10"),
        ("scenario", "faults: [{do: partition, regoin: a}]"),
        ("scenario", "faults: [{do: partiton}]"),
        ("scenario", "faults: [{sql: select 1}]"),
        ("scenario", "invariants: [{metric: stuck_kyes, max: 0}]"),
    ],
)
def test_a_misspelling_is_rejected(kind, text):
    assert problems(kind, parse_value(text, "test"))
