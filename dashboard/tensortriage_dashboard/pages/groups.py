"""The list of groups, and one group."""

import re
from dataclasses import replace

from flask import redirect, render_template, request
from flask.typing import ResponseReturnValue

from tensortriage_collector import queries
from tensortriage_collector.accounts import users
from tensortriage_collector.store.drops import recent_drops
from tensortriage_dashboard.access import requires
from tensortriage_dashboard.arguments import read_filters, read_sort
from tensortriage_dashboard.charts.trend import daily_plot
from tensortriage_dashboard.context import services
from tensortriage_dashboard.group_report import leading_cause, report_on
from tensortriage_dashboard.pages import links

GROUPS_PER_PAGE = 25
EVENTS_PER_PAGE = 10


@requires("viewer")
def groups(project_id: int) -> ResponseReturnValue:
    store, where = services().store, read_filters(request.args)
    if number := re.fullmatch(r"#([0-9]{1,9})", where.search.strip()):
        return redirect(links.page("group", group_id=int(number[1])))
    if not request.args.get("status"):
        where = replace(where, status="open")
    sort, cursor = read_sort(request.args), request.args.get("cursor")
    page = queries.list_groups(store, project_id, where, sort=sort, limit=GROUPS_PER_PAGE, cursor=cursor)
    if not page.groups and not queries.stats(store, project_id).groups:
        return render_template("first_event.html")
    with store.reading() as db:
        everyone, drops = users.list_users(db), recent_drops(db, project_id)
    counts = queries.facet_counts(store, project_id, where)
    return render_template("groups.html", page=page, counts=counts, where=where, sort=sort, users=everyone, drops=drops)


@requires("viewer")
def group(project_id: int, group_id: int) -> ResponseReturnValue:
    store = services().store
    detail = queries.group_detail(store, project_id, group_id)
    if detail.group.id != group_id:
        return redirect(links.page("group", group_id=detail.group.id))
    where, cursor = read_filters(request.args), request.args.get("cursor")
    events = queries.list_events(store, project_id, group_id, where, limit=EVENTS_PER_PAGE, cursor=cursor)
    cause = leading_cause(detail, request.args.get("cause"))
    sample = cause.sample if cause else next(iter(events.events), None)
    with store.reading() as db:
        everyone = users.list_users(db)
    return render_template(
        "group.html",
        detail=report_on(detail, sample),
        cause=cause,
        sample=sample,
        events=events,
        users=everyone,
        trend=daily_plot(detail.days, detail.history),
    )
