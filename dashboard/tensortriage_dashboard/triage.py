"""Carries out what a maintainer asks for, from a form or from the API."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field
from sqlalchemy import Connection

from tensortriage_collector.accounts.users import user_named
from tensortriage_collector.errors import Invalid, NotFound, Outdated
from tensortriage_collector.store import erasure, merging, triage
from tensortriage_collector.store.losses import GroupLosses, group_losses, install_losses
from tensortriage_collector.store.projects import revise
from tensortriage_dashboard.access import current_actor
from tensortriage_dashboard.arguments import Arguments, Id, Text
from tensortriage_dashboard.context import services
from tensortriage_dashboard.wording import plural

Action = Literal["resolve", "ignore", "reopen", "assign", "note", "link", "unlink", "merge", "unmerge", "delete"]


class Triage(Arguments):
    """One action on up to 1,000 groups. It is done for all of them or for none."""

    action: Action
    group_ids: list[Id] = Field(default=[], description="For `unmerge`, the groups that were merged away.")
    release: Text | None = Field(default=None, description="For `resolve`: the first release without the failure.")
    assignee: Text | None = Field(default=None, description="For `assign`: a user's name, or null for nobody.")
    text: str = Field(default="", description="For `note`.")
    url: str = Field(default="", description="For `link` and `unlink`.")
    title: str | None = Field(default=None, description="For `link`.")
    into: Id | None = Field(default=None, description="For `merge`: the group that stays. By default the largest.")


@dataclass(frozen=True, slots=True)
class Outcome:
    message: str
    merged_into: int | None = None


def carry_out(project_id: int, order: Triage, *, as_shown: bool = False) -> Outcome:
    """A merged group stands for the one that holds it, except `as_shown`: a page that lists it is out of date."""
    ids, actor = list(dict.fromkeys(order.group_ids)), current_actor().name
    if order.action == "delete":
        return Outcome(delete_groups(project_id, ids))
    with services().store.writing() as connection:
        triage.lock_roots(connection, project_id, ids)
        if as_shown and order.action not in ("note", "link", "unmerge"):
            triage.check_unmerged(connection, project_id, ids)
        if order.action == "merge":
            survivor = merging.merge(connection, project_id, ids, actor, order.into)
            return Outcome(f"Merged into group {survivor}. Its page can undo that.", survivor)
        if order.action in ("note", "link", "unlink", "unmerge"):
            messages = [_change_one(connection, project_id, group_id, actor, order) for group_id in ids]
            return Outcome(messages[0])
        return Outcome(_change_all(connection, project_id, ids, actor, order))


def delete_groups(project_id: int, ids: list[int], version: str | None = None) -> str:
    """`version` is that of the losses which the maintainer was shown."""
    with services().store.writing() as connection:
        losses = group_losses(connection, triage.lock_roots(connection, project_id, ids))
        _check_unchanged(version, losses)
        erasure.delete_groups(connection, project_id, ids)
    fixes = f", with {len(losses.fixes):,} of the maintainers' fixes" if losses.fixes else ""
    return f"Deleted {plural(len(ids), 'group')}{fixes}."


def erase_install(project_id: int, install: str, version: str | None = None) -> str:
    with services().store.writing() as connection:
        if version is not None:
            revise(connection, project_id)
            _check_unchanged(version, install_losses(connection, project_id, install).of_deleted)
        removed = erasure.erase_install(connection, project_id, install)
    services().store.empty_log()
    if not removed:
        return "No event has this install's id, so check it. Any usage counts under it are erased."
    return f"Erased the install and its {plural(removed, 'event')}."


def _check_unchanged(version: str | None, losses: GroupLosses) -> None:
    if version not in (None, losses.version):
        raise Outdated("A merge, a fix or a note has changed what would go, so nothing was deleted. Look again.")


def _change_all(connection: Connection, project_id: int, ids: list[int], actor: str, order: Triage) -> str:
    groups = plural(len(ids), "group")
    match order.action:
        case "resolve":
            triage.resolve(connection, project_id, ids, actor, order.release)
            return f"Resolved {groups} in {order.release}." if order.release else f"Resolved {groups}."
        case "ignore":
            triage.ignore(connection, project_id, ids, actor)
            return f"Ignored {groups}."
        case "reopen":
            triage.reopen(connection, project_id, ids, actor)
            return f"Reopened {groups}."
        case _:
            assignee = _assignee(connection, order.assignee)
            triage.assign(connection, project_id, ids, actor, assignee)
            return f"Assigned {groups} to {assignee or 'nobody'}."


def _change_one(connection: Connection, project_id: int, group_id: int, actor: str, order: Triage) -> str:
    match order.action:
        case "note":
            triage.add_note(connection, project_id, group_id, actor, order.text)
            return "Added the note."
        case "link":
            triage.add_link(connection, project_id, group_id, actor, order.url, order.title)
            return "Linked the issue."
        case "unlink":
            triage.remove_link(connection, project_id, group_id, actor, order.url)
            return "Removed the link."
        case _:
            merging.unmerge(connection, project_id, group_id, actor)
            return "Undid the merge."


def _assignee(connection: Connection, name: str | None) -> str | None:
    try:
        return user_named(connection, name).name if name else None
    except NotFound:
        raise Invalid(f"There is no user named {name!r} to assign. Give a user's name, or none.") from None
