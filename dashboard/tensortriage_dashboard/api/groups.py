"""Groups, events and what is counted from them."""

from dataclasses import dataclass, replace

from pydantic import Field

from tensortriage_collector import queries
from tensortriage_collector.fixes.maintainer_fixes import fixes_for_group
from tensortriage_collector.store import results
from tensortriage_core.event import Event
from tensortriage_core.facets import FACETS
from tensortriage_dashboard import triage
from tensortriage_dashboard.api import tables
from tensortriage_dashboard.api.endpoint import Listing, Paging, endpoint
from tensortriage_dashboard.arguments import FilterArguments, SortArguments, Text
from tensortriage_dashboard.context import services
from tensortriage_dashboard.group_report import (
    GroupReport,
    as_of_now,
    as_report,
    current_detail,
    leading_cause,
    report_on,
)
from tensortriage_dashboard.records import values_of
from tensortriage_dashboard.uploads import Upload, store_log

PROJECT = "/projects/<id:project_id>"
_GROUP = f"{PROJECT}/groups/<id:group_id>"


class GroupsQuery(FilterArguments, SortArguments, Paging):
    pass


class EventsQuery(FilterArguments, Paging):
    pass


class FacetsQuery(FilterArguments, Listing):
    pass


class MatrixQuery(FacetsQuery):
    rows: Text = Field(default="gpu", json_schema_extra={"enum": [*FACETS]})
    columns: Text = Field(default="format", json_schema_extra={"enum": [*FACETS]})


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupedEvent(Event):
    group_id: int


@dataclass(frozen=True, slots=True)
class Report:
    markdown: str


@dataclass(frozen=True, slots=True)
class History:
    history: tuple[results.Change, ...]


@dataclass(frozen=True, slots=True)
class StoredFailure:
    id: str
    group_id: int
    duplicate: bool


@dataclass(frozen=True, slots=True)
class StoredLog:
    events: list[StoredFailure]


@endpoint("GET", f"{PROJECT}/groups", "viewer", table=tables.GROUPS)
def list_groups(project_id: int, query: GroupsQuery) -> results.GroupPage:
    """List groups, each with the counts of its events that pass the filter."""
    store = services().store
    return queries.list_groups(store, project_id, query.where, sort=query.sort, limit=query.limit, cursor=query.cursor)


@endpoint("GET", _GROUP, "viewer")
def get_group(project_id: int, group_id: int) -> GroupReport:
    """Read all that a group's page shows. The id of a merged group gives the group that holds it."""
    detail = current_detail(project_id, group_id)
    cause = leading_cause(detail)
    return report_on(detail, cause.sample if cause else None)


@endpoint("GET", f"{_GROUP}/events", "viewer", table=tables.EVENTS)
def list_events(project_id: int, group_id: int, query: EventsQuery) -> results.EventPage:
    """List a group's events that pass the filter's facets and times, newest first."""
    store = services().store
    page = queries.list_events(store, project_id, group_id, query.where, limit=query.limit, cursor=query.cursor)
    return replace(page, events=tuple(map(as_of_now, page.events)))


@endpoint("GET", f"{_GROUP}/history", "viewer", table=tables.records(results.Change, "history"))
def get_history(project_id: int, group_id: int, query: Listing) -> History:
    """List the changes to a group, newest first."""
    return History(queries.group_detail(services().store, project_id, group_id).history)


@endpoint("GET", f"{PROJECT}/events/<event_id>", "viewer")
def get_event(project_id: int, event_id: str) -> GroupedEvent:
    """Read an event."""
    stored = queries.get_event(services().store, project_id, event_id)
    return GroupedEvent(**values_of(as_of_now(stored.event)), group_id=stored.group_id)


@endpoint("GET", f"{PROJECT}/events/<event_id>/report", "viewer")
def get_report(project_id: int, event_id: str) -> Report:
    """Write an event as a report for an issue tracker."""
    stored = queries.get_event(services().store, project_id, event_id)
    with services().store.reading() as connection:
        fixes = fixes_for_group(connection, project_id, stored.group_id, None)
    return Report(as_report(as_of_now(stored.event), fixes))


@endpoint("GET", f"{PROJECT}/events/<event_id>/neighbours", "viewer")
def get_neighbours(project_id: int, event_id: str) -> results.Neighbours:
    """Find the events before and after one in its group."""
    return queries.neighbours(services().store, project_id, event_id)


@endpoint("GET", f"{PROJECT}/facets", "viewer", table=tables.FACET_COUNTS)
def count_facets(project_id: int, query: FacetsQuery) -> results.FacetCounts:
    """Count the events that each further choice in a filter would give."""
    return queries.facet_counts(services().store, project_id, query.where)


@endpoint("GET", f"{PROJECT}/summary", "viewer")
def get_summary(project_id: int, query: FilterArguments) -> results.Summary:
    """Sum up what passes a filter, as the page of one GPU or one format does."""
    return queries.summary(services().store, project_id, query.where)


@endpoint("GET", f"{PROJECT}/matrix", "viewer", table=tables.MATRIX)
def get_matrix(project_id: int, query: MatrixQuery) -> results.Matrix:
    """Count by two facets, with failure rates where installs share their usage."""
    return queries.matrix(services().store, project_id, query.rows, query.columns, query.where)


@endpoint("GET", f"{PROJECT}/stats", "viewer")
def get_stats(project_id: int) -> results.Stats:
    """Count a project's events and groups."""
    return queries.stats(services().store, project_id)


@endpoint("POST", f"{PROJECT}/triage", "triager")
def triage_groups(project_id: int, body: triage.Triage) -> triage.Outcome:
    """Resolve, ignore, reopen, assign, annotate, link, merge, unmerge or delete groups."""
    return triage.carry_out(project_id, body)


@endpoint("DELETE", f"{PROJECT}/installs/<path:install>", "triager")
def erase_install(project_id: int, install: str) -> triage.Outcome:
    """Erase all of an install's events and usage."""
    return triage.Outcome(triage.erase_install(project_id, install))


@endpoint("POST", f"{PROJECT}/logs", "triager")
def add_log(project_id: int, body: Upload) -> StoredLog:
    """Store the failures in a log, the primary one first. A log that holds none gets a 422."""
    receipts = store_log(body)
    return StoredLog([StoredFailure(receipt.event.id, receipt.group_id, receipt.duplicate) for receipt in receipts])
