"""JSON Schemas that describe each field with the docstring below it."""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue


class WithFieldDocs(GenerateJsonSchema):
    """Pydantic's `use_attribute_docstrings` does the same, but whenever a class is defined."""

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        found, model = super().model_schema(schema), schema["cls"]
        for name, field in model.model_fields.items():
            owner = next(it for it in model.__mro__ if name in inspect.get_annotations(it))
            if text := _docstrings(owner.__module__).get((owner.__name__, name)):
                found["properties"][field.alias or name]["description"] = text
        return found


@cache
def _docstrings(module: str) -> dict[tuple[str, str], str]:
    """By class and field."""
    found = {}
    statements = ast.parse(inspect.getsource(sys.modules[module])).body
    for owner in (it for it in statements if isinstance(it, ast.ClassDef)):
        for pair in pairwise(owner.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[owner.name, name] = inspect.cleandoc(text)
    return found
