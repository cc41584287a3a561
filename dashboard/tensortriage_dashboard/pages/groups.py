"""The list of groups, and one group."""

import re
from collections.abc import Sequence
from dataclasses import replace

from flask import redirect, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.urls import iri_to_uri

from tensortriage_collector import queries
from tensortriage_collector.accounts import users
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.errors import NotFound
from tensortriage_collector.queries.listing import GROUPS_PER_PAGE
from tensortriage_collector.store.drops import recent_drops
from tensortriage_collector.store.results import Cause
from tensortriage_collector.store.search.finding import shortened
from tensortriage_core.event import Event
from tensortriage_dashboard.access import requires
from tensortriage_dashboard.arguments import read_filters, read_sort
from tensortriage_dashboard.charts.trend import daily_plot
from tensortriage_dashboard.context import services
from tensortriage_dashboard.group_report import as_of_now, current_detail, leading_cause, report_on, rows_under
from tensortriage_dashboard.pages import links

EVENTS_PER_PAGE = 10


@requires("viewer")
def groups(project_id: int) -> ResponseReturnValue:
    store, where = services().store, read_filters(request.args)
    if number := re.fullmatch(r"#([0-9]{1,9})", where.search.strip()):
        return redirect(links.page("group", group_id=int(number[1])))
    if not request.args.get("status") and not where.search:  # "Have we seen this?" asks of resolved groups too
        where = replace(where, status="open")
    sort, cursor = read_sort(request.args), request.args.get("cursor")
    with queries.at_one_moment(store, project_id):
        page = queries.list_groups(store, project_id, where, sort=sort, limit=GROUPS_PER_PAGE, cursor=cursor)
        counts = queries.facet_counts(store, project_id, where)
    if not page.groups and not queries.stats(store, project_id).groups:
        return render_template("first_event.html")
    with store.reading() as db:
        everyone, drops = users.list_users(db), recent_drops(db, project_id)
    return render_template("groups.html", page=page, counts=counts, where=where, sort=sort, users=everyone, drops=drops)


@requires("viewer")
def search(project_id: int) -> ResponseReturnValue:
    """A pasted log is too long for an address, and is no text to leave in a browser's history."""
    with services().store.reading() as db:
        text = shortened(db, project_id, request.form.get("pasted") or request.form.get("q", ""))
    return redirect(links.with_arguments("groups", q=text), 303)


@requires("viewer")
def group(project_id: int, group_id: int) -> ResponseReturnValue:
    store = services().store
    detail = current_detail(project_id, group_id)
    if detail.group.id != group_id:
        return redirect(links.under_filter("group", group_id=detail.group.id))
    where, cursor = read_filters(request.args), request.args.get("cursor")
    events = queries.list_events(store, project_id, group_id, where, limit=EVENTS_PER_PAGE, cursor=cursor)
    passing = rows_under(project_id, [group_id], where).get(group_id) if where.narrows_events else None
    cause = leading_cause(detail, request.args.get("cause") or (passing.cause if passing else None))
    sample = _sample(cause, events.events, where)
    with store.reading() as db:
        everyone = users.list_users(db)
    return render_template(
        "group.html",
        detail=report_on(detail, sample),
        cause=cause,
        sample=sample,
        is_narrowed=where.narrows_events,
        passing=passing,
        events=events,
        users=everyone,
        trend=daily_plot(detail.days, detail.history),
    )


@requires("triager")
def new_issue(project_id: int, group_id: int) -> ResponseReturnValue:
    """Leads on to the tracker. The pages' policy lets no form go there by a redirect."""
    detail = current_detail(project_id, group_id)
    cause = leading_cause(detail, request.args.get("cause"))
    url = report_on(detail, cause.sample if cause else None).new_issue_url
    if url is None:
        raise NotFound("This project names no issue tracker. An admin can name one under Settings.")
    return render_template("group/new_issue.html", url=url), {"Refresh": f"0; url={iri_to_uri(url)}"}


def _sample(cause: Cause | None, listed: Sequence[Event], where: Filter) -> Event | None:
    """The event whose evidence is shown: the cause's best, unless a filter asks for others."""
    if cause and not replace(where, facets={**where.facets, "cause": ()}).narrows_events:
        return cause.sample
    event = next((it for it in listed if not cause or it.facets.get("cause") == cause.id), None)
    return as_of_now(event) if event else cause.sample if cause else None
