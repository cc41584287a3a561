"""Keeps a group's status true to its events when a merge adds some or takes some away."""

from typing import Any

from sqlalchemy import Connection, Row, select, update

from tensortriage_collector.store.releases import holds_fix
from tensortriage_collector.store.removal import read_facet_sets
from tensortriage_collector.store.schema import facet_values, facts, groups, history, utc_now
from tensortriage_collector.store.triage import record, with_merged


def inherit(connection: Connection, survivor: int, absorbed: list[int]) -> None:
    """A regression that is merged into a group is that group's too, unless it is ignored."""
    regressed = select(groups.c.id).where(groups.c.id.in_(absorbed), groups.c.regressed_at.is_not(None))
    taking = update(groups).where(
        groups.c.id == survivor, groups.c.status != "ignored", groups.c.regressed_at.is_(None)
    )
    for group_id in connection.scalars(regressed).all():
        if connection.execute(taking.values(_regressed())).rowcount:
            record(connection, survivor, None, "inherited", str(group_id))


def settle(connection: Connection, project_id: int, root_id: int) -> None:
    """Regress a resolved group whose events say that it is back, and take back a regression that has left it."""
    group = connection.execute(select(groups).where(groups.c.id == root_id)).one()
    if group.status != "resolved" and group.regressed_at is None:
        return
    decisions = history.c.group_id == root_id, history.c.action.in_(("resolved", "ignored", "reopened"))
    last = connection.execute(select(history).where(*decisions).order_by(history.c.id.desc()).limit(1)).first()
    resolution = last if last and last.action == "resolved" else None
    family = with_merged(connection, [root_id])
    is_back = _has_regression(connection, root_id, family, last.id if last else 0) or bool(
        resolution and _has_later_event(connection, project_id, family, resolution)
    )
    change = update(groups).where(groups.c.id == root_id)
    if is_back and group.regressed_at is None:
        connection.execute(change.values(_regressed()))
        record(connection, root_id, None, "inherited")
    elif not is_back and group.regressed_at is not None:
        connection.execute(change.values(regressed_at=None))
        if resolution:
            connection.execute(
                change.values(status="resolved", resolved_at=resolution.time, resolved_in=resolution.detail)
            )
            record(connection, root_id, None, "restored", resolution.detail)


def _regressed() -> dict[str, Any]:
    return {"status": "open", "regressed_at": utc_now(), "resolved_at": None, "resolved_in": None}


def _has_regression(connection: Connection, root_id: int, family: list[int], after: int) -> bool:
    """Whether, since that line of history, one of these groups regressed or brought its regression along."""
    since = select(history.c.id).where(history.c.id > after).limit(1)
    own = since.where(history.c.group_id.in_(family), history.c.action == "regressed")
    brought = since.where(
        history.c.group_id == root_id, history.c.action == "inherited", history.c.detail.in_(list(map(str, family)))
    )
    return any(connection.scalar(query) for query in (own, brought))


def _has_later_event(connection: Connection, project_id: int, family: list[int], resolution: Row[Any]) -> bool:
    later = facts.c.group_id.in_(family), facts.c.time_s > int(resolution.time.timestamp())
    sets = connection.scalars(select(facts.c.facet_set).where(*later).distinct()).all()
    if not sets or resolution.detail is None:
        return bool(sets)
    known = select(facet_values).where(facet_values.c.project_id == project_id, facet_values.c.name == "release")
    first_seen = {row.value: row.created_at for row in connection.execute(known)}
    sent = read_facet_sets(connection, project_id, sets, ["release"]).values()
    return any(holds_fix(it["release"], resolution.detail, resolution.time, first_seen) for it in sent if it)
