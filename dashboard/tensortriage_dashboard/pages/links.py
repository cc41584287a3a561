"""Addresses. A page's state is its URL, so most links are the current one with an argument changed."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode

from flask import request, url_for

from tensortriage_core.facets import FACETS, normalize
from tensortriage_dashboard.access import current_project
from tensortriage_dashboard.arguments import UNKNOWN

FILTER_ARGUMENTS = (*FACETS, "q", "since", "until", "assignee")

EVENT_FILTERS = (*FACETS, "since", "until")  # those that pass some of a group's events and not others

_REMEMBERED = 4096  # a heat map has up to 900 links, most of them the same from visit to visit

_Change = str | list[str] | None


def page(name: str, **arguments: str | int) -> str:
    """One of this project's pages."""
    return _route(request.script_root, f"pages.{name}", project_id=current_project().id, **arguments)


def here(**changes: _Change) -> str:
    """This page from its first row, with arguments replaced or, by None, removed."""
    return _address(quote(request.script_root + request.path), changes)


def under_filter(name: str, facets: Mapping[str, str | None] | None = None, **arguments: str | int) -> str:
    """Another page, for the events that this page's filter and `facets` pass."""
    narrowed = {facet: value or UNKNOWN for facet, value in (facets or {}).items()}
    return _address(page(name, **arguments), dict.fromkeys(request.args.keys() - {*EVENT_FILTERS}) | narrowed)


def with_arguments(name: str, **changes: _Change) -> str:
    """Another page, with all of this page's arguments."""
    return _address(page(name), changes)


def toggled(facet: str, value: str | None) -> str:
    """This page with a value added to a facet's filter, or taken out of it."""
    values = chosen(facet)
    values = [other for other in values if other != value] if value in values else [*values, value]
    return here(**{facet: [other or UNKNOWN for other in values]})


def chosen(facet: str) -> list[str | None]:
    return list(dict.fromkeys(normalize(facet, value) for value in request.args.getlist(facet) if value))


def is_filtered() -> bool:
    return any(request.args.get(name) for name in FILTER_ARGUMENTS)


def unfiltered() -> str:
    return here(**dict.fromkeys(FILTER_ARGUMENTS))


def groups_with(facets: Mapping[str, str | None]) -> str:
    """The groups behind a figure on this page: its filter, narrowed to `facets`, whatever their status."""
    changes = {name: value or UNKNOWN for name, value in facets.items()}
    return _address(page("groups"), {"rows": None, "columns": None, "show": None, "status": "all", **changes})


def facet_page(facet: str, value: str | None) -> str:
    return page("facet_value", facet=facet, value=value or UNKNOWN)


def export(operation: str, group_id: int | None = None, **arguments: str) -> str:
    """An API list under this page's filter, as CSV."""
    path = url_for(f"api.{operation}", project_id=current_project().id, group_id=group_id)
    others = dict.fromkeys(request.args.keys() - {*FILTER_ARGUMENTS, "status"})
    return _address(path, {**others, **arguments, "output": "csv"})


@lru_cache(maxsize=_REMEMBERED)
def _route(_script_root: str, endpoint: str, **arguments: Any) -> str:
    return url_for(endpoint, **arguments)


@lru_cache(maxsize=_REMEMBERED)
def _encoded(name: str, value: str) -> str:
    return urlencode({name: value})


def _address(path: str, changes: Mapping[str, _Change]) -> str:
    arguments = {**dict(request.args.lists()), "cursor": None, **changes}
    lists = ((name, [given] if isinstance(given, str) else given) for name, given in arguments.items() if given)
    query = "&".join(_encoded(name, value) for name, values in lists for value in values if value)
    return f"{path}?{query}" if query else path
