"""Events whose bodies are still stored."""

from collections.abc import Iterator

from sqlalchemy import Connection, select

from tensortriage_collector.counting.cache import reading
from tensortriage_collector.counting.filters import EVERYTHING, Filter
from tensortriage_collector.counting.selection import Selection
from tensortriage_collector.errors import NotFound
from tensortriage_collector.protocols.event_ids import canonical_id
from tensortriage_collector.queries.groups import read_groups
from tensortriage_collector.queries.paging import checked_limit, cursor_at, ranked
from tensortriage_collector.store.codec import read_events
from tensortriage_collector.store.projects import get_project
from tensortriage_collector.store.results import EventPage, Group, Neighbours, StoredEvent
from tensortriage_collector.store.schema import bodies, facts, groups
from tensortriage_collector.store.store import Store
from tensortriage_collector.store.triage import ROOT_ID, roots_of
from tensortriage_core.event import Event
from tensortriage_core.records import clip_text

_MAX_ASKED = 10_000
_SAMPLES_AT_ONCE = 100
_ORDER = ("time_s", "number")


def get_event(store: Store, project_id: int, event_id: str) -> StoredEvent:
    with store.reading() as connection:
        number, root_id = _locate(connection, project_id, event_id)
        event = read_events(connection, project_id, [number]).get(number)
    if event is None:
        raise NotFound(f"Event {canonical_id(event_id)} has expired. It still counts in group {root_id}.")
    return StoredEvent(event=event, group_id=root_id)


def list_events(
    store: Store,
    project_id: int,
    group_id: int,
    where: Filter = EVERYTHING,
    *,
    limit: int = 25,
    cursor: str | None = None,
) -> EventPage:
    """A group's events that pass the filter's facets and times."""
    checked_limit(limit)
    narrowed = Filter(facets=where.facets, since=where.since, until=where.until)
    with reading(store, project_id, narrowed) as (connection, selection):
        family = selection.of_roots(roots_of(connection, project_id, [group_id]), "")
        found = _first_stored(connection, family, cursor, limit + 1)
        numbers = [number for _, number in found[:limit]]
        events = read_events(connection, project_id, numbers)
    return EventPage(
        events=tuple(events[number] for number in numbers),
        next=cursor_at(found[limit - 1]) if len(found) > limit else None,
    )


def neighbours(store: Store, project_id: int, event_id: str) -> Neighbours:
    with reading(store, project_id) as (connection, everything):
        number, root_id = _locate(connection, project_id, event_id)
        ours = facts.c.project_id == project_id
        time_s = connection.execute(select(facts.c.time_s).where(ours, facts.c.number == number)).scalar_one()
        family, here = everything.of_roots([root_id], ""), cursor_at([time_s, number])
        newer, older = (
            connection.scalar(select(facts.c.event_id).where(ours, facts.c.number == found[0][1])) if found else None
            for found in (_first_stored(connection, family, here, 1, rising=rising) for rising in (True, False))
        )
    return Neighbours(newer=newer, older=older)


def group_samples(store: Store, project_id: int, limit: int = 2000) -> Iterator[tuple[Group, Event]]:
    """The latest event of each group, starting with the group that was seen last."""
    latest = select(ROOT_ID, groups.c.last_number).where(groups.c.project_id == project_id, groups.c.events > 0)
    with store.reading() as connection:
        get_project(connection, project_id)
        numbers: dict[int, int] = {}
        for root_id, number in connection.execute(latest.order_by(groups.c.last_seen_s.desc(), groups.c.id.desc())):
            numbers.setdefault(root_id, number)
    roots = list(numbers)[:limit]
    for start in range(0, len(roots), _SAMPLES_AT_ONCE):
        chunk = roots[start : start + _SAMPLES_AT_ONCE]
        with store.reading() as connection:  # no transaction stays open while the caller works
            found = read_groups(connection, chunk)
            events = read_events(connection, project_id, [numbers[root_id] for root_id in chunk])
        yield from ((found[root], events[numbers[root]]) for root in chunk if root in found and numbers[root] in events)


def _locate(connection: Connection, project_id: int, event_id: str) -> tuple[int, int]:
    get_project(connection, project_id)
    query = select(facts.c.number, ROOT_ID).join_from(facts, groups)
    row = connection.execute(
        query.where(facts.c.project_id == project_id, facts.c.event_id == canonical_id(event_id))
    ).first()
    if row is None:
        raise NotFound(
            f"Project {project_id} has no event {clip_text(event_id, 64)}. It may have expired or been deleted."
        )
    return row[0], row[1]


def _first_stored(
    connection: Connection, family: Selection, cursor: str | None, wanted: int, *, rising: bool = False
) -> list[tuple[int, ...]]:
    """The times and numbers of the first events that still have a body. Most do, so it asks about few at first."""
    found: list[tuple[int, ...]] = []
    size = 4 * wanted
    while True:
        asked = family.rows(f"SELECT time_s, number FROM hits {ranked(_ORDER, cursor, size, rising=rising)}")
        among = bodies.c.project_id == family.copy.project_id, bodies.c.number.in_([number for _, number in asked])
        stored = set(connection.scalars(select(bodies.c.number).where(*among)))
        found += [row for row in asked if row[1] in stored]
        if len(found) >= wanted or len(asked) < size:
            return found[:wanted]
        cursor, size = cursor_at(asked[-1]), min(size * 16, _MAX_ASKED)
