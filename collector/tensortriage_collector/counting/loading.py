"""Keeps one project's tables in step with the database, whichever process wrote to it."""

import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection, Table, bindparam, case, func, select

from tensortriage_collector.counting import latest
from tensortriage_collector.counting.codes import Codes, columns
from tensortriage_collector.counting.file import CacheFile, text
from tensortriage_collector.counting.rollups import Rollups
from tensortriage_collector.counting.tables import CURRENT, IGNORED, OPEN, REGRESSED, RESOLVED, TABLES
from tensortriage_collector.store.prepared import Prepared
from tensortriage_collector.store.schema import facet_sets, facts, groups, usage

STEP = 30_720  # rows read from the database at once
SORTED_RUN = 122_880  # DuckDB's row group

_STATE = case(
    (groups.c.status == "resolved", RESOLVED),
    (groups.c.status == "ignored", IGNORED),
    (groups.c.regressed_at.is_not(None), REGRESSED),
    else_=OPEN,
)
_ADDRESS = func.coalesce(usage.c.address_key, usage.c.install_key)  # with no address, an install stands alone
_COPIED: dict[Table, Sequence[ColumnElement[Any]]] = {
    facts: list(facts.c["number", "group_id", "install_key", "time_s", "count"]),
    usage: [usage.c.number, _ADDRESS, *usage.c["install_key", "received_s", "succeeded", "failed"]],
}


class Counters(NamedTuple):
    """Columns of the project's row, which say what has changed."""

    last_number: int
    revision: int
    erasures: int
    complete_from_s: int | None


@dataclass(slots=True)
class Progress:
    """It is saved in the transaction that it describes, so a kill loses one step at most."""

    number: int = 0  # every row up to this one is loaded
    revision: int = -1  # as of which the groups are loaded
    checked_revision: int = -1  # as of which the removed rows are gone
    erasures: int = 0
    last_group: int = 0
    facts: int = 0
    sorted_number: int = 0
    sorted_facts: int = 0
    latest_number: int = 0
    mark: str = ""  # tells a restored or replaced database from the one that was followed


class Copy:
    """Its methods expect the project's schema to be the one in use."""

    def __init__(self, file: CacheFile, record: Connection, project_id: int) -> None:
        self.file, self.project_id = file, project_id
        if not file.value("SELECT count(*) FROM duckdb_tables() WHERE schema_name = current_schema()"):
            with file.transaction():
                file.run(f"{TABLES}; INSERT INTO progress VALUES ('{{}}')")
        self.progress = Progress(**json.loads(file.value("FROM progress")))
        self.codes, self.rollups = Codes(file, project_id), Rollups(file)
        self._is_sound = self.progress.mark == self._mark(record)
        self._has_values = False

    def can_follow(self, project: Counters) -> bool:
        went_back = project.last_number < self.progress.number or project.revision < self.progress.revision
        return self._is_sound and not went_back

    def is_at(self, project: Counters) -> bool:
        at = self.progress.number, self.progress.checked_revision
        return self._has_values and at == (project.last_number, project.revision)

    def step(self, record: Connection, project: Counters) -> None:
        """Come closer to what `record` sees. If this raises, the object is out of step with its file."""
        progress = self.progress
        if progress.revision < 0:
            progress.erasures = project.erasures
        with self.file.transaction():
            self.codes.read_new(record)
            self._read_groups(record, project)
            if progress.number < project.last_number:
                self._read_rows(record, project.last_number)
            if progress.number == project.last_number and progress.checked_revision != project.revision:
                self._drop_removed(record, project)
            if progress.facts - progress.sorted_facts >= SORTED_RUN:
                self._sort_new_facts()
            progress.mark = self._mark(record)
            self._save()
        self._has_values = True

    def update_latest(self) -> None:
        """Few pages need the table `latest`, so it is left behind until one does."""
        if self.progress.latest_number < self.progress.number:
            with self.file.transaction():
                self._add_to_latest()
                self._save()

    def _save(self) -> None:
        self.file.run(f"UPDATE progress SET progress = {text(json.dumps(asdict(self.progress)))}")

    def _mark(self, record: Connection) -> str:
        loaded = facts.c.project_id == self.project_id, facts.c.number <= self.progress.number
        query = select(*facts.c["number", "event_id", "received_s"]).where(*loaded).order_by(facts.c.number.desc())
        last = record.execute(query.limit(1)).first()
        return str(zlib.crc32(repr(tuple(last)).encode())) if last else ""

    def _read_groups(self, record: Connection, project: Counters) -> None:
        progress = self.progress
        revised = project.revision != progress.revision
        # The `+ 0` keeps the planner on the few new ids, and off the index of all the project's groups.
        new = groups.c.id > progress.last_group, groups.c.project_id + 0 == self.project_id
        signed = record.execute(select(*groups.c["id", "signature_text"]).where(*new)).all()
        if not revised and not signed:
            return
        self._add_words(signed)
        query = select(groups.c.id, func.coalesce(groups.c.root_id, groups.c.id), _STATE, groups.c.expired_events)
        rows = record.execute(query.where(groups.c.project_id == self.project_id) if revised else query.where(*new))
        read = columns([tuple(row) for row in rows], "id", "root", "state", "expired_events")
        self.file.run(
            f"""
            CREATE OR REPLACE TEMP TABLE now AS
                SELECT own.id, own.root, shown.state, own.expired_events
                FROM read AS own JOIN read AS shown ON shown.id = own.root;
            UPDATE groups SET last_revision = {progress.revision}
                WHERE {revised} AND last_revision = {CURRENT}
                AND (id, root, state, expired_events) NOT IN (SELECT (id, root, state, expired_events) FROM now);
            INSERT INTO groups
                SELECT *, if(id > {progress.last_group}, 0, {progress.revision + 1}), {CURRENT} FROM now
                WHERE id NOT IN (SELECT id FROM groups WHERE last_revision = {CURRENT})
            """,
            read=read,
        )
        progress.revision = project.revision
        progress.last_group = max((row.id for row in signed), default=progress.last_group)

    def _add_words(self, signed: Sequence[Any]) -> None:
        words = [(group_id, word) for group_id, signature in signed for word in words_of(signature)]
        if words:
            self.file.run("INSERT INTO words FROM added", added=columns(words, "group_id", "word"))

    def _read_rows(self, record: Connection, last_number: int) -> None:
        after = self.progress.number
        up_to = min(self._step_end(record, table, after, last_number) for table in _COPIED)
        for table in _COPIED:
            if rows := _rows_of(table).all(record, {"project": self.project_id, "after": after, "up_to": up_to}):
                *numbers, packed = zip(*rows, strict=True)
                added = {f"column{place}": np.array(column, np.int64) for place, column in enumerate(numbers)}
                self.file.run(f"INSERT INTO {table.name} FROM added", added={**added, **self.codes.of_sets(packed)})
                self.progress.facts += len(rows) if table is facts else 0
        self.progress.number = up_to

    def _step_end(self, record: Connection, table: Table, after: int, last_number: int) -> int:
        if last_number - after <= STEP:
            return last_number
        later = select(table.c.number).where(table.c.project_id == self.project_id, table.c.number > after)
        return record.scalar(later.order_by(table.c.number).offset(STEP - 1).limit(1)) or last_number

    def _sort_new_facts(self) -> None:
        """Within a run a group's facts lie together, so that a scan for one group or one period skips the rest."""
        self._add_to_latest()
        new = f"FROM facts WHERE number > {self.progress.sorted_number}"
        self.file.run(f"""
            CREATE OR REPLACE TEMP TABLE run AS {new};
            DELETE {new};
            INSERT INTO facts FROM run ORDER BY group_id, number;
            DROP TABLE run
        """)
        self.progress.sorted_number, self.progress.sorted_facts = self.progress.number, self.progress.facts

    def _add_to_latest(self) -> None:
        latest.add_after(self.file, self.progress.latest_number)
        self.progress.latest_number = self.progress.number

    def _drop_removed(self, record: Connection, project: Counters) -> None:
        progress, ours = self.progress, groups.c.project_id == self.project_id
        events = record.scalar(select(func.sum(groups.c.events - groups.c.expired_events)).where(ours))
        lines = record.scalar(select(func.count()).where(usage.c.project_id == self.project_id))
        deleted = self.file.value(
            f"DELETE FROM words WHERE group_id NOT IN (SELECT id FROM groups WHERE last_revision = {CURRENT})"
        )
        if project.erasures != progress.erasures:  # it may reword a group
            self.file.run("DELETE FROM words")
            self._add_words(record.execute(select(*groups.c["id", "signature_text"]).where(ours)).all())
            deleted = True
        lost_facts = self._drop_missing(record, facts, "count", int(events or 0))
        self._drop_missing(record, usage, "1", lines or 0)
        if lost_facts:
            self._add_to_latest()
            latest.replace_removed(self.file)
            self.rollups.drop_all()
            self.file.run(f"DELETE FROM groups WHERE last_revision < {CURRENT}")
            counted = f"SELECT count(*), count(*) FILTER (number <= {progress.sorted_number}) FROM facts"
            [(progress.facts, progress.sorted_facts)] = self.file.run(counted)
        if deleted:
            self.file.note_erasure()
        progress.checked_revision, progress.erasures = project.revision, project.erasures

    def _drop_missing(self, record: Connection, table: Table, weight: str, expected: int) -> bool:
        """The totals say how much has gone. Look for it from the oldest row on, since that is where expiry takes."""
        excess = self.file.value(f"SELECT coalesce(sum({weight}), 0) FROM {table.name}") - expected
        if not excess:
            return False
        self._is_sound = excess > 0  # rows came back, as from a backup
        after = 0
        while excess > 0 and after < self.progress.number:
            up_to = self._step_end(record, table, after, self.progress.number)
            stored = table.c.project_id == self.project_id, table.c.number.between(after + 1, up_to)
            held = f"FROM {table.name} WHERE number BETWEEN {after + 1} AND {up_to}"
            if self.file.value(f"SELECT count(*) {held}") != record.scalar(select(func.count()).where(*stored)):
                left = {"number": np.fromiter(record.scalars(select(table.c.number).where(*stored)), np.int64)}
                gone = f"{held} AND number NOT IN (FROM kept)"
                excess -= self.file.run(f"SELECT coalesce(sum({weight}), 0) {gone}", kept=left)[0][0]
                self.file.run(f"DELETE {gone}", kept=left)
            after = up_to
        return True


@cache
def _rows_of(table: Table) -> Prepared:
    own_set = facet_sets.c.project_id == table.c.project_id, facet_sets.c.number == table.c.facet_set
    query = select(*_COPIED[table], select(facet_sets.c.members).where(*own_set).scalar_subquery())
    between = table.c.number > bindparam("after"), table.c.number <= bindparam("up_to")
    return Prepared(query.where(table.c.project_id == bindparam("project"), *between))


def words_of(signature_text: str) -> set[int]:
    return {zlib.crc32(word.encode()) for word in re.findall(r"\w+", signature_text.lower())}
