"""Keeps the columns in step with the database, whichever process wrote to it."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Table, bindparam, case, func, select, text

from tensortriage_collector.counting.arrays import Codes, Column, Flags, Ints
from tensortriage_collector.counting.rollups import NO_ROLLUPS, rolled_up
from tensortriage_collector.counting.snapshot import (
    DELETED,
    IGNORED,
    OPEN,
    REGRESSED,
    RESOLVED,
    Facet,
    Facts,
    Groups,
    Members,
    Rollups,
    Snapshot,
    Usage,
)
from tensortriage_collector.errors import NotFound
from tensortriage_collector.store.checks import is_id
from tensortriage_collector.store.database import Database
from tensortriage_collector.store.prepared import Prepared
from tensortriage_collector.store.projects import list_projects, no_project
from tensortriage_collector.store.schema import facet_sets, facet_values, facts, groups, projects, usage
from tensortriage_core.facets import FACETS
from tensortriage_core.records import MAX_INTEGER

MAX_LOADED_FACTS = 4_000_000  # over all projects; past it, those read longest ago are dropped from memory

_CHUNK = 20_000


class _Counters(NamedTuple):
    last_number: int
    revision: int
    erasures: int
    expired_number: int


_PROJECT = select(*projects.c[_Counters._fields]).where(projects.c.id == bindparam("project"))
_STATE = case(
    (groups.c.status == "resolved", RESOLVED),
    (groups.c.status == "ignored", IGNORED),
    (groups.c.regressed_at.is_not(None), REGRESSED),
    else_=OPEN,
)


class Indexes:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._loaded: dict[int, _Index] = {}

    @contextmanager
    def reading(self, project_id: int) -> Iterator[tuple[Connection, Snapshot]]:
        """A read transaction, and the project's columns exactly as that transaction sees them."""
        with ExitStack() as stack:
            with self._lock:
                connection = stack.enter_context(self._database.reading())
                snapshot = self._refresh(connection, project_id)
            yield connection, snapshot

    def warm(self) -> None:
        """Load every project now, so that its first page need not."""
        with self._database.reading() as connection:
            found = list_projects(connection)
        for project in found:
            with suppress(NotFound), self.reading(project.id):
                pass

    def _refresh(self, connection: Connection, project_id: int) -> Snapshot:
        row = connection.execute(_PROJECT, {"project": project_id}).first() if is_id(project_id) else None
        index = self._loaded.pop(project_id, None)  # and not put back if reading fails half-way
        if row is None:
            raise no_project(project_id)
        project = _Counters(*row)
        if index is None or not index.can_follow(project):
            index = _Index(project_id)
        snapshot = index.follow(connection, project)
        while self._loaded and sum(map(len, self._loaded.values())) + len(index) > MAX_LOADED_FACTS:
            del self._loaded[next(iter(self._loaded))]
        self._loaded[project_id] = index
        return snapshot


class _Table:
    """The columns behind one of the snapshot's dataclasses."""

    def __init__(self, names: Sequence[str]) -> None:
        self._columns = {name: Column() for name in names}

    def __getitem__(self, name: str) -> Ints:
        return self._columns[name].values

    def views(self) -> dict[str, Ints]:
        return {name: column.values for name, column in self._columns.items()}

    def append(self, values: dict[str, Ints]) -> None:
        for name, column in self._columns.items():
            column.append(values[name])

    def keep(self, kept: Flags) -> None:
        if not kept.all():
            for column in self._columns.values():
                column.keep(kept)


def _table_for(kind: type) -> _Table:
    return _Table([field.name for field in fields(kind)])


class _Index:
    def __init__(self, project_id: int) -> None:
        self._project_id = project_id
        self._seen = _Counters(last_number=0, revision=-1, erasures=0, expired_number=0)
        self._snapshot: Snapshot | None = None
        self._ever_loaded = 0
        self._facts, self._members, self._usage = _table_for(Facts), _table_for(Members), _table_for(Usage)
        self._groups = _table_for(Groups)
        self._words: defaultdict[str, list[int]] = defaultdict(list)
        self._codes: dict[str, dict[str | None, int]] = {name: {None: 0} for name in FACETS}
        self._values = _Table(["number", "facet", "code"])
        self._sets, self._set_numbers = _Table(list(FACETS)), Column()
        self._installs, self._addresses, self._member_codes = Codes(), Codes(), Codes()

    def __len__(self) -> int:
        return len(self._facts["number"])

    def can_follow(self, project: _Counters) -> bool:
        """Codes are never freed, so an index that has dropped half of what it ever held starts again."""
        restored = project.last_number < self._seen.last_number
        return not restored and self._ever_loaded <= 2 * len(self) + _CHUNK

    def follow(self, connection: Connection, project: _Counters) -> Snapshot:
        if self._snapshot and project == self._seen:
            return self._snapshot
        if project.last_number > self._seen.last_number:
            self._read_new_groups(connection)
            self._read_new_values(connection)
            self._read_new_sets(connection)
            self._read_new_facts(connection)
            self._read_new_usage(connection)
        held = len(self)
        if project.revision != self._seen.revision:
            self._read_states(connection)
            if self._seen.last_number:
                self._drop_removed(connection, project)
        self._seen = project
        rollups = self._snapshot.rollups if self._snapshot and len(self) == held else NO_ROLLUPS
        self._snapshot = rolled_up(self._views(rollups))
        return self._snapshot

    def _views(self, rollups: Rollups) -> Snapshot:
        return Snapshot(
            project_id=self._project_id,
            facts=Facts(**self._facts.views()),
            members=Members(**self._members.views()),
            usage=Usage(**self._usage.views()),
            groups=Groups(**self._groups.views()),
            facets={name: Facet(tuple(codes), self._sets[name]) for name, codes in self._codes.items()},
            facet_sets=len(self._set_numbers.values),
            installs=len(self._installs),
            rollups=rollups,
            words=self._words,
        )

    def _new_rows(self, connection: Connection, table: Table, *names: str) -> Iterator[Sequence[Any]]:
        return self._rows(connection, table, names, self._seen.last_number, MAX_INTEGER)

    def _rows(
        self, connection: Connection, table: Table, names: tuple[str, ...], after: int, up_to: int
    ) -> Iterator[Sequence[Any]]:
        asked = {"project": self._project_id, "after": after, "up_to": up_to, "limit": _CHUNK}
        while rows := _chunk_of(table, names).all(connection, asked):
            yield rows
            asked["after"] = rows[-1][0]

    def _read_new_groups(self, connection: Connection) -> None:
        first = len(self._groups["id"])
        newer = groups.c.id > int(self._groups["id"].max(initial=0))
        # The `+ 0` keeps the planner on the few new ids, and off the index of all the project's groups.
        query = select(*groups.c["id", "signature_text"]).where(newer, groups.c.project_id + 0 == self._project_id)
        rows = connection.execute(query.order_by(groups.c.id)).all()
        for code, row in enumerate(rows, first):
            for word in words_of(row.signature_text):
                self._words[word].append(code)
        ids, zeros = np.array([row.id for row in rows], np.int64), np.zeros(len(rows), np.int64)
        codes = np.arange(first, first + len(rows))
        self._groups.append({"id": ids, "root": codes, "state": zeros + OPEN, "expired_events": zeros})

    def _read_states(self, connection: Connection) -> None:
        query = select(groups.c.id, func.coalesce(groups.c.root_id, groups.c.id), _STATE, groups.c.expired_events)
        rows = connection.execute(query.where(groups.c.project_id == self._project_id)).all()
        ids, root_ids, states, expired = _columns(rows, 4)
        known = self._groups["id"]
        fresh: dict[str, Ints] = {
            "id": known,
            "root": np.arange(len(known)),
            "state": np.full(len(known), DELETED),
            "expired_events": np.zeros(len(known), np.int64),
        }
        codes = np.searchsorted(known, ids)
        fresh["root"][codes] = np.searchsorted(known, root_ids)
        fresh["state"][codes], fresh["expired_events"][codes] = states, expired
        if np.any((fresh["state"] == DELETED) & (self._groups["state"] != DELETED)):
            self._facts.keep((fresh["state"] != DELETED).take(self._facts["group"]))
        self._groups = _table_for(Groups)
        self._groups.append(fresh)

    def _read_new_values(self, connection: Connection) -> None:
        places = {name: place for place, name in enumerate(FACETS)}
        for rows in self._new_rows(connection, facet_values, "name", "value"):
            coded = []
            for number, name, value in rows:
                codes = self._codes.get(name, {})  # a facet that this version lacks goes to a spare place
                coded.append((number, places.get(name, len(places)), codes.setdefault(value, len(codes))))
            self._values.append(dict(zip(("number", "facet", "code"), _columns(coded, 3), strict=True)))

    def _read_new_sets(self, connection: Connection) -> None:
        for rows in self._new_rows(connection, facet_sets, "members"):
            numbers, packed = zip(*rows, strict=True)
            values = np.searchsorted(self._values["number"], np.frombuffer(b"".join(packed), "<i8"))
            owners = np.repeat(np.arange(len(rows)), [len(members) // 8 for members in packed])
            codes = np.zeros((len(FACETS) + 1, len(rows)), np.int64)
            codes[self._values["facet"][values], owners] = self._values["code"][values]
            self._sets.append(dict(zip(FACETS, codes, strict=False)))
            self._set_numbers.append(np.array(numbers))

    def _read_new_facts(self, connection: Connection) -> None:
        for rows in self._new_rows(connection, facts, "group_id", "facet_set", "install_key", "time_s", "count"):
            number, group_ids, set_numbers, install_keys, time_s, count = _columns(rows, 6)
            group, install = _places(self._groups["id"], group_ids), self._installs.encode(install_keys)[0]
            member, new = self._member_codes.encode(group << 32 | install)
            self._members.append({"group": new >> 32, "install": new & 0xFFFFFFFF})
            coded = {"group": group, "facet_set": _places(self._set_numbers.values, set_numbers), "member": member}
            self._facts.append({"number": number, "time_s": time_s, "count": count, **coded})
            self._ever_loaded += len(rows)

    def _read_new_usage(self, connection: Connection) -> None:
        names = "facet_set", "install_key", "received_s", "succeeded", "failed", "address_key"
        for rows in self._new_rows(connection, usage, *names):
            known = [(*row[:-1], row[-1] or row[2]) for row in rows]  # with no address, an install stands alone
            number, set_numbers, install_keys, time_s, succeeded, failed, address_keys = _columns(known, 7)
            facet_set, install = _places(self._set_numbers.values, set_numbers), self._installs.encode(install_keys)[0]
            coded = {"facet_set": facet_set, "install": install, "address": self._addresses.encode(address_keys)[0]}
            self._usage.append({"number": number, "time_s": time_s, "succeeded": succeeded, "failed": failed, **coded})

    def _drop_removed(self, connection: Connection, project: _Counters) -> None:
        """An erasure may have removed any row, and retention only the oldest."""
        erased = project.erasures != self._seen.erasures
        oldest_usage = connection.scalar(select(func.min(usage.c.number)).where(usage.c.project_id == self._project_id))
        for loaded, table, doubtful in (self._facts, facts, project.expired_number), (self._usage, usage, oldest_usage):
            up_to = project.last_number if erased or doubtful is None else doubtful
            old = loaded["number"].astype(np.int64) <= up_to
            left = select(func.count()).where(table.c.project_id == self._project_id, table.c.number <= up_to)
            if connection.execute(left).scalar_one() < np.count_nonzero(old):
                chunks = [_columns(rows, 1)[0] for rows in self._rows(connection, table, (), 0, up_to)]
                loaded.keep(~old | np.isin(loaded["number"], np.concatenate(chunks or [[]])))


@cache
def _chunk_of(table: Table, names: tuple[str, ...]) -> Prepared:
    query = select(*(table.c[name] for name in ("number", *names))).where(table.c.project_id == bindparam("project"))
    between = query.where(table.c.number > bindparam("after"), table.c.number <= bindparam("up_to"))
    return Prepared(between.order_by(table.c.number).suffix_with("LIMIT", text(":limit")))


def words_of(signature_text: str) -> set[str]:
    return set(re.findall(r"\w+", signature_text.lower()))


def _columns(rows: Sequence[Sequence[int]], width: int) -> Ints:
    return np.fromiter(chain.from_iterable(rows), np.int64, len(rows) * width).reshape(-1, width).T


def _places(ascending: Ints, wanted: Ints) -> Ints:
    return np.searchsorted(ascending, wanted.astype(ascending.dtype))
