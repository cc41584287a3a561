"""What the groups' own rows can answer."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timezone
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, or_, select

from tensortriage_collector.store.projects import get_project
from tensortriage_collector.store.results import Group, Stats
from tensortriage_collector.store.schema import groups
from tensortriage_collector.store.store import Store
from tensortriage_collector.store.triage import ROOT_ID, roots_of

_IDS: Any = bindparam("ids", expanding=True)
_FAMILIES = select(groups).where(or_(groups.c.id.in_(_IDS), groups.c.root_id.in_(_IDS)))


def get_group(store: Store, project_id: int, group_id: int) -> Group:
    """The group, or the one that it was merged into."""
    with store.reading() as connection:
        [root_id] = roots_of(connection, project_id, [group_id])
        return read_groups(connection, [root_id])[root_id]


def stats(store: Store, project_id: int) -> Stats:
    totals = select(func.sum(groups.c.events), func.count(ROOT_ID.distinct()))
    with store.reading() as connection:
        get_project(connection, project_id)
        events, count = connection.execute(totals.where(groups.c.project_id == project_id, groups.c.events > 0)).one()
    return Stats(events=int(events or 0), groups=count)


def read_groups(connection: Connection, root_ids: Collection[int]) -> dict[int, Group]:
    families = defaultdict(list)
    for row in connection.execute(_FAMILIES, {"ids": list(root_ids)}):
        families[row.root_id or row.id].append(row)
    return {root_id: _group(root_id, family) for root_id, family in families.items()}


def utc_time(time_s: int) -> datetime:
    return datetime.fromtimestamp(time_s, timezone.utc)


def _group(root_id: int, family: Sequence[Row[Any]]) -> Group:
    root = next(row for row in family if row.id == root_id)
    seen = [row for row in family if row.events]  # erasing an install can empty a merged group
    return Group(
        id=root.id,
        title=root.title,
        package=root.package,
        status=root.status,
        regressed=root.regressed_at is not None,
        resolved_in=root.resolved_in,
        assignee=root.assignee,
        first_seen=min((utc_time(row.first_seen_s) for row in seen), default=root.created_at),
        last_seen=max((utc_time(row.last_seen_s) for row in seen), default=root.created_at),
        events=sum(row.events for row in seen),
    )
