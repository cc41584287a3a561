"""Reads query strings, forms and JSON bodies, for pages and the API alike."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, create_model
from werkzeug.datastructures import MultiDict

from tensortriage_collector.counting.filters import Filter, Sort, StatusFilter
from tensortriage_collector.errors import Invalid
from tensortriage_collector.store.checks import MAX_ID
from tensortriage_core.facets import FACETS
from tensortriage_core.records import clip_text

UNKNOWN = "unknown"  # in a URL, the events that lack a facet
MAX_CHOICES = 100  # values of one facet in a filter

Id = Annotated[int, Field(ge=1, le=MAX_ID)]
Text = Annotated[str, Field(max_length=300), AfterValidator(clip_text)]
A = TypeVar("A", bound=BaseModel)

_AGO = re.compile(r"([0-9]{1,4})([hd])")
_TIME_FORMS = "a span back from now (24h, 7d), a date (2026-01-31) or an RFC 3339 time"


class Arguments(BaseModel):
    """What a request may hold. A misspelt name is refused, as ignoring it would give a wrong answer."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class _GroupFilter(Arguments):
    q: str = Field(default="", description="Words, a whole error or traceback, an event's id or `#12`.")
    status: Literal[StatusFilter, "all"] = "all"
    assignee: Text | None = None
    since: Text | None = Field(default=None, description=f"Only events from then on: {_TIME_FORMS}.")
    until: Text | None = Field(default=None, description="Only events up to then. A date includes its whole UTC day.")

    @property
    def where(self) -> Filter:
        chosen = {name: values for name in FACETS if (values := getattr(self, name))}
        return Filter(
            facets={name: [None if v.lower() == UNKNOWN else v for v in values] for name, values in chosen.items()},
            status=None if self.status == "all" else self.status,
            assignee=self.assignee,
            since=_read_time("since", self.since),
            until=_read_time("until", self.until),
            search=self.q,
        )


def _with_facets() -> type[_GroupFilter]:
    fields: dict[str, Any] = {
        name: (list[Text], Field([], max_length=MAX_CHOICES, description=f"{label}: any of these, or `{UNKNOWN}`."))
        for name, label in FACETS.items()
    }
    return create_model("FilterArguments", __base__=_GroupFilter, **fields)


if TYPE_CHECKING:
    FilterArguments = _GroupFilter
else:
    FilterArguments = _with_facets()


class SortArguments(Arguments):
    sort: Sort = "installs"


def read_filters(args: Mapping[str, str]) -> Filter:
    return read_form(FilterArguments, args).where


def read_sort(args: Mapping[str, str]) -> Sort:
    return read_form(SortArguments, args).sort


def read_form(model: type[A], values: Mapping[str, str], *, others: Literal["ignore", "refuse"] = "ignore") -> A:
    """A form or a query string. A blank value is one that was not given."""
    data: dict[str, object] = {}
    for name, given in MultiDict(values).lists():
        field = model.model_fields.get(name)
        if (filled := [value for value in given if value.strip()]) and (field or others == "refuse"):
            data[name] = filled if field and get_origin(field.annotation) is list else filled[-1]
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise _invalid(model, error) from None


def read_json(model: type[A], body: bytes) -> A:
    try:
        return model.model_validate_json(body, strict=True)
    except ValidationError as error:
        raise _invalid(model, error) from None


def _invalid(model: type[BaseModel], error: ValidationError) -> Invalid:
    first, names = error.errors()[0], ", ".join(model.model_fields)
    if not first["loc"]:
        return Invalid(f"{first['msg']}. Send a JSON object with: {names}.")
    name = clip_text(str(first["loc"][0]), 60)
    if first["type"] == "extra_forbidden":
        return Invalid(f"There is no argument `{name}`. " + (f"Use: {names}." if names else "This route takes none."))
    if first["type"] == "missing":
        return Invalid(f"`{name}` is missing. Give it a value.")
    return Invalid(f"`{name}`: {first['msg']}.")


def _read_time(name: Literal["since", "until"], text: str | None) -> datetime | None:
    if text is None:
        return None
    if ago := _AGO.fullmatch(text):
        return datetime.now(timezone.utc) - timedelta(hours=int(ago[1]) * (24 if ago[2] == "d" else 1))
    try:
        # A "+" that was not escaped in the URL arrives as a space.
        time = datetime.fromisoformat(re.sub(r"(?<=:\d\d) (?=\d\d:\d\d$)", "+", text).replace("Z", "+00:00"))
        if name == "until" and ":" not in text:
            time += timedelta(days=1, seconds=-1)
        return time.astimezone(timezone.utc) if time.tzinfo else time.replace(tzinfo=timezone.utc)
    except (OverflowError, ValueError):
        raise Invalid(f"`{name}` must be {_TIME_FORMS}.") from None
