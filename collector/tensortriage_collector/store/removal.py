"""Removes rows together with whatever only they used. Call `revise` first, for the project's lock."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from sqlalchemy import Connection, delete, exists, func, select, update

from tensortriage_collector.store.schema import bodies, facet_sets, facet_values, facts, groups, parts, projects, usage
from tensortriage_collector.store.writing.appending import unpack_members

STEP = 1000  # rows that one statement names


def remove_groups(connection: Connection, project_id: int, group_ids: Iterable[int]) -> None:
    for chunk in chunks(group_ids):
        numbers = connection.scalars(select(facts.c.number).where(facts.c.group_id.in_(chunk))).all()
        remove_bodies(connection, project_id, numbers)
        connection.execute(delete(groups).where(groups.c.id.in_(chunk)))


def remove_bodies(connection: Connection, project_id: int, numbers: Iterable[int]) -> None:
    ours, freed, released = bodies.c.project_id == project_id, 0, set()
    for chunk in chunks(numbers):
        removal = delete(bodies).where(ours, bodies.c.number.in_(chunk))
        for size, *used in connection.execute(
            removal.returning(func.length(bodies.c.data), *bodies.c["stack", "packages"])
        ):
            freed += size
            released.update(used)
    unused = [~exists().where(ours, part == parts.c.number) for part in bodies.c["stack", "packages"]]
    for chunk in chunks(released):
        removal = delete(parts).where(parts.c.project_id == project_id, parts.c.number.in_(chunk), *unused)
        freed += sum(connection.scalars(removal.returning(func.length(parts.c.data))))
    smaller = {"stored_bytes": projects.c.stored_bytes - freed}
    connection.execute(update(projects).where(projects.c.id == project_id).values(smaller))


def remove_unused_facets(connection: Connection, project_id: int) -> None:
    """Free room under the limit on each facet's values. This visits all of the project's facts."""
    ours = facet_sets.c.project_id == project_id
    used = (select(table.c.facet_set).where(table.c.project_id == project_id) for table in (facts, usage))
    unused = select(facet_sets.c.number).where(ours).except_(*used)
    values: set[int] = set()
    for chunk in chunks(connection.scalars(unused).all()):
        removal = delete(facet_sets).where(ours, facet_sets.c.number.in_(chunk))
        for members in connection.scalars(removal.returning(facet_sets.c.members)):
            values.update(unpack_members(members))
    with connection.execute(select(facet_sets.c.members).where(ours).execution_options(yield_per=STEP)) as remaining:
        for members in remaining.scalars():
            values.difference_update(unpack_members(members))
            if not values:
                break
    for chunk in chunks(values):
        connection.execute(
            delete(facet_values).where(facet_values.c.project_id == project_id, facet_values.c.number.in_(chunk))
        )


def read_facet_sets(
    connection: Connection, project_id: int, numbers: Iterable[int], names: Collection[str]
) -> dict[int, dict[str, str]]:
    """What these facet sets say of the named facets."""
    query = select(facet_values).where(facet_values.c.project_id == project_id, facet_values.c.name.in_(names))
    values = {row.number: (row.name, row.value) for row in connection.execute(query)}
    found = {}
    sets = select(facet_sets.c.number, facet_sets.c.members).where(facet_sets.c.project_id == project_id)
    for chunk in chunks(numbers):
        for number, members in connection.execute(sets.where(facet_sets.c.number.in_(chunk))):
            found[number] = dict(values[member] for member in unpack_members(members) if member in values)
    return found


def chunks(numbers: Iterable[int]) -> Iterator[list[int]]:
    rest = iter(numbers)
    return iter(lambda: list(islice(rest, STEP)), [])
