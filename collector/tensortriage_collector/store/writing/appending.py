"""Gives numbers to a project's new rows, and finds the numbers of the values, sets and parts it already holds."""

import struct
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, bindparam, insert, select, update

from tensortriage_collector.senders import UNNAMED, Sender, used_up
from tensortriage_collector.store.checks import is_id
from tensortriage_collector.store.codec import digest, pack
from tensortriage_collector.store.drops import Reason, record_drops
from tensortriage_collector.store.prepared import Prepared
from tensortriage_collector.store.projects import no_project
from tensortriage_collector.store.schema import (
    bodies,
    facet_sets,
    facet_values,
    facts,
    parts,
    projects,
    trails,
    usage,
    utc_now,
)
from tensortriage_collector.store.search.indexing import Indexer

OTHER = "(other)"
MAX_REMEMBERED = 20_000

_THIS_PROJECT = projects.c.id == bindparam("project")
_LOCK = Prepared(select(*projects.c["last_number", "revision"]).where(_THIS_PROJECT).with_for_update(key_share=True))
_ADVANCE = Prepared(
    update(projects)
    .where(_THIS_PROJECT)
    .values(last_number=bindparam("number"), stored_bytes=projects.c.stored_bytes + bindparam("added_bytes"))
)
_NEW_VALUES = select(facet_values).where(
    facet_values.c.project_id == bindparam("project"), facet_values.c.number > bindparam("after")
)
_BY_DIGEST = {
    table: Prepared(
        select(table.c.number).where(table.c.project_id == bindparam("project"), table.c.digest == bindparam("digest"))
    )
    for table in (facet_sets, parts)
}
_INSERTS = {table: Prepared(insert(table)) for table in (facet_sets, parts, facts, bodies, trails, usage)}


@dataclass(frozen=True, slots=True)
class Standing:
    """The group that shows a group's events, and whether that one is resolved."""

    root_id: int
    resolved_at: datetime | None = None
    resolved_in: str | None = None
    is_blank: bool = False  # an erasure has left the group without a title


@dataclass(slots=True)
class Remembered:
    """What one process knows of a project. It holds until the project's revision changes, as appends leave it true."""

    revision: int = -1
    last_number: int = 0
    values: defaultdict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    values_up_to: int = 0
    brought: Counter[tuple[str, Sender | int]] = field(
        default_factory=Counter
    )  # values, by facet and sender or address
    releases: dict[str, datetime] = field(default_factory=dict)
    digests: dict[tuple[Table, bytes], int] = field(default_factory=dict)
    keys: dict[str, int] = field(default_factory=dict)
    standings: dict[int, Standing] = field(default_factory=dict)
    merits: dict[tuple[int, str], int] = field(default_factory=dict)
    trails: set[tuple[int, int]] = field(default_factory=set)  # by group and install
    install_counts: dict[int, tuple[int, float]] = field(default_factory=dict)  # by group, with when it was counted
    indexer: Indexer = field(default_factory=Indexer)

    def expire(self, last_number: int, revision: int) -> None:
        caches = self.digests, self.keys, self.standings, self.merits, self.trails, self.install_counts
        if revision != self.revision or last_number < self.last_number:  # a restored database goes back
            self.revision, self.values_up_to, self.indexer = revision, 0, Indexer()
            for known in self.values, self.brought, self.releases, *caches:
                known.clear()
        for known in caches:
            if len(known) > MAX_REMEMBERED:
                known.clear()


class Appender:
    """One transaction's additions to a project whose row it has locked."""

    def __init__(self, connection: Connection, project_id: int, known: Remembered, max_values: int | None) -> None:
        rows = _LOCK.all(connection, {"project": project_id}) if is_id(project_id) else []
        if not rows:
            raise no_project(project_id)
        [(last_number, revision)] = rows
        known.expire(last_number, revision)
        self.connection, self.project_id, self.known = connection, project_id, known
        self.now = utc_now()
        self.dropped: Counter[Reason] = Counter()
        self._max_values = max_values
        self._first = self._last = int(last_number)
        self._rows: defaultdict[Table, list[dict[str, Any]]] = defaultdict(list)

    def next_number(self) -> int:
        self._last += 1
        return self._last

    def add(self, table: Table, number: int, **values: Any) -> None:
        self._rows[table].append({"project_id": self.project_id, "number": number, **values})

    def part(self, data: bytes) -> int:
        key = digest(data)
        return self._find(parts, key) or self._create(parts, key, data=pack(data))

    def facet_set(self, facets: Mapping[str, str], sender: Sender | None) -> int:
        values = self.known.values
        numbers = [values[name].get(value) or self._value(name, value, sender) for name, value in facets.items()]
        members = pack_members(numbers)
        key = digest(members)
        return self._find(facet_sets, key) or self._create(facet_sets, key, members=members)

    def releases(self) -> Mapping[str, datetime]:
        """When each release first reported."""
        self._read_new_values()
        return self.known.releases

    def finish(self) -> None:
        for table, statement in _INSERTS.items():
            statement.run(self.connection, self._rows[table])
        if self._last > self._first:
            added = sum(len(row["data"]) for table in (parts, bodies) for row in self._rows[table])
            _ADVANCE.run(self.connection, [{"project": self.project_id, "number": self._last, "added_bytes": added}])
        if self.dropped:
            record_drops(self.connection, self.project_id, self.dropped)
        self.known.last_number = self._last
        if self.known.values_up_to == self._first:
            self.known.values_up_to = self._last

    def _find(self, table: Table, key: bytes) -> int | None:
        number = self.known.digests.get((table, key))
        if number is None:
            number = _BY_DIGEST[table].first(self.connection, {"project": self.project_id, "digest": key})
            if number is not None:
                self.known.digests[table, key] = number
        return number

    def _create(self, table: Table, key: bytes, **values: bytes) -> int:
        number = self.known.digests[table, key] = self.next_number()
        self.add(table, number, digest=key, **values)
        return number

    def _value(self, name: str, value: str, sender: Sender | None) -> int:
        self._read_new_values()
        values = self.known.values[name]
        if value not in values and not self._has_room(name, sender):
            self.dropped["facet_values"] += 1
            value, sender = OTHER, None
        if value not in values:
            row = {"number": self.next_number(), "name": name, "value": value, "created_at": self.now}
            row |= sender._asdict() if sender else {}
            self.connection.execute(insert(facet_values), {"project_id": self.project_id, **row})
            self._remember(row)
        return values[value]

    def _has_room(self, name: str, sender: Sender | None) -> bool:
        if self._max_values is None:
            return True
        free, brought = self._max_values - len(self.known.values[name]), self.known.brought
        if sender is None:
            return free > 0
        by_address = 0 if sender.address_key is None else brought[name, sender.address_key]
        named = sender.install_key != UNNAMED
        return not used_up(free, by_address=by_address, by_install=brought[name, sender], named=named)

    def _read_new_values(self) -> None:
        if self.known.values_up_to < self._first:
            after = {"project": self.project_id, "after": self.known.values_up_to}
            for row in self.connection.execute(_NEW_VALUES, after):
                self._remember(row._asdict())
            self.known.values_up_to = self._first

    def _remember(self, row: Mapping[str, Any]) -> None:
        name, value = row["name"], row["value"]
        self.known.values[name][value] = row["number"]
        if row.get("install_key") is not None:
            self.known.brought[name, Sender(row["address_key"], row["install_key"])] += 1
        if row.get("address_key") is not None:
            self.known.brought[name, row["address_key"]] += 1
        if name == "release":
            self.known.releases[value] = row["created_at"]


def pack_members(numbers: list[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *sorted(numbers))


def unpack_members(members: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(members) // 8}q", members)
