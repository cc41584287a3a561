"""Projects and their keys, users and tokens."""

from contextlib import suppress

from flask import Blueprint, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from tensortriage_collector import queries
from tensortriage_collector.accounts import logins, project_keys, users
from tensortriage_collector.accounts import tokens as api_tokens
from tensortriage_collector.accounts.credentials import ROLES
from tensortriage_collector.counting.errors import NoCounts
from tensortriage_collector.errors import Invalid
from tensortriage_collector.settings import FACT_BYTES
from tensortriage_collector.store import projects as stored_projects
from tensortriage_dashboard.access import current_actor, current_project, redirect_back, requires, visible_projects
from tensortriage_dashboard.admin.forms import ProjectChanges, ProjectName, TokenRequest, UserRequest, UserRole
from tensortriage_dashboard.admin.keys import Key, first_event_command, keys_of, own_command
from tensortriage_dashboard.arguments import read_form
from tensortriage_dashboard.context import services

blueprint = Blueprint("admin", __name__)
blueprint.add_app_template_global(first_event_command)
blueprint.add_app_template_global(own_command)


@blueprint.app_template_global()
def newest_key() -> Key | None:
    return next(iter(keys_of(current_project().id)), None)


@blueprint.errorhandler(Invalid)
def _back_to_the_form(error: Invalid) -> ResponseReturnValue:
    flash(str(error), "error")
    return redirect_back(url_for(".home"))


@blueprint.get("/")
@requires("viewer")
def home() -> ResponseReturnValue:
    visible = visible_projects()
    return redirect(url_for("pages.groups", project_id=visible[0].id) if len(visible) == 1 else url_for(".projects"))


@blueprint.get("/projects/")
@requires("viewer")
def projects() -> ResponseReturnValue:
    rows = [(project, queries.stats(services().store, project.id)) for project in visible_projects()]
    return render_template("admin/projects.html", rows=rows)


@blueprint.post("/projects/")
@requires("admin")
def create_project() -> ResponseReturnValue:
    form = read_form(ProjectName, request.form)
    with services().store.writing() as connection:
        project, _ = project_keys.create_keyed_project(connection, form.name)
    return redirect(url_for("pages.groups", project_id=project.id), 303)


@blueprint.get("/projects/<id:project_id>/settings")
@requires("viewer")
def project_settings(project_id: int) -> ResponseReturnValue:
    keys, limits, held = keys_of(project_id), services().settings, None
    with suppress(NoCounts):  # keys can be managed meanwhile
        held = queries.holdings(services().store, project_id)
    return render_template("admin/project.html", keys=keys, held=held, limits=limits, fact_bytes=FACT_BYTES)


@blueprint.post("/projects/<id:project_id>/settings")
@requires("admin")
def update_project(project_id: int) -> ResponseReturnValue:
    form = read_form(ProjectChanges, request.form)
    with services().store.writing() as connection:
        stored_projects.update_project(connection, project_id, name=form.name, issue_tracker=form.issue_tracker)
    return _done("Saved the project.")


@blueprint.post("/projects/<id:project_id>/delete")
@requires("admin")
def delete_project(project_id: int) -> ResponseReturnValue:
    name = current_project().name
    if request.form.get("name", "").strip() != name:
        raise Invalid(f"To delete the project, type its name: {name}")
    with services().store.writing() as connection:
        stored_projects.delete_project(connection, project_id)
    flash(f"Deleted {name}.", "success")
    return redirect(url_for(".projects"), 303)


@blueprint.post("/projects/<id:project_id>/keys")
@requires("admin")
def add_key(project_id: int) -> ResponseReturnValue:
    with services().store.writing() as connection:
        project_keys.add_key(connection, project_id)
    return _done("Made a new key. Older keys work until you revoke them.")


@blueprint.post("/projects/<id:project_id>/keys/<id:key_id>/revoke")
@requires("admin")
def revoke_key(project_id: int, key_id: int) -> ResponseReturnValue:
    with services().store.writing() as connection:
        project_keys.revoke_key(connection, project_id, key_id)
    return _done("Revoked the key.")


@blueprint.get("/users")
@requires("admin")
def list_users() -> ResponseReturnValue:
    with services().store.reading() as connection:
        everyone = users.list_users(connection)
    return render_template("admin/users.html", users=everyone, roles=ROLES, made=session.pop("made_link", None))


@blueprint.post("/users")
@requires("admin")
def create_user() -> ResponseReturnValue:
    form = read_form(UserRequest, request.form)
    with services().store.writing() as connection:
        user = users.create_user(connection, form.name, form.role)
        link = logins.new_link(connection, services().settings, user.id)
    return _shown_once(".list_users", made_link={"name": user.name, "secret": link})


@blueprint.post("/users/<id:user_id>/link")
@requires("admin")
def new_link(user_id: int) -> ResponseReturnValue:
    with services().store.writing() as connection:
        user = users.get_user(connection, user_id)
        link = logins.new_link(connection, services().settings, user_id)
    return _shown_once(".list_users", made_link={"name": user.name, "secret": link})


@blueprint.post("/users/<id:user_id>/role")
@requires("admin")
def set_role(user_id: int) -> ResponseReturnValue:
    form = read_form(UserRole, request.form)
    with services().store.writing() as connection:
        user = users.set_role(connection, user_id, form.role)
    return _done(f"{user.name} now has the {user.role} role.")


@blueprint.post("/users/<id:user_id>/remove")
@requires("admin")
def remove_user(user_id: int) -> ResponseReturnValue:
    with services().store.writing() as connection:
        users.remove_user(connection, user_id)
    return _done("Removed the user, and ended their sessions and the tokens that they made.")


@blueprint.get("/tokens")
@requires("admin")
def tokens() -> ResponseReturnValue:
    with services().store.reading() as connection:
        issued = api_tokens.list_tokens(connection)
        makers = {user.id: user.name for user in users.list_users(connection)}
    names, made = {project.id: project.name for project in visible_projects()}, session.pop("made_token", None)
    return render_template(
        "admin/tokens.html", tokens=issued, roles=ROLES, project_names=names, made=made, makers=makers
    )


@blueprint.post("/tokens")
@requires("admin")
def create_token() -> ResponseReturnValue:
    form = read_form(TokenRequest, request.form)
    with services().store.writing() as connection:
        made = api_tokens.create_token(connection, form.name, form.role, form.project_id, current_actor().answerable_id)
    return _shown_once(".tokens", made_token={"name": made.token.name, "secret": made.secret})


@blueprint.post("/tokens/<id:token_id>/revoke")
@requires("admin")
def revoke_token(token_id: int) -> ResponseReturnValue:
    with services().store.writing() as connection:
        api_tokens.revoke_token(connection, token_id)
    return _done("Revoked the token.")


def _shown_once(endpoint: str, **made: dict[str, str]) -> ResponseReturnValue:
    """The cookie carries a new secret to the page that shows it, so that a reload makes no second one."""
    session.update(made)
    return redirect(url_for(endpoint), 303)


def _done(message: str) -> ResponseReturnValue:
    flash(message, "success")
    return redirect_back(url_for(".home"))
