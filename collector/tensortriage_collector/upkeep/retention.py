"""Drops what is too old, then what is over a limit, in short transactions that ingest can slip between."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, bindparam, delete, exists, func, insert, select, update

from tensortriage_collector.errors import NotFound
from tensortriage_collector.settings import Settings
from tensortriage_collector.store.drops import record_drops
from tensortriage_collector.store.projects import list_projects, revise
from tensortriage_collector.store.removal import (
    STEP,
    chunks,
    read_facet_sets,
    remove_bodies,
    remove_groups,
    remove_unused_facets,
)
from tensortriage_collector.store.schema import bodies, facts, groups, projects, samples, setup_samples, usage
from tensortriage_collector.store.store import Store
from tensortriage_collector.upkeep import eviction

MAX_SETUP_SAMPLES = 10  # for one group
SETUP_FACETS = ("gpu", "format", "loader", "architecture", "os")
TRIMMED_SHARE = 0.95  # of a limit, so that a full project is not trimmed on every run

_DAY_S = 86_400
_UNPROTECTED = (
    select(*facts.c["number", "group_id", "facet_set", "received_s"])
    .select_from(bodies.join(facts).join(groups))
    .where(bodies.c.project_id == bindparam("project"), ~eviction.SHOWS_ITS_GROUP)
    .order_by(bodies.c.number)
    .limit(STEP)
)


@dataclass(slots=True)
class Removed:
    bodies: int = 0
    facts: int = 0
    groups: int = 0


def run_retention(store: Store, settings: Settings, now_s: float | None = None) -> Removed:
    """Hold every project to the settings. Cheap when nothing is due, and safe in several collectors at once."""
    removed = Removed()
    with store.reading() as connection:
        found = list_projects(connection)
    for project in found:
        with suppress(NotFound):  # deleted meanwhile
            _Sweep(store, settings, project.id, time.time() if now_s is None else now_s, removed).run()
    return removed


def is_over_size(store: Store, settings: Settings) -> bool:
    with store.reading() as connection:
        return (connection.scalar(select(func.max(projects.c.stored_bytes))) or 0) > settings.retention_mib * 2**20


@dataclass(frozen=True, slots=True)
class _Sweep:
    store: Store
    settings: Settings
    project_id: int
    now_s: float
    removed: Removed

    def run(self) -> None:
        with self.store.reading() as connection:
            facts_due, usage_due = self._last_due(connection, facts), self._last_due(connection, usage)
        self._drop_bodies(facts_due)
        changed = [self._drop_facts(facts_due), self._drop_usage(usage_due)]
        changed += [self._evict_groups(), self._evict_facts(), self._evict_usage()]
        while self._evict_bodies():  # a shared stack goes only with its last body, so one round may free too little
            pass
        if any(changed):
            with self.store.writing() as connection:
                revise(connection, self.project_id)
                remove_unused_facets(connection, self.project_id)

    def _project(self, connection: Connection, name: str) -> int:
        return connection.scalar(select(projects.c[name]).where(projects.c.id == self.project_id)) or 0

    def _last_due(self, connection: Connection, table: Table) -> int:
        """The last row that is too old. Rows expire a whole day at a time."""
        after = self._project(connection, "expired_number") if table is facts else 0
        numbers = select(table.c.number).where(table.c.project_id == self.project_id, table.c.number > after).limit(1)
        newest_first = numbers.order_by(table.c.number.desc())
        cutoff_s = (int(self.now_s) // _DAY_S - self.settings.facts_retention_days) * _DAY_S
        young = connection.scalar(numbers.where(table.c.received_s >= cutoff_s).order_by(table.c.number))
        return connection.scalar(newest_first if young is None else newest_first.where(table.c.number < young)) or after

    def _drop_bodies(self, facts_due: int) -> None:
        after = 0
        while True:
            with self.store.reading() as connection:
                due = self._due_bodies(connection, after, facts_due)
            if not due:
                return
            with self.store.writing() as connection:
                revise(connection, self.project_id)
                due = self._due_bodies(connection, due[0].number - 1, facts_due)  # again, now that it cannot change
                kept = self._keep_setup_samples(connection, due)
                remove_bodies(connection, self.project_id, [row.number for row in due if row.number not in kept])
            self.removed.bodies += len(due) - len(kept)
            after = due[-1].number if due else after

    def _due_bodies(self, connection: Connection, after: int, facts_due: int) -> list[Any]:
        cutoff_s = self.now_s - self.settings.retention_days * _DAY_S
        due = []
        for row in connection.execute(_UNPROTECTED.where(bodies.c.number > after), {"project": self.project_id}).all():
            if row.received_s >= cutoff_s and row.number > facts_due:
                break
            due.append(row)
        return due

    def _keep_setup_samples(self, connection: Connection, due: Sequence[Any]) -> set[int]:
        """Spare each event that shows a value which none of its group's spared events does."""
        ours = setup_samples.c.group_id.in_({row.group_id for row in due})
        first = (facts.c.project_id == groups.c.project_id) & (facts.c.number == groups.c.first_number)
        firsts = (
            select(groups.c.id, facts.c.facet_set)
            .join(facts, first)
            .where(groups.c.id.in_({row.group_id for row in due}))
        )
        earlier = connection.execute(select(setup_samples.c.group_id, setup_samples.c.facet_set).where(ours)).all()
        spared = [*earlier, *connection.execute(firsts)]
        sets = read_facet_sets(connection, self.project_id, {row.facet_set for row in (*spared, *due)}, SETUP_FACETS)
        shown: defaultdict[int, set[tuple[str, str]]] = defaultdict(set)
        for group_id, facet_set in spared:
            shown[group_id].update(sets[facet_set].items())
        counts, kept = Counter(row.group_id for row in earlier), []
        for row in due:
            if counts[row.group_id] < MAX_SETUP_SAMPLES and not shown[row.group_id].issuperset(
                sets[row.facet_set].items()
            ):
                shown[row.group_id].update(sets[row.facet_set].items())
                counts[row.group_id] += 1
                kept.append({"group_id": row.group_id, "number": row.number, "facet_set": row.facet_set})
        if kept:
            connection.execute(insert(setup_samples), kept)
        return {row["number"] for row in kept}

    def _drop_facts(self, due: int) -> bool:
        with self.store.reading() as connection:
            if self._project(connection, "expired_number") >= due:
                return False
        has_body = exists().where(bodies.c.project_id == self.project_id, bodies.c.number == facts.c.number)
        after = 0
        while after < due:
            with self.store.writing() as connection:
                revise(connection, self.project_id)
                end = self._step_end(connection, facts, after, due)
                chosen = (facts.c.project_id == self.project_id, facts.c.number.between(after + 1, end), ~has_body)
                rows = connection.execute(
                    delete(facts).where(*chosen).returning(*facts.c["group_id", "count", "time_s"])
                ).all()
                self._count_expired(connection, rows)
                behind = (projects.c.id == self.project_id, projects.c.expired_number < end)
                connection.execute(update(projects).where(*behind).values(expired_number=end))
            self.removed.facts += len(rows)
            after = end
        return True

    def _count_expired(self, connection: Connection, rows: Sequence[Any]) -> None:
        totals: Counter[int] = Counter()
        for group_id, count, _ in rows:
            totals[group_id] += count
        self._note_loss(connection, [row.time_s for row in rows])
        more = update(groups).where(groups.c.id == bindparam("group"))
        if totals:
            more = more.values(expired_events=groups.c.expired_events + bindparam("added"))
            connection.execute(more, [{"group": group_id, "added": added} for group_id, added in totals.items()])

    def _drop_usage(self, due: int) -> bool:
        after = 0
        while after < due:
            with self.store.writing() as connection:
                revise(connection, self.project_id)
                after = self._step_end(connection, usage, after, due)
                self._remove_usage(connection, usage.c.number <= after)
        return due > 0

    def _step_end(self, connection: Connection, table: Table, after: int, due: int) -> int:
        later = select(table.c.number).where(table.c.project_id == self.project_id, table.c.number > after)
        return min(connection.scalar(later.order_by(table.c.number).offset(STEP).limit(1)) or due, due)

    def _evict_groups(self) -> bool:
        with self.store.reading() as connection:
            excess = _excess(self._count(connection, groups), self.settings.max_groups)
            chosen = eviction.to_evict(connection, eviction.held_groups(self.project_id), excess)
        for chunk in chunks(chosen):
            with self.store.writing() as connection:
                revise(connection, self.project_id)
                still = eviction.held_groups(self.project_id).where(groups.c.id.in_(chunk))
                untouched = connection.scalars(still).all()
                remove_groups(connection, self.project_id, untouched)
                record_drops(connection, self.project_id, {"groups": len(untouched)})
            self.removed.groups += len(untouched)
        return bool(chosen)

    def _evict_facts(self) -> bool:
        def excess(connection: Connection) -> int:
            return self._excess_rows(connection, facts)

        chosen = self._events_to_evict(eviction.held_facts(self.project_id), excess)
        for chunk in chunks(chosen):
            with self.store.writing() as connection:
                self._remove_whole_bodies(connection, chunk)
                removal = delete(facts).where(facts.c.project_id == self.project_id, facts.c.number.in_(chunk))
                rows = connection.execute(removal.returning(*facts.c["group_id", "count", "time_s"])).all()
                self._count_expired(connection, rows)
                self._note_gaps(connection)
                record_drops(connection, self.project_id, {"facts": len(rows)})
            self.removed.facts += len(rows)
        return bool(chosen)

    def _evict_usage(self) -> bool:
        with self.store.reading() as connection:
            excess = self._excess_rows(connection, usage)
            chosen = eviction.to_evict(connection, eviction.held_usage(self.project_id), excess)
        for chunk in chunks(chosen):
            with self.store.writing() as connection:
                revise(connection, self.project_id)
                removed = self._remove_usage(connection, usage.c.number.in_(chunk))
                record_drops(connection, self.project_id, {"usage": removed})
                self._note_gaps(connection)
        return bool(chosen)

    def _evict_bodies(self) -> bool:
        def excess(connection: Connection) -> int:
            return _excess(self._project(connection, "stored_bytes"), self.settings.retention_mib * 2**20)

        chosen = self._events_to_evict(eviction.held_bodies(self.project_id), excess)
        for chunk in chunks(chosen):
            with self.store.writing() as connection:
                record_drops(connection, self.project_id, {"bodies": self._remove_whole_bodies(connection, chunk)})
        return bool(chosen)

    def _events_to_evict(self, holdings: Select[Any], excess: Callable[[Connection], int]) -> list[int]:
        """Events that turn out to show their group on another setup are marked, and then the choice is made again."""
        with self.store.reading() as connection:
            chosen = eviction.to_evict(connection, holdings, excess(connection))
        marked: set[int] = set()
        for chunk in chunks(chosen):
            with self.store.writing() as connection:
                revise(connection, self.project_id)
                plain = connection.execute(_UNPROTECTED.where(bodies.c.number.in_(chunk)), {"project": self.project_id})
                marked |= self._keep_setup_samples(connection, plain.all())
        if not marked:
            return chosen
        with self.store.reading() as connection:
            return eviction.to_evict(connection, holdings, excess(connection))

    def _remove_whole_bodies(self, connection: Connection, numbers: list[int]) -> int:
        """Remove bodies even if they show their group, so that others can take their place. Returns how many."""
        revise(connection, self.project_id)
        owners = select(facts.c.group_id).where(facts.c.project_id == self.project_id, facts.c.number.in_(numbers))
        for table in samples, setup_samples:
            connection.execute(delete(table).where(table.c.group_id.in_(owners), table.c.number.in_(numbers)))
        stored = select(func.count()).where(bodies.c.project_id == self.project_id, bodies.c.number.in_(numbers))
        count: int = connection.execute(stored).scalar_one()
        remove_bodies(connection, self.project_id, numbers)
        self.removed.bodies += count
        return count

    def _count(self, connection: Connection, table: Table) -> int:
        return connection.scalar(select(func.count()).where(table.c.project_id == self.project_id)) or 0

    def _excess_rows(self, connection: Connection, table: Table) -> int:
        most = self.settings.most_facts
        could_be_over = self._project(connection, "last_number") > most  # and counting reads every row
        return _excess(self._count(connection, table), most) if could_be_over else 0

    def _remove_usage(self, connection: Connection, chosen: ColumnElement[bool]) -> int:
        removal = delete(usage).where(usage.c.project_id == self.project_id, chosen)
        times_s = connection.scalars(removal.returning(usage.c.received_s)).all()
        self._note_loss(connection, times_s)
        return len(times_s)

    def _note_loss(self, connection: Connection, times_s: Sequence[int]) -> None:
        if times_s:
            earlier = projects.c.id == self.project_id, func.coalesce(projects.c.complete_from_s, 0) <= max(times_s)
            connection.execute(update(projects).where(*earlier).values(complete_from_s=max(times_s) + 1))

    def _note_gaps(self, connection: Connection) -> None:
        ours = projects.c.id == self.project_id
        connection.execute(update(projects).where(ours).values(erasures=projects.c.erasures + 1))


def _excess(held: int, limit: int) -> int:
    return held - math.ceil(limit * TRIMMED_SHARE) if held > limit else 0
