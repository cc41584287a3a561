"""What a group's page and the API say of a group beyond the store's counts: fixes, cures and a prefilled issue."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from urllib.parse import quote_plus, unquote_plus, urlencode, urlsplit

from tensortriage_collector import queries
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.fixes.maintainer_fixes import Advice, fixes_for_group
from tensortriage_collector.queries.fleet.findings import Break, Cure, FixRecord
from tensortriage_collector.queries.fleet.report import fleet_report
from tensortriage_collector.store.results import Cause, GroupDetail, GroupRow
from tensortriage_core.event import Event
from tensortriage_core.facets import normalize
from tensortriage_core.render import as_markdown
from tensortriage_dashboard.access import current_project
from tensortriage_dashboard.context import services
from tensortriage_dashboard.records import values_of
from tensortriage_dashboard.wording import plural

_MAX_ISSUE_BODY = 6000  # once encoded; GitHub refuses an address of about 8,000 characters


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupReport(GroupDetail):
    fixes: list[Advice]
    broke_after: tuple[Break, ...]
    cures: tuple[Cure, ...]
    fix_records: tuple[FixRecord, ...]
    new_issue_url: str | None  # the tracker's form, filled in


def as_of_now(event: Event) -> Event:
    return services().ingest.fixes.as_of_now(current_project(), event)


def current_detail(project_id: int, group_id: int) -> GroupDetail:
    """With the advice that today's rules give."""
    detail = queries.group_detail(services().store, project_id, group_id)
    return replace(detail, causes=tuple(replace(it, sample=it.sample and as_of_now(it.sample)) for it in detail.causes))


def rows_under(project_id: int, group_ids: Collection[int], where: Filter) -> dict[int, GroupRow]:
    """These groups, counted by the events that pass the filter's facets and times. One with none is left out."""
    chosen = replace(where, status=None, assignee=None, search=" ".join(f"#{group_id}" for group_id in group_ids))
    return {
        row.id: row for row in queries.list_groups(services().store, project_id, chosen, limit=len(group_ids)).groups
    }


def as_report(event: Event, fixes: Iterable[Advice], *, with_data: bool = True) -> str:
    """A rule's advice is among the event's diagnoses already."""
    return as_markdown(event, [fix.markdown for fix in fixes if fix.kind == "group"], with_data=with_data)


def leading_cause(detail: GroupDetail, wanted: str | None = None) -> Cause | None:
    """Of the causes that still have an event to show, the one that is wanted, or else the commonest known one."""
    causes = sorted((cause for cause in detail.causes if cause.sample), key=lambda cause: cause.id is None)
    if wanted:
        causes.sort(key=lambda cause: cause.id != normalize("cause", wanted))
    return causes[0] if causes else None


def report_on(detail: GroupDetail, sample: Event | None) -> GroupReport:
    project, group, url = current_project(), detail.group, None
    with services().store.reading() as connection:
        fixes = fixes_for_group(connection, project.id, group.id, sample)
        fleet = fleet_report(connection, project.id, group.id)
    if project.issue_tracker:
        address = f"{services().settings.base_url}/projects/{project.id}/groups/{group.id}"
        body = f"{plural(group.events, 'event')} from {plural(group.installs, 'install')}: {address}\n\n"
        report = as_report(sample, fixes, with_data=False) if sample else ""  # An address has no room for the data.
        url = new_issue(project.issue_tracker, group.title, body + report)
    return GroupReport(**values_of(detail), **values_of(fleet), fixes=fixes, new_issue_url=url)


def new_issue(tracker: str, title: str, body: str) -> str:
    """The form for a new issue in a GitHub or GitLab repository, filled in."""
    encoded = quote_plus(body)
    if len(encoded) > _MAX_ISSUE_BODY:
        body = unquote_plus(encoded[:_MAX_ISSUE_BODY]).rpartition("\n")[0]
    repository = tracker.rstrip("/").removesuffix("/new").removesuffix("/issues").removesuffix("/-")
    if "gitlab" in urlsplit(tracker).netloc or "/-/" in tracker:
        return f"{repository}/-/issues/new?{urlencode({'issue[title]': title, 'issue[description]': body})}"
    return f"{repository}/issues/new?{urlencode({'title': title, 'body': body})}"
