"""Pages that name what a deletion would destroy, and then delete that and no more."""

from flask import flash, redirect, render_template, request
from flask.typing import ResponseReturnValue
from pydantic import Field

from tensortriage_collector.errors import NotFound, Outdated
from tensortriage_collector.queries.groups import read_groups
from tensortriage_collector.store.losses import group_losses, install_losses
from tensortriage_collector.store.triage import MAX_BULK, check_unmerged
from tensortriage_dashboard import triage
from tensortriage_dashboard.access import requires
from tensortriage_dashboard.arguments import Arguments, Id, Text, read_filters, read_form
from tensortriage_dashboard.context import services
from tensortriage_dashboard.group_report import rows_under
from tensortriage_dashboard.pages import links


class _Groups(Arguments):
    group_ids: list[Id] = Field(max_length=MAX_BULK)


class _Install(Arguments):
    install: Text


@requires("triager")
def delete_groups(project_id: int) -> ResponseReturnValue:
    ids, where = sorted(set(read_form(_Groups, request.args).group_ids)), read_filters(request.args)
    try:
        with services().store.reading() as connection:
            check_unmerged(connection, project_id, ids)
            groups, losses = read_groups(connection, ids), group_losses(connection, ids)
    except (NotFound, Outdated) as error:
        flash(str(error), "error")
        return redirect(links.under_filter("groups"), 303)
    if request.method != "POST":
        passing = rows_under(project_id, ids, where) if where.narrows_events else None
        return render_template("delete_groups.html", groups=[groups[it] for it in ids], losses=losses, passing=passing)
    try:
        flash(triage.delete_groups(project_id, ids, request.form.get("version", "")), "success")
    except Outdated as error:
        flash(str(error), "error")
        return redirect(links.here(), 303)
    return redirect(links.under_filter("groups"), 303)


@requires("triager")
def erase_install(project_id: int) -> ResponseReturnValue:
    install = read_form(_Install, request.values).install
    if request.method == "POST":
        try:
            flash(triage.erase_install(project_id, install, request.form.get("version")), "success")
        except Outdated as error:
            flash(str(error), "error")
            return redirect(links.page("erase_install", install=install), 303)
        return redirect(links.page("groups"), 303)
    with services().store.reading() as connection:
        losses = install_losses(connection, project_id, install)
        groups = list(read_groups(connection, losses.events).values())
    return render_template("erase_install.html", install=install, losses=losses, groups=groups)
