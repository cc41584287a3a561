"""The list of a project's own fixes, and their editor."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from tensortriage_collector import queries
from tensortriage_collector.errors import Invalid, NotFound, Outdated
from tensortriage_collector.fixes import maintainer_fixes
from tensortriage_collector.fixes.maintainer_fixes import MaintainerFix
from tensortriage_collector.queries.fix_review import preview_rule
from tensortriage_collector.queries.fleet.report import fleet_report
from tensortriage_collector.store.results import Group
from tensortriage_dashboard.access import current_actor, requires
from tensortriage_dashboard.arguments import Arguments, Id, read_form
from tensortriage_dashboard.context import services
from tensortriage_dashboard.cure_drafts import draft_of

blueprint = Blueprint("fixes", __name__, url_prefix="/projects/<id:project_id>/fixes")

_FIRST_RULE = """\
[[fix]]
id = "my-app/old-config"
type = "KeyError"
message = 'rope_scaling'
summary = "This model's config is newer than the installed loader."
steps = ["Update the app, then load the model again."]
"""


class _Target(Arguments):
    group: Id | None = None


@blueprint.get("")
@requires("viewer")
def index(project_id: int) -> ResponseReturnValue:
    with services().store.reading() as connection:
        fixes = maintainer_fixes.list_fixes(connection, project_id)
    return render_template("admin/fixes.html", fixes=fixes)


@blueprint.route("/new", methods=["GET", "POST"])
@requires("triager")
def new(project_id: int) -> ResponseReturnValue:
    group_id = read_form(_Target, request.values).group
    group = queries.get_group(services().store, project_id, group_id) if group_id else None
    with services().store.reading() as connection:
        written = maintainer_fixes.fixes_for_group(connection, project_id, group.id, None) if group else []
    if not written:
        return _editor(project_id, None, group)
    if request.method == "POST":  # someone has written one since the editor was opened
        return edit(project_id, written[0].id, seen="")
    return redirect(url_for(".edit", project_id=project_id, fix_id=written[0].id, cure=request.args.get("cure")))


@blueprint.route("/<id:fix_id>", methods=["GET", "POST"])
@requires("triager")
def edit(project_id: int, fix_id: int, seen: str | None = None) -> ResponseReturnValue:
    try:
        with services().store.reading() as connection:
            fix = maintainer_fixes.get_fix(connection, project_id, fix_id)
    except NotFound:
        if "text" not in request.form:
            raise
        flash("This fix has been deleted since you opened it. Save your text again to make it a new one.", "error")
        group_id = read_form(_Target, request.form).group
        group = queries.get_group(services().store, project_id, group_id) if group_id else None
        return _page(None, group, request.form["text"]), 409
    group = queries.get_group(services().store, project_id, fix.group_id) if fix.group_id else None
    return _editor(project_id, fix, group, request.form.get("version", seen))


@blueprint.post("/<id:fix_id>/delete")
@requires("triager")
def delete(project_id: int, fix_id: int) -> ResponseReturnValue:
    try:
        with services().store.writing() as connection:
            author, seen = current_actor().name, request.form.get("version")
            maintainer_fixes.delete_fix(connection, project_id, author, fix_id, seen)
    except Outdated as error:
        flash(str(error), "error")
        return redirect(url_for(".edit", project_id=project_id, fix_id=fix_id), 303)
    flash("Deleted the fix.", "success")
    return redirect(url_for(".index", project_id=project_id), 303)


def _editor(
    project_id: int, fix: MaintainerFix | None, group: Group | None, seen: str | None = None
) -> ResponseReturnValue:
    """Shows, previews or saves a text that began from the version `seen`. One that is refused comes back."""
    text = request.form.get("text", fix.text if fix else "" if group else _FIRST_RULE)
    if group and request.method != "POST" and (key := request.args.get("cure")):
        text = f"{text}\n\n{_draft(project_id, group, key)}".strip()
    if fix and seen not in (None, fix.version):
        return _page(fix, group, text, is_conflict=True), 409
    preview, status = None, 200
    try:
        if request.method == "POST" and "preview" not in request.form:
            return _save(project_id, fix, group, text)
        if not group and (fix or request.method == "POST"):
            preview = preview_rule(services().store, project_id, text)
    except Invalid as error:
        flash(str(error), "error")
        status = 400
    return _page(fix, group, text, preview=preview), status


def _page(fix: MaintainerFix | None, group: Group | None, text: str, **more: object) -> str:
    limit = maintainer_fixes.MAX_MARKDOWN if group else maintainer_fixes.MAX_RULE
    return render_template("admin/fix.html", fix=fix, group=group, text=text, limit=limit, **more)


def _draft(project_id: int, group: Group, key: str) -> str:
    with services().store.reading() as connection:
        cures = fleet_report(connection, project_id, group.id).cures
    if cure := next((it for it in cures if it.key == key), None):
        flash(
            "This draft rests on what installs reported, which anyone who holds the DSN can invent. Check it first.",
            "warning",
        )
        return draft_of(cure)
    flash("The group no longer shows that cure.", "error")
    return ""


def _save(project_id: int, fix: MaintainerFix | None, group: Group | None, text: str) -> ResponseReturnValue:
    author = current_actor().name
    with services().store.writing() as connection:
        if fix:
            maintainer_fixes.update_fix(connection, project_id, author, fix.id, text, fix.version)
        else:
            maintainer_fixes.create_fix(connection, project_id, author, text, group.id if group else None)
    flash("Saved the fix. The next user who hits this failure gets it.", "success")
    if group:
        return redirect(url_for("pages.group", project_id=project_id, group_id=group.id), 303)
    return redirect(url_for(".index", project_id=project_id), 303)
