"""Events whose bodies are still stored."""

from collections.abc import Iterator

import numpy as np
from sqlalchemy import Connection, select

from tensortriage_collector.counting.arrays import Ints
from tensortriage_collector.counting.filters import EVERYTHING, Filter
from tensortriage_collector.counting.selection import family_of, select_facts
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
    with store.indexes.reading(project_id) as (connection, snapshot):
        [root_id] = roots_of(connection, project_id, [group_id])
        selection = select_facts(snapshot, where).of_groups(family_of(snapshot, root_id))
        keys = [selection.time_s, selection.number]
        order = ranked(keys, cursor)
        numbers = _first_stored(connection, project_id, selection.number.take(order), limit + 1)
        events = read_events(connection, project_id, numbers[:limit])
    more = len(numbers) > limit
    return EventPage(
        events=tuple(events[number] for number in numbers[:limit]),
        next=cursor_at(keys, int(np.searchsorted(selection.number, numbers[limit - 1]))) if more else None,
    )


def neighbours(store: Store, project_id: int, event_id: str) -> Neighbours:
    with store.indexes.reading(project_id) as (connection, snapshot):
        number, root_id = _locate(connection, project_id, event_id)
        selection = select_facts(snapshot, EVERYTHING).of_groups(family_of(snapshot, root_id))
        numbers = selection.number.take(ranked([selection.time_s, selection.number], None))
        place = int(np.argmax(numbers == number))
        newer, older = (
            _first_id(connection, project_id, side) for side in (numbers[:place][::-1], numbers[place + 1 :])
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


def _first_stored(connection: Connection, project_id: int, candidates: Ints, wanted: int) -> list[int]:
    """The first candidates that still have a body. Most do, so it asks about few at first."""
    found: list[int] = []
    start, size = 0, wanted
    while start < len(candidates) and len(found) < wanted:
        asked = candidates[start : start + size].tolist()
        query = select(bodies.c.number).where(bodies.c.project_id == project_id, bodies.c.number.in_(asked))
        stored = set(connection.scalars(query))
        found += [number for number in asked if number in stored]
        start, size = start + size, min(size * 8, _MAX_ASKED)
    return found[:wanted]


def _first_id(connection: Connection, project_id: int, candidates: Ints) -> str | None:
    numbers = _first_stored(connection, project_id, candidates, 1)
    query = select(facts.c.event_id).where(facts.c.project_id == project_id, facts.c.number.in_(numbers))
    return str(connection.scalar(query)) if numbers else None
