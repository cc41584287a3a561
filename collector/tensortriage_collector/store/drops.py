"""What each project's limits have dropped, by day."""

import time
from collections.abc import Mapping
from typing import Literal

from sqlalchemy import Connection, delete, func, insert, select, update

from tensortriage_collector.store.schema import drops

DAYS = 7

Reason = Literal["rate", "new_groups", "facet_values", "bodies", "facts", "usage", "groups"]


def record_drops(connection: Connection, project_id: int, counts: Mapping[Reason, int]) -> None:
    """The caller holds the project's lock."""
    ours, day = drops.c.project_id == project_id, _today()
    for reason, count in counts.items():
        more = update(drops).where(ours, drops.c.day == day, drops.c.reason == reason)
        if count and not connection.execute(more.values(dropped=drops.c.dropped + count)).rowcount:
            connection.execute(delete(drops).where(ours, drops.c.day <= day - DAYS))
            connection.execute(insert(drops).values(project_id=project_id, day=day, reason=reason, dropped=count))


def recent_drops(connection: Connection, project_id: int) -> dict[Reason, int]:
    recent = drops.c.project_id == project_id, drops.c.day > _today() - DAYS
    query = select(drops.c.reason, func.sum(drops.c.dropped)).where(*recent).group_by(drops.c.reason)
    return {reason: int(count) for reason, count in connection.execute(query)}


def _today() -> int:
    return int(time.time()) // 86_400
