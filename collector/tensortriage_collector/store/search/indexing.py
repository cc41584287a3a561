"""Adds to a group the words that it lacks. Most events bring none, and cost a few look-ups in memory."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from tensortriage_collector.senders import address_room
from tensortriage_collector.store.codec import read_outlines
from tensortriage_collector.store.prepared import Prepared
from tensortriage_collector.store.schema import facts, group_words, groups, history
from tensortriage_collector.store.search.words import indexed_words, messages_of, places_of, setup_of
from tensortriage_core.event import Event

MAX_GROUP_WORDS = 10_000
MAX_INSTALL_WORDS = 2500  # in one group

_MAX_SEEN = 100_000
_NUMBER = re.compile(r"\b(?:0x)?[\da-f]+\b")
_HELD = Prepared(select(*group_words.c["install_key", "words"]).where(group_words.c.group_id == bindparam("group")))
_ADD = Prepared(
    insert(group_words).inline().values({name: bindparam(name) for name in ("group_id", "install_key", "words")})
)


class Indexer:
    """It remembers the texts that each group has had, so it must be dropped when any words are deleted."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._addresses: dict[tuple[int, int], int | None] = {}  # by group and install

    def add_event(
        self, connection: Connection, group_id: int, event: Event, install_key: int, stack: int, address_key: int | None
    ) -> None:
        """`stack` is the number of the event's part. A message that differs only in its numbers is not read again."""
        if len(self._seen) > _MAX_SEEN:
            self._seen.clear()
            self._addresses.clear()
        texts = [text for text in setup_of(event) if self._is_new(group_id, text)]
        texts += [text for text in messages_of(event) if self._is_new(group_id, _NUMBER.sub("", text))]
        if self._is_new(group_id, stack):
            texts += places_of(event)
        if texts:
            if address_key is not None:
                self._addresses[group_id, install_key] = address_key
            self._add_new_words(connection, group_id, install_key, texts)

    def _add_new_words(self, connection: Connection, group_id: int, install_key: int, texts: Iterable[str]) -> None:
        held, by_install = set[str](), Counter({install_key: 0})
        for owner, text in _HELD.all(connection, {"group": group_id}):
            held.update(words := text.split(" "))
            if owner is not None:
                by_install[owner] += len(words)
        free = MAX_GROUP_WORDS - len(held)
        room = min(free, MAX_INSTALL_WORDS - by_install[install_key])
        if room > 0 and len(held) > MAX_INSTALL_WORDS:  # With fewer, no address can pass its share.
            room = min(room, self._room_at_address(connection, group_id, install_key, by_install, free))
        if room > 0:
            _add(connection, group_id, install_key, [word for word in indexed_words(texts) if word not in held][:room])

    def _room_at_address(
        self, connection: Connection, group_id: int, install_key: int, by_install: Mapping[int, int], free: int
    ) -> int:
        if unknown := [owner for owner in by_install if (group_id, owner) not in self._addresses]:
            query = select(facts.c.install_key, func.max(facts.c.address_key)).group_by(facts.c.install_key)
            rows = connection.execute(query.where(facts.c.group_id == group_id, facts.c.install_key.in_(unknown)))
            stored = {row[0]: row[1] for row in rows}
            self._addresses |= {(group_id, owner): stored.get(owner) for owner in unknown}
        if (address := self._addresses[group_id, install_key]) is None:
            return free
        return address_room(free, sum(n for it, n in by_install.items() if self._addresses[group_id, it] == address))

    def _is_new(self, group_id: int, text: str | int) -> bool:
        size = len(self._seen)
        self._seen.add(hash((group_id, text)))
        return len(self._seen) > size


def add_note(connection: Connection, group_id: int, text: str) -> None:
    """A maintainer's words belong to no install, and are under no limit."""
    _add(connection, group_id, None, indexed_words([text]))


def add_stored_events(connection: Connection, project_id: int, group_id: int, latest: int | None = None) -> None:
    indexer = Indexer()
    for outline in read_outlines(connection, project_id, group_id, latest):
        indexer.add_event(connection, group_id, outline.event, outline.install_key, outline.stack, None)


def index_everything(connection: Connection) -> None:
    """For a database from before there was an index."""
    for project_id, group_id in connection.execute(select(groups.c.project_id, groups.c.id)).all():
        add_stored_events(connection, project_id, group_id)
    notes = select(history.c.group_id, history.c.detail).where(history.c.action == "noted")
    for group_id, text in connection.execute(notes).all():
        add_note(connection, group_id, text)


def remove_install(connection: Connection, project_id: int, install_key: int) -> set[int]:
    """Delete the words that an install brought, and return the groups that had them."""
    ours = group_words.c.group_id.in_(select(groups.c.id).where(groups.c.project_id == project_id))
    removal = delete(group_words).where(ours, group_words.c.install_key == install_key)
    return set(connection.scalars(removal.returning(group_words.c.group_id)))


def purge(connection: Connection) -> None:
    """FTS5 only marks a deleted row's words, and keeps them until the index is rewritten."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("INSERT INTO word_index(word_index) VALUES ('optimize')")


def _add(connection: Connection, group_id: int, install_key: int | None, words: list[str]) -> None:
    if words:
        _ADD.run(connection, [{"group_id": group_id, "install_key": install_key, "words": " ".join(words)}])
