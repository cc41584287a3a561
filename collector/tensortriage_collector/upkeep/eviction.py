"""Chooses what goes when a project is over a limit: always the oldest of whoever holds the most."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, case, exists, func, literal, or_, select

from tensortriage_collector.store.removal import STEP
from tensortriage_collector.store.schema import bodies, facts, groups, history, parts, samples, setup_samples, usage

SHOWS_ITS_GROUP = or_(
    facts.c.number.in_([groups.c.first_number, groups.c.last_number]),
    exists().where(samples.c.group_id == facts.c.group_id, samples.c.number == facts.c.number),
    exists().where(setup_samples.c.group_id == facts.c.group_id, setup_samples.c.number == facts.c.number),
)


def to_evict(connection: Connection, holdings: Select[Any], excess: int) -> list[int]:
    """The rows that free `excess`: those of the address that holds most, and there of the install that holds most.

    Each row is ranked by how much its holder has that would outlast it.
    """
    if excess <= 0:
        return []
    rows = holdings.subquery()
    lasting_first = rows.c.spared.desc(), rows.c.recency.desc(), rows.c.number.desc()
    own = func.sum(rows.c.size).over(partition_by=rows.c["address", "install"], order_by=lasting_first) - rows.c.size
    rows = select(rows, own.label("own")).subquery()
    lasting_first = rows.c.spared.desc(), rows.c.recency.desc(), rows.c.number.desc()
    held = func.sum(rows.c.size).over(partition_by=rows.c.address, order_by=(rows.c.own, *lasting_first)) - rows.c.size
    ranked = select(rows.c.number, rows.c.size).order_by(held.desc(), *rows.c["spared", "recency", "number"])
    chosen = []
    with connection.execute(ranked.execution_options(yield_per=STEP)) as result:
        for number, size in result:
            if excess <= 0:
                break
            chosen.append(number)
            excess -= size
    return chosen


def held_facts(project_id: int) -> Select[Any]:
    return _events(literal(1)).join_from(facts, groups).where(facts.c.project_id == project_id)


def held_bodies(project_id: int) -> Select[Any]:
    """A body's size includes its share of the stack and the package list that it uses."""
    size: ColumnElement[Any] = func.length(bodies.c.data)
    source = bodies.join(facts).join(groups)
    for column in bodies.c["stack", "packages"]:
        users = select(column.label("number"), func.count().label("bodies")).where(bodies.c.project_id == project_id)
        used = users.group_by(column).subquery()
        shares = (
            select(used.c.number, (func.length(parts.c.data) // used.c.bodies).label("size"))
            .join_from(used, parts, (parts.c.project_id == project_id) & (parts.c.number == used.c.number))
            .subquery()
        )
        source, size = source.join(shares, shares.c.number == column), size + shares.c.size
    return _events(size).select_from(source).where(bodies.c.project_id == project_id)


def held_usage(project_id: int) -> Select[Any]:
    address = func.coalesce(usage.c.address_key, usage.c.install_key)
    return _holdings(usage.c.number, address, usage.c.install_key).where(usage.c.project_id == project_id)


def held_groups(project_id: int) -> Select[Any]:
    """A group is its first sender's until another address reports it. One that a maintainer touched is never chosen."""
    is_shared = exists().where(facts.c.group_id == groups.c.id, facts.c.address_key != groups.c.address_key)
    address = case((is_shared, groups.c.id), else_=func.coalesce(groups.c.address_key, groups.c.id))
    return _holdings(groups.c.id, address, groups.c.created_by, recency=groups.c.last_seen_s).where(
        groups.c.project_id == project_id,
        groups.c.root_id.is_(None),
        ~exists().where(history.c.group_id == groups.c.id),
    )


def _events(size: ColumnElement[Any]) -> Select[Any]:
    address = func.coalesce(facts.c.address_key, facts.c.install_key)
    return _holdings(
        facts.c.number, address, facts.c.install_key, size=size, spared=case((SHOWS_ITS_GROUP, 1), else_=0)
    )


def _holdings(
    number: ColumnElement[Any], address: ColumnElement[Any], install: ColumnElement[Any], **given: ColumnElement[Any]
) -> Select[Any]:
    """`given` may hold each row's `size`, its `recency`, and whether it is `spared` until its holder has no other."""
    columns = {"number": number, "address": address, "install": install}
    columns |= {"size": literal(1), "recency": number, "spared": literal(0)} | given
    return select(*(column.label(name) for name, column in columns.items()))
