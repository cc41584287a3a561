"""Who may call which route. A view that declares nothing is closed to everyone."""

import re
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from flask import current_app, g, redirect, request, session
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized
from werkzeug.wrappers import Response

from tensortriage_collector.accounts import logins, tokens
from tensortriage_collector.accounts.credentials import Actor, Role
from tensortriage_collector.errors import NotFound
from tensortriage_collector.store.projects import Project, get_project, list_projects
from tensortriage_dashboard.context import services

View = TypeVar("View", bound=Callable[..., Any])
Access = Role | Literal["public"]

SESSION_KEY = "login"
MAX_PUBLIC_BODY_BYTES = 16_384

# One slash and then printable ASCII with no backslash: browsers read "//host" and "/\host" as another site.
_LOCAL_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")


def requires(access: Access) -> Callable[[View], View]:
    """Declare the least role that may call a view."""

    def declare(view: View) -> View:
        view.__dict__["access"] = access
        return view

    return declare


def access_of(endpoint: str) -> Access | None:
    return "public" if endpoint == "static" else getattr(current_app.view_functions[endpoint], "access", None)


def current_actor() -> Actor:
    actor: Actor = g.actor
    return actor


def current_project() -> Project:
    project: Project = g.project
    return project


def visible_projects() -> list[Project]:
    with services().store.reading() as connection:
        return [project for project in list_projects(connection) if current_actor().sees(project.id)]


def redirect_back(default: str) -> Response:
    """Go to the request's `next` if that is a path on this site."""
    target = request.values.get("next", "")
    return redirect(target if _LOCAL_PATH.fullmatch(target) else default, 303)


def limit_public_bodies() -> None:
    if request.endpoint and access_of(request.endpoint) == "public":
        request.max_content_length = MAX_PUBLIC_BODY_BYTES


def guard() -> None:
    """Runs before every view: finds the actor and the project, and refuses what the view does not allow."""
    if request.endpoint is None:
        return  # routing has already failed
    access = access_of(request.endpoint)
    if access is None:
        raise Forbidden("This route declares no role, so it is closed.")
    if access != "public":
        g.actor = _authenticate()
        _authorize(g.actor, access, (request.view_args or {}).get("project_id"))
    if access == "public" or g.actor.user_id is not None:  # a browser adds cookies by itself, but never a token
        current_app.extensions["csrf"].protect()


def _authenticate() -> Actor:
    header = request.authorization
    with services().store.reading() as connection:
        if header and header.type == "bearer":  # a proxy in front may have a Basic login of its own
            actor = tokens.find_actor(connection, header.token or "")
            problem = "This token is unknown or revoked."
        else:
            actor = logins.find_actor(connection, session.get(SESSION_KEY, ""))
            problem = "Send the header 'Authorization: Bearer <token>'."
    if actor is None:
        raise Unauthorized(
            f"{problem} Make a token with 'tensortriage token create NAME'; a project key cannot read.",
            www_authenticate=WWWAuthenticate("bearer"),
        )
    return actor


def _authorize(actor: Actor, role: Role, project_id: int | None) -> None:
    if project_id is not None:
        if not actor.sees(project_id):
            raise NotFound(f"This token is for project {actor.project_id} only.")
        with services().store.reading() as connection:
            g.project = get_project(connection, project_id)
    elif role == "admin" and not actor.sees(None):
        raise Forbidden("This token is for one project. Managing the server takes an admin of every project.")
    if not actor.can(role):
        raise Forbidden(f"This takes the {role} role, and yours is {actor.role}. An admin can grant it.")
