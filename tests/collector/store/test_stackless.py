"""The store joins pastes with no stack as `tensortriage diagnose` does."""

from dataclasses import replace
from uuid import uuid4

from tensortriage_collector.store.merging import merge
from tensortriage_collector.store.projects import create_project
from tensortriage_core.signature.stackless import own_keys
from tests.support.stackless import CACHE, CASES, CHAT, NAMED, events_of, pasted


def groups_of(store, project, events):
    return [stored.group_id for stored in store.add_events(project, [replace(it, id=uuid4().hex) for it in events])]


def test_a_paste_finds_its_group(store):
    for case, (_, expected) in CASES.items():
        with store.writing() as connection:
            project = create_project(connection, case).id
        groups = groups_of(store, project, events_of(case))
        assert [groups.index(group) for group in groups] == expected, case


def test_two_groups_that_were_merged_are_one(store, project):
    first, second = groups_of(store, project, [pasted(NAMED, CACHE), pasted(NAMED, CHAT)])
    with store.writing() as connection:
        merge(connection, project, [first, second], "ann", into=first)
    assert groups_of(store, project, [pasted(NAMED)]) == [first]


def test_a_released_group_keeps_its_events_and_learns_its_message_from_the_next(store, project):
    event = pasted(NAMED, CACHE)
    released = replace(event.signature, version=1, keys=tuple(own_keys(event.signature)), message_keys=())
    assert len(set(groups_of(store, project, [replace(event, signature=released), event, pasted(NAMED)]))) == 1
