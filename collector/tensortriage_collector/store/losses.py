"""What a deletion or an erasure would destroy, so that a page can say so first."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from tensortriage_collector.store.codec import digest
from tensortriage_collector.store.entries import install_key
from tensortriage_collector.store.schema import facts, groups, history, maintainer_fixes, trails, usage
from tensortriage_collector.store.triage import ROOT_ID, with_merged


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupLosses:
    """What goes with some groups besides their events."""

    merged: tuple[int, ...]
    fixes: tuple[str, ...]
    notes: int

    @property
    def version(self) -> str:
        """It changes when any of this does. More events do not change it, or a busy group could never be deleted."""
        return digest(repr(self).encode(errors="replace")).hex()


@dataclass(frozen=True, slots=True, kw_only=True)
class InstallLosses:
    events: dict[int, int]  # by the group that shows them
    usage_lines: int
    recoveries: int
    emptied: frozenset[int]  # those of the groups that have no other event
    with_fix: frozenset[int]  # the groups that stay even then
    of_deleted: GroupLosses  # what goes with the rest of them


def group_losses(connection: Connection, root_ids: Collection[int]) -> GroupLosses:
    family = with_merged(connection, root_ids)
    fixes = select(maintainer_fixes.c.text).where(maintainer_fixes.c.group_id.in_(family))
    notes = select(func.count()).where(history.c.group_id.in_(family), history.c.action == "noted")
    return GroupLosses(
        merged=tuple(sorted(set(family).difference(root_ids))),
        fixes=tuple(connection.scalars(fixes.order_by(maintainer_fixes.c.id))),
        notes=connection.execute(notes).scalar_one(),
    )


def install_losses(connection: Connection, project_id: int, install: str) -> InstallLosses:
    key = install_key(install)
    events = select(ROOT_ID, func.sum(facts.c["count"])).join_from(facts, groups).group_by(ROOT_ID)
    rows = connection.execute(events.where(facts.c.project_id == project_id, facts.c.install_key == key))
    lines = select(func.count()).where(usage.c.project_id == project_id, usage.c.install_key == key)
    own = {root_id: int(count) for root_id, count in rows}
    totals = select(ROOT_ID, func.sum(groups.c.events)).where(groups.c.project_id == project_id).group_by(ROOT_ID)
    emptied = frozenset(root_id for root_id, total in connection.execute(totals) if own.get(root_id) == total)
    with_fix = roots_with_fix(connection, project_id)
    tries = select(trails.c.tries).where(trails.c.project_id == project_id, trails.c.install_key == key)
    return InstallLosses(
        events=own,
        usage_lines=connection.execute(lines).scalar_one(),
        recoveries=sum(len(it or ()) for it in connection.scalars(tries)),
        emptied=emptied,
        with_fix=with_fix,
        of_deleted=group_losses(connection, emptied - with_fix),
    )


def roots_with_fix(connection: Connection, project_id: int) -> frozenset[int]:
    query = select(ROOT_ID).join_from(maintainer_fixes, groups).where(maintainer_fixes.c.project_id == project_id)
    return frozenset(connection.scalars(query))
