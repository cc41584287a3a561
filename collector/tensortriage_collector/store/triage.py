"""What maintainers do to groups. Each change is a line of history; one that changes nothing leaves none."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, delete, func, insert, or_, select, update

from tensortriage_collector.errors import Invalid, NotFound, Outdated
from tensortriage_collector.store.checks import checked_text, checked_url, is_id
from tensortriage_collector.store.projects import revise
from tensortriage_collector.store.results import Action
from tensortriage_collector.store.schema import groups, history, links, utc_now
from tensortriage_collector.store.search import indexing
from tensortriage_core.facets import normalize

MAX_BULK = 1000
MAX_NAME = 200
MAX_NOTE = 10_000

ROOT_ID = func.coalesce(groups.c.root_id, groups.c.id)
_UNRESOLVED = {"regressed_at": None, "resolved_at": None, "resolved_in": None}


def resolve(
    connection: Connection, project_id: int, group_ids: Collection[int], actor: str, release: str | None = None
) -> None:
    release = _checked_release(release) if release and release.strip() else None
    values = {"status": "resolved", "regressed_at": None, "resolved_in": release}
    changed = _change(connection, project_id, group_ids, values, resolved_at=utc_now())
    _record_each(connection, changed, actor, "resolved", release)


def ignore(connection: Connection, project_id: int, group_ids: Collection[int], actor: str) -> None:
    changed = _change(connection, project_id, group_ids, {"status": "ignored", **_UNRESOLVED})
    _record_each(connection, changed, actor, "ignored")


def reopen(connection: Connection, project_id: int, group_ids: Collection[int], actor: str) -> None:
    changed = _change(connection, project_id, group_ids, {"status": "open"}, **_UNRESOLVED)
    _record_each(connection, changed, actor, "reopened")


def assign(
    connection: Connection, project_id: int, group_ids: Collection[int], actor: str, assignee: str | None
) -> None:
    assignee = checked_text(assignee, "An assignee's name", MAX_NAME) if assignee else None
    changed = _change(connection, project_id, group_ids, {"assignee": assignee})
    _record_each(connection, changed, actor, "assigned", assignee)


def add_note(connection: Connection, project_id: int, group_id: int, actor: str, text: str) -> None:
    text = checked_text(text.replace("\r\n", "\n"), "A note", MAX_NOTE)
    [root_id] = lock_roots(connection, project_id, [group_id])
    record(connection, root_id, actor, "noted", text)
    indexing.add_note(connection, root_id, text)


def add_link(
    connection: Connection, project_id: int, group_id: int, actor: str, url: str, title: str | None = None
) -> None:
    url, title = checked_url(url), checked_text(title, "A link's title", MAX_NAME) if title else None
    [root_id] = lock_roots(connection, project_id, [group_id])
    if not connection.execute(select(links).where(links.c.group_id == root_id, links.c.url == url)).first():
        connection.execute(insert(links).values(group_id=root_id, url=url, title=title, imported=False, time=utc_now()))
        record(connection, root_id, actor, "linked", url)


def remove_link(connection: Connection, project_id: int, group_id: int, actor: str, url: str) -> None:
    url = checked_url(url)
    [root_id] = lock_roots(connection, project_id, [group_id])
    ours = links.c.group_id.in_(with_merged(connection, [root_id]))
    if connection.execute(delete(links).where(ours, links.c.url == url)).rowcount:
        record(connection, root_id, actor, "unlinked", url)


def note_draft(connection: Connection, project_id: int, group_id: int, actor: str, tracker: str) -> None:
    """The tracker never says whether its form was sent, so this is all that is known of the issue."""
    _record_each(connection, lock_roots(connection, project_id, [group_id]), actor, "drafted", tracker)


def record(connection: Connection, group_id: int, actor: str | None, action: Action, detail: str | None = None) -> None:
    connection.execute(insert(history), {"group_id": group_id, "actor": actor, "action": action, "detail": detail})


def lock_roots(connection: Connection, project_id: int, group_ids: Collection[int]) -> list[int]:
    """Lock the project for a change to these groups, and return the groups that show them."""
    if not 0 < len(group_ids) <= MAX_BULK:
        raise Invalid(f"Choose 1 to {MAX_BULK:,} groups at a time.")
    revise(connection, project_id)
    return roots_of(connection, project_id, group_ids)


def roots_of(connection: Connection, project_id: int, group_ids: Collection[int]) -> list[int]:
    asked = select(groups.c.id, ROOT_ID, groups.c.project_id).where(groups.c.id.in_(list(filter(is_id, group_ids))))
    roots = {group_id: root_id for group_id, root_id, owner in connection.execute(asked) if owner == project_id}
    for group_id in group_ids:
        if group_id not in roots:
            raise NotFound(f"Project {project_id} has no group {group_id}. It may have been deleted.")
    return sorted(set(roots.values()))


def check_unmerged(connection: Connection, project_id: int, group_ids: Collection[int]) -> None:
    """Refuse a group that has been merged away, where acting on the one that holds it would be a surprise."""
    for group_id in sorted(set(group_ids).difference(roots_of(connection, project_id, group_ids))):
        [root_id] = roots_of(connection, project_id, [group_id])
        raise Outdated(
            f"Group {group_id} has been merged into group {root_id}, so nothing was changed. Act on that one."
        )


def with_merged(connection: Connection, root_ids: Collection[int]) -> list[int]:
    """These groups and all that are merged into them."""
    family = or_(groups.c.id.in_(root_ids), groups.c.root_id.in_(root_ids))
    return list(connection.scalars(select(groups.c.id).where(family)))


def _change(
    connection: Connection, project_id: int, group_ids: Collection[int], wanted: dict[str, Any], **also: Any
) -> list[int]:
    """Update the groups that differ from `wanted`, and return their ids."""
    chosen = groups.c.id.in_(lock_roots(connection, project_id, group_ids))
    differs = or_(*(groups.c[name].is_distinct_from(value) for name, value in wanted.items()))
    return list(connection.scalars(update(groups).where(chosen, differs).values(wanted | also).returning(groups.c.id)))


def _record_each(
    connection: Connection, group_ids: list[int], actor: str, action: Action, detail: str | None = None
) -> None:
    for group_id in group_ids:
        record(connection, group_id, actor, action, detail)


def _checked_release(text: str) -> str:
    release = normalize("release", checked_text(text, "A release", MAX_NAME))
    if release is None:
        raise Invalid(f"{text!r} names no release. Give one such as 1.4.0, or leave it empty.")
    return release
