"""The store matches events that hide words as `tensortriage diagnose` does, in new groups and in released ones."""

from dataclasses import replace
from importlib import import_module
from itertools import permutations

from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import func, select

from tensortriage_collector.store.erasure import delete_groups
from tensortriage_collector.store.projects import create_project
from tensortriage_collector.store.schema import metadata, wordings
from tensortriage_collector.store.writing import grouping
from tensortriage_core.signature.groups import group_numbers
from tests.support.wordings import ONE_BUG, TWO_BUGS, filled, raised


def groups_of(store, project, events):
    return [stored.group_id for stored in store.add_events(project, events)]


def as_released(event):
    """With the signature that release 0.1 gave it."""
    signature = event.signature
    return replace(event, signature=replace(signature, keys=signature.former_keys or signature.keys, former_keys=()))


def test_the_store_groups_as_diagnose_does(store):
    orders = [order for events in ONE_BUG.values() for order in (events, events[::-1])]
    orders += [order for events in TWO_BUGS.values() for order in permutations(events)]
    for number, events in enumerate(orders):
        with store.writing() as connection:
            project = create_project(connection, f"case {number}").id
        groups = groups_of(store, project, events)
        assert [groups.index(group) for group in groups] == group_numbers(events)


def test_released_groups_receive_events_that_now_hide_their_words(store, project, open_store):
    messages = [
        ("ValueError: Unknown voice '{}' in this pack", "anna", 99),
        ("ValueError: Cannot say <text> in {}", "time", 99),
        ("KeyError: '{}'", "pitch", 10),
        ("Fault: {}", "", 10),
    ]
    released = groups_of(store, project, [as_released(raised(said.format(word))) for said, word, _ in messages])
    with store.writing() as connection:
        wordings.drop(connection)
        with Operations.context(MigrationContext.configure(connection, opts={"target_metadata": metadata})):
            import_module("tensortriage_migrations.versions.0002_wordings").upgrade()
    live = [raised(said.format("<text>"), line) for said, _, line in messages]
    assert groups_of(open_store(), project, live) == released


def test_wordings_are_limited_with_keys_and_go_with_their_group(store, project, monkeypatch):
    monkeypatch.setattr(grouping, "MAX_KEYS", 3)
    [group] = set(groups_of(store, project, filled("ValueError: Cannot encode {}", "<text>", *"abcdefg")))
    with store.writing() as connection:
        assert connection.scalar(select(func.count()).select_from(wordings)) == 3
        delete_groups(connection, project, [group])
        assert connection.scalar(select(func.count()).select_from(wordings)) == 0
