"""Merges groups and takes them apart again. Only pointers change, so both are quick and every count stays exact."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, select, update

from tensortriage_collector.errors import Invalid
from tensortriage_collector.store import regressions
from tensortriage_collector.store.schema import groups
from tensortriage_collector.store.triage import MAX_BULK, lock_roots, record, roots_of, with_merged


def merge(
    connection: Connection, project_id: int, group_ids: Collection[int], actor: str, into: int | None = None
) -> int:
    """Return the surviving group: `into`, or else the one with most events. Its title stands for all."""
    roots = lock_roots(connection, project_id, {*group_ids} if into is None else {*group_ids, into})
    if len(roots) < 2:
        raise Invalid("Choose at least two different groups to merge.")
    family = with_merged(connection, roots)
    if len(family) > MAX_BULK:
        raise Invalid(f"One group can hold {MAX_BULK:,} merged groups, and this one would hold {len(family):,}.")
    [survivor] = [_largest(connection, family)] if into is None else roots_of(connection, project_id, [into])
    absorbed = [root for root in roots if root != survivor]
    connection.execute(update(groups).where(groups.c.id.in_(absorbed)).values(merged_into=survivor))
    connection.execute(update(groups).where(groups.c.id.in_(family), groups.c.id != survivor).values(root_id=survivor))
    for group_id in absorbed:
        record(connection, survivor, actor, "merged", str(group_id))
    regressions.inherit(connection, survivor, absorbed)
    regressions.settle(connection, project_id, survivor)
    return survivor


def unmerge(connection: Connection, project_id: int, group_id: int, actor: str) -> None:
    """Bring a group back with its own status, every event that its keys drew, and what had been merged into it."""
    [root_id] = lock_roots(connection, project_id, [group_id])
    if root_id == group_id:
        raise Invalid(f"Group {group_id} is not merged into another.")
    family = connection.execute(select(groups.c.id, groups.c.merged_into).where(groups.c.root_id == root_id))
    leaving = merged_under(group_id, {row.id: row.merged_into for row in family})
    connection.execute(update(groups).where(groups.c.id.in_(leaving)).values(root_id=group_id))
    connection.execute(update(groups).where(groups.c.id == group_id).values(merged_into=None, root_id=None))
    record(connection, root_id, actor, "unmerged", str(group_id))
    for parted in root_id, group_id:
        regressions.settle(connection, project_id, parted)


def merged_under(group_id: int, merged_into: Mapping[int, int]) -> list[int]:
    """A group and those that were merged into it, directly or not."""
    found = [group_id]
    for parent in found:
        found += [child for child, target in merged_into.items() if target == parent]
    return found


def _largest(connection: Connection, family: list[int]) -> int:
    totals: dict[int, int] = {}
    for row in connection.execute(
        select(groups.c.id, groups.c.root_id, groups.c.events).where(groups.c.id.in_(family))
    ):
        totals[row.root_id or row.id] = totals.get(row.root_id or row.id, 0) + row.events
    return max(sorted(totals), key=totals.__getitem__)
