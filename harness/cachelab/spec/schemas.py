"""JSON Schemas of the YAML files, for editors. `python -m cachelab.spec.schemas DIR` saves them."""

import json
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaValue

from cachelab.spec.base import format_duration
from cachelab.spec.field_docs import WithFieldDocs
from cachelab.spec.scenario import Scenario
from cachelab.spec.topology import Topology
from cachelab.spec.workload import Workload

MODELS: dict[str, type[BaseModel]] = {
    "topology": Topology,
    "workload": Workload,
    "scenario": Scenario,
}
_DIALECT = "http://json-schema.org/draft-07/schema#"  # the newest that every YAML editor knows


def schema_name(kind: str) -> str:
    """The schema's file name."""
    return f"{kind}.schema.json"


def schema_text(kind: str) -> str:
    """The schema of a file as it is typed. Rules that span several keys are left to cachelab."""
    schema = MODELS[kind].model_json_schema(
        ref_template="#/definitions/{model}", schema_generator=_AsTyped
    )
    definitions = schema.pop("$defs")
    if kind == "topology":
        schema["required"].remove("service")
        service = schema["properties"]["service"]
        service["anyOf"] = [{"const": "reference"}, {"$ref": service.pop("$ref")}]
    return json.dumps({"$schema": _DIALECT, **schema, "definitions": definitions}, indent=1) + "\n"


class _AsTyped(WithFieldDocs):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        return format_duration(dft) if isinstance(dft, timedelta) else super().encode_default(dft)

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().dict_schema(schema)
        return {"additionalProperties": False, **found} if "patternProperties" in found else found

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().model_schema(schema)
        if "do" in found["properties"]:
            found["required"] = ["do", *found.get("required", [])]
        return found

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        _mend(value)
        return super().sort(value, parent_key)


def _mend(node: object) -> None:
    if isinstance(node, list):
        for item in node:
            _mend(item)
    elif isinstance(node, dict):
        for item in node.values():
            _mend(item)
        # Pydantic's own words for bounds on what is not a number, and OpenAPI's for a union.
        for keyword in ("ge", "gt", "le", "discriminator"):
            node.pop(keyword, None)
        if "ms|s|m|h" in str(node.get("pattern")) and node.get("type") == "string":
            text = {"type": node.pop("type"), "pattern": node.pop("pattern")}
            node["anyOf"] = [text, {"enum": [0, "0"]}]


if __name__ == "__main__":
    for name in MODELS:
        Path(sys.argv[1], schema_name(name)).write_text(schema_text(name), encoding="utf-8")
