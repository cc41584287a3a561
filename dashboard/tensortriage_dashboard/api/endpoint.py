"""Makes a route of a typed function. Its hints check the request, shape the reply and fill the OpenAPI document."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from datetime import date
from io import BytesIO
from typing import Any, Literal, TypeVar, get_type_hints

from flask import Blueprint, Response, jsonify, request
from pydantic import Field

from tensortriage_collector.accounts.credentials import Role
from tensortriage_collector.queries.paging import MAX_LIMIT
from tensortriage_core.event import Event
from tensortriage_core.records import dump
from tensortriage_dashboard.access import requires
from tensortriage_dashboard.api.tables import Row, Table, as_csv
from tensortriage_dashboard.arguments import Arguments, Text, read_form, read_json
from tensortriage_dashboard.records import values_of
from tensortriage_dashboard.uploads import Upload, attached_file

MAX_JSON_BYTES = 2**20
MAX_CSV_ROWS = 10_000

F = TypeVar("F", bound=Callable[..., Any])

blueprint = Blueprint("api", __name__, url_prefix="/api/v1")


class Listing(Arguments):
    output: Literal["json", "csv"] = "json"


class Paging(Listing):
    limit: int = Field(default=50, ge=1, le=MAX_LIMIT, description=f"Without it, CSV holds {MAX_CSV_ROWS:,} rows.")
    cursor: Text | None = Field(default=None, description="The `next` of the page before; in CSV, its `Next-Cursor`.")


@dataclass(frozen=True, slots=True)
class Endpoint:
    """The function takes the path's values, and may take `query` and `body`. An `Upload` is not parsed."""

    method: str
    path: str
    role: Role
    function: Callable[..., Any]
    status: int
    table: Table | None  # the reply's rows as CSV
    query: type[Arguments] | None
    body: type[Arguments] | type[Upload] | None
    reply: Any

    def answer(self, **arguments: Any) -> Response:
        query = read_form(self.query or Arguments, request.args, others="refuse")
        if self.query:
            arguments["query"] = query
        if self.body:
            arguments["body"] = _read_body(self.body)
        if self.table and isinstance(query, Listing) and query.output == "csv":
            return self._export(self.table, query, arguments)
        result = self.function(**arguments)
        if isinstance(result, Response):
            return result
        response = Response() if result is None else jsonify(as_json(result))
        response.status_code = self.status
        return response

    def _export(self, table: Table, query: Listing, arguments: dict[str, Any]) -> Response:
        is_whole = isinstance(query, Paging) and "limit" not in query.model_fields_set
        if is_whole:
            query = query.model_copy(update={"limit": MAX_LIMIT})
        rows: list[Row] = []
        while True:
            page = self.function(**arguments | {"query": query})
            rows += table.rows(page)
            cursor = getattr(page, "next", None)
            if not (is_whole and cursor and len(rows) < MAX_CSV_ROWS):
                break
            query = query.model_copy(update={"cursor": cursor})
        response = download(as_csv(table.columns, rows), "text/csv", f"{self.path.rpartition('/')[2]}.csv")
        if cursor:
            response.headers["Next-Cursor"] = cursor
        return response


ENDPOINTS: list[Endpoint] = []


def endpoint(method: str, path: str, role: Role, *, status: int = 200, table: Table | None = None) -> Callable[[F], F]:
    def add(function: F) -> F:
        hints = get_type_hints(function)
        route = Endpoint(
            method, path, role, function, status, table, hints.get("query"), hints.get("body"), hints["return"]
        )
        ENDPOINTS.append(route)
        view = requires(role)(lambda **arguments: route.answer(**arguments))
        blueprint.add_url_rule(path, function.__name__, view, methods=[method])
        return function

    return add


def download(text: str, media_type: str, name: str) -> Response:
    return Response(text, mimetype=media_type, headers={"Content-Disposition": f"attachment; filename={name}"})


def as_json(value: Any) -> Any:
    """An event in its own format. Every other record has all its fields, null where unknown."""
    if isinstance(value, Event):
        return value.to_dict()
    if is_dataclass(value):
        return as_json(values_of(value))
    if isinstance(value, tuple | list):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return value.isoformat() if type(value) is date else dump(value)


def _read_body(kind: type[Arguments] | type[Upload]) -> Arguments | Upload:
    if issubclass(kind, Upload):
        is_form = request.mimetype == "multipart/form-data"
        return (attached_file() or Upload(BytesIO())) if is_form else Upload(request.stream)
    request.max_content_length = MAX_JSON_BYTES
    return read_json(kind, request.get_data())
