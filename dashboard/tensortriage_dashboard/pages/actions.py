"""The triage forms. Each says what it did, or why not, on the page that it came from."""

from flask import flash, redirect, request
from werkzeug.wrappers import Response

from tensortriage_collector.errors import Invalid, NotFound
from tensortriage_collector.store.triage import note_draft
from tensortriage_dashboard.access import current_actor, current_project, redirect_back, requires
from tensortriage_dashboard.arguments import read_form
from tensortriage_dashboard.context import services
from tensortriage_dashboard.pages import links
from tensortriage_dashboard.triage import Triage, carry_out


@requires("triager")
def triage(project_id: int) -> Response:
    try:
        order = read_form(Triage, request.form)
        if order.action == "delete" and order.group_ids:
            return redirect(links.with_arguments("delete_groups", group_ids=list(map(str, order.group_ids))), 303)
        flash(carry_out(project_id, order, as_shown=True).message, "success")
    except (Invalid, NotFound) as error:
        flash(str(error), "error")
    return redirect_back(links.page("groups"))


@requires("triager")
def draft_issue(project_id: int, group_id: int) -> Response:
    if tracker := current_project().issue_tracker:
        with services().store.writing() as connection:
            note_draft(connection, project_id, group_id, current_actor().name, tracker)
    return redirect(links.under_filter("new_issue", group_id=group_id), 303)
