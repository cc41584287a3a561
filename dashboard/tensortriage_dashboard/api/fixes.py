"""Maintainers' fixes."""

from dataclasses import dataclass

from flask import Response

from tensortriage_collector.fixes import maintainer_fixes
from tensortriage_collector.fixes.maintainer_fixes import MaintainerFix
from tensortriage_collector.queries import fix_review
from tensortriage_dashboard.access import current_actor
from tensortriage_dashboard.admin.forms import FixChange, FixRequest, FixText
from tensortriage_dashboard.api.endpoint import Listing, download, endpoint
from tensortriage_dashboard.api.groups import PROJECT
from tensortriage_dashboard.api.tables import records
from tensortriage_dashboard.context import services

_FIX = f"{PROJECT}/fixes/<id:fix_id>"


@dataclass(frozen=True, slots=True)
class FixList:
    fixes: list[MaintainerFix]


@endpoint("GET", f"{PROJECT}/fixes", "viewer", table=records(MaintainerFix, "fixes"))
def list_fixes(project_id: int, query: Listing) -> FixList:
    """List a project's own fixes."""
    with services().store.reading() as connection:
        return FixList(maintainer_fixes.list_fixes(connection, project_id))


@endpoint("POST", f"{PROJECT}/fixes", "triager", status=201)
def create_fix(project_id: int, body: FixRequest) -> MaintainerFix:
    """Write a fix for a group, or a rule."""
    with services().store.writing() as connection:
        return maintainer_fixes.create_fix(connection, project_id, current_actor().name, body.text, body.group_id)


@endpoint("POST", f"{PROJECT}/fixes/preview", "triager")
def preview_rule(project_id: int, body: FixText) -> fix_review.Preview:
    """Find the groups that a rule would match, without saving it."""
    return fix_review.preview_rule(services().store, project_id, body.text)


@endpoint("GET", f"{PROJECT}/fixes/export", "viewer")
def export_fixes(project_id: int) -> Response:
    """Download the project's fixes as a rule file for `tensortriage diagnose --fixes`."""
    with services().store.reading() as connection:
        return download(fix_review.export_fixes(connection, project_id), "application/toml", "fixes.toml")


@endpoint("GET", _FIX, "viewer")
def get_fix(project_id: int, fix_id: int) -> MaintainerFix:
    """Read a fix."""
    with services().store.reading() as connection:
        return maintainer_fixes.get_fix(connection, project_id, fix_id)


@endpoint("PUT", _FIX, "triager")
def update_fix(project_id: int, fix_id: int, body: FixChange) -> MaintainerFix:
    """Replace a fix's text."""
    with services().store.writing() as connection:
        return maintainer_fixes.update_fix(
            connection, project_id, current_actor().name, fix_id, body.text, body.version
        )


@endpoint("DELETE", _FIX, "triager", status=204)
def delete_fix(project_id: int, fix_id: int) -> None:
    """Delete a fix."""
    with services().store.writing() as connection:
        maintainer_fixes.delete_fix(connection, project_id, current_actor().name, fix_id)
