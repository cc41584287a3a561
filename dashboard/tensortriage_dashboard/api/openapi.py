"""The OpenAPI document, derived from the endpoints' own types."""

import re
from dataclasses import dataclass
from functools import cache
from types import NoneType
from typing import Any

from apispec import APISpec
from flask import Response
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from tensortriage_core.event import SCHEMA, Event
from tensortriage_dashboard.api.endpoint import ENDPOINTS, Endpoint, blueprint, endpoint
from tensortriage_dashboard.uploads import Upload

Json = dict[str, Any]

_PATH_VALUE = re.compile(r"<(?:(\w+):)?(\w+)>")
_TEXT = {"schema": {"type": "string"}}


@dataclass(frozen=True, slots=True)
class Error:
    """What was wrong and what to do."""

    error: str


class _Schemas(GenerateJsonSchema):
    """Describes what `as_json` writes."""

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return {"anyOf": [{"type": "number"}, {"enum": ["nan", "inf", "-inf"]}]}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        described = super().dataclass_schema(schema)
        if issubclass(schema["cls"], Event):
            described["properties"]["schema"] = {"const": SCHEMA}
            described["required"] += ["schema", "id", "time", "facets", "diagnoses"]
        return described


@endpoint("GET", "/openapi.json", "viewer")
@cache
def get_openapi() -> Json:
    """Read this document."""
    kinds: dict[Any, None] = dict.fromkeys(
        [Error, *(kind for route in ENDPOINTS for kind in (route.body, route.reply))]
    )
    found, definitions = TypeAdapter.json_schemas(
        [(kind, "validation", TypeAdapter(kind)) for kind in kinds if kind not in (None, NoneType, Upload, Response)],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Schemas,
    )
    content = {kind: {"application/json": {"schema": schema}} for (kind, _), schema in found.items()}
    content |= {Upload: {"application/octet-stream": {}}, Response: {"application/toml": _TEXT}}
    spec = APISpec("tensortriage", "1", "3.1.0", servers=[{"url": blueprint.url_prefix}], security=[{"token": []}])
    spec.components.security_scheme("token", {"type": "http", "scheme": "bearer"})
    for name, schema in definitions["$defs"].items():
        spec.components.schema(name, schema)
    for route in ENDPOINTS:
        spec.path(_PATH_VALUE.sub(r"{\2}", route.path), operations={route.method.lower(): _operation(route, content)})
    return spec.to_dict()


def _operation(route: Endpoint, content: dict[Any, Json]) -> Json:
    success: Json = {"description": "Done."}
    if route.reply is not NoneType:
        success["content"] = content[route.reply] | ({"text/csv": _TEXT} if route.table else {})
    operation = {
        "operationId": route.function.__name__,
        "tags": [route.function.__module__.rpartition(".")[2]],
        "summary": route.function.__doc__,
        "description": f"Needs the {route.role} role.",
        "parameters": _parameters(route),
        "responses": {str(route.status): success, "default": {"description": "Refused.", "content": content[Error]}},
    }
    return operation | ({"requestBody": {"required": True, "content": content[route.body]}} if route.body else {})


def _parameters(route: Endpoint) -> list[Json]:
    in_path = [
        {"name": name, "in": "path", "schema": {"type": "integer" if kind == "id" else "string"}}
        for kind, name in _PATH_VALUE.findall(route.path)
    ]
    fields = route.query.model_json_schema(schema_generator=_Schemas)["properties"] if route.query else {}
    return in_path + [
        {"name": name, "in": "query", "description": schema.pop("description", ""), "schema": schema}
        for name, schema in fields.items()
    ]
