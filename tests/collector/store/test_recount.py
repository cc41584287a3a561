"""After any sequence of writes, by either of two processes, every count equals a naive recount."""

import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from sqlalchemy import func, select

from tensortriage_collector import queries
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import erasure, merging, triage
from tensortriage_collector.store.schema import bodies, facts, groups, parts, projects
from tensortriage_collector.upkeep.retention import run_retention
from tensortriage_core.event import Event
from tests.support.events import sample_event

VALUES = {"gpu": ["RTX 3050", "RTX 4090", "A100", None], "format": ["awq", "gguf", None], "cause": ["x/1", "x/2", None]}
INSTALLS = [f"install-{number}" for number in range(7)]


@dataclass
class Record:
    event: Event
    group: int
    expired: bool = False


class Model:
    """The store's rules on plain lists, applied beside the real thing."""

    def __init__(self, stores, project, seed):
        self.stores, self.project, self.chance = stores, project, random.Random(seed)
        self.now = datetime.now(timezone.utc).replace(microsecond=0)
        self.records, self.keys, self.parents, self.ignored = [], {}, {}, set()

    def store(self):
        return self.chance.choice(self.stores)

    def root(self, group):
        return self.root(self.parents[group]) if group in self.parents else group

    def roots(self):
        return sorted({self.root(group) for group in self.keys.values()})

    def add(self):
        events = [self.new_event() for _ in range(self.chance.randint(1, 9))]
        resent = [record.event for record in self.records if not record.expired][-1:]
        outcomes = self.store().add_events(self.project, events + resent)
        assert [stored.duplicate for stored in outcomes] == [False] * len(events) + [True] * len(resent)
        for event, stored in zip(events, outcomes, strict=False):
            known = next((self.keys[key] for key in event.signature.keys if key in self.keys), None)
            assert stored.new_group == (known is None)
            group = known or stored.group_id
            assert stored.group_id == self.root(group)
            self.keys = dict.fromkeys(event.signature.keys, group) | self.keys
            self.records.append(Record(event, group))

    def new_event(self):
        chosen = {name: self.chance.choice(values) for name, values in VALUES.items()}
        return sample_event(
            self.chance.choice("abcd"),
            keys=self.chance.sample("klmnopqrstuvwxyz", self.chance.choice([1, 1, 2])),
            facets={name: value for name, value in chosen.items() if value},
            install=self.chance.choice(INSTALLS),
            count=self.chance.choice([1, 1, 1, 300]),
            time=self.now - timedelta(hours=self.chance.randrange(24 * 40)),
        )

    def merge(self):
        if len(self.roots()) >= 2:
            into, other = self.chance.sample(self.roots(), 2)
            with self.store().writing() as connection:
                merging.merge(connection, self.project, [other], "ada", into=into)
            self.parents[other] = into

    def unmerge(self):
        if self.parents:
            group = self.chance.choice(sorted(self.parents))
            with self.store().writing() as connection:
                merging.unmerge(connection, self.project, group, "ada")
            del self.parents[group]

    def ignore(self):
        for group in self.chance.sample(self.roots(), min(1, len(self.roots()))):
            with self.store().writing() as connection:
                triage.ignore(connection, self.project, [group], "ada")
            self.ignored.add(group)

    def delete(self):
        for group in self.chance.sample(self.roots(), min(1, len(self.roots()))):
            with self.store().writing() as connection:
                erasure.delete_groups(connection, self.project, [group])
            self.forget({group})

    def erase(self):
        install = self.chance.choice(INSTALLS)
        its = [record for record in self.records if record.event.install == install and not record.expired]
        with self.store().writing() as connection:
            assert erasure.erase_install(connection, self.project, install) == sum(r.event.count for r in its)
        if its:
            self.records = [record for record in self.records if record not in its]
            self.forget(set(self.roots()) - {self.root(record.group) for record in self.records})

    def forget(self, roots):
        gone = {group for group in self.keys.values() if self.root(group) in roots}
        self.records = [record for record in self.records if record.group not in gone]
        self.keys = {key: group for key, group in self.keys.items() if group not in gone}
        self.parents = {group: parent for group, parent in self.parents.items() if group not in gone}

    def expire(self):
        days, most = self.chance.choice([(100, 1000), (500, 1000), (0, 10)])
        run_retention(self.store(), Settings(max_facts=most), time.time() + days * 86_400)
        with self.store().reading() as connection:
            left = set(connection.scalars(select(facts.c.event_id)))
        for record in self.records:
            record.expired = record.event.id not in left

    def any_filter(self):
        names = self.chance.sample(list(VALUES), self.chance.randrange(3))
        return Filter(
            facets={name: self.chance.sample(VALUES[name], self.chance.randint(1, 2)) for name in names},
            status=self.chance.choice([None, None, "open", "ignored"]),
            since=self.chance.choice([None, None, self.now - timedelta(days=20)]),
        )

    def passing(self, where, but=None):
        return [
            record
            for record in self.records
            if where.status in (None, "ignored" if self.root(record.group) in self.ignored else "open")
            and not (record.expired and where.narrows_events)
            and (where.since is None or record.event.time >= where.since)
            and all(name == but or record.event.facets.get(name) in values for name, values in where.facets.items())
        ]

    def check_list(self, where):
        families = by(self.passing(where), lambda record: self.root(record.group))
        page = queries.list_groups(self.store(), self.project, where)
        assert {row.id: (row.events, row.installs) for row in page.groups} == {
            root: (events(records), installs(records)) for root, records in families.items()
        }
        assert [row.installs for row in page.groups] == sorted((row.installs for row in page.groups), reverse=True)
        everything = self.passing(where)
        assert (page.totals.events, page.totals.installs) == (events(everything), installs(everything))
        for row in page.groups:
            kept = live(families[row.id])
            assert {share.value: share.events for share in row.gpus} == {
                gpu: count for gpu, count in counted(kept, "gpu").items() if gpu
            }
            assert sum(row.trend) == events([r for r in kept if (self.now.date() - r.event.time.date()).days < 30])
            if kept:
                latest = max(record.event.time for record in kept)
                assert row.last_seen == latest or (self.has_expired(row.id) and row.last_seen > latest)

    def has_expired(self, root):
        """A limit may take any fact, and its group still knows when it was first and last seen."""
        return any(record.expired and self.root(record.group) == root for record in self.records)

    def check_facets(self, where):
        counts = queries.facet_counts(self.store(), self.project, where)
        for name in VALUES:
            shares = {share.value: share.events for share in counts.facets[name]}
            assert shares == counted(live(self.passing(where, but=name)), name)
        status = where.status or "open"
        hit = {self.root(record.group) for record in self.passing(where)}
        assert counts.statuses[status] == len(hit & self.ignored if status == "ignored" else hit - self.ignored)

    def check_matrix(self, where):
        cells = by(live(self.passing(where)), lambda r: (r.event.facets.get("gpu"), r.event.facets.get("format")))
        found = queries.matrix(self.store(), self.project, where=where)
        assert {(cell.row, cell.column): (cell.events, cell.installs, cell.groups) for cell in found.cells} == {
            cell: (events(records), installs(records), len({self.root(record.group) for record in records}))
            for cell, records in cells.items()
        }

    def check_rows(self):
        own = by(self.records, lambda record: record.group)
        totals = queries.stats(self.store(), self.project)
        assert (totals.events, totals.groups) == (events(self.records), len({self.root(group) for group in own}))
        with self.store().reading() as connection:
            for row in connection.execute(select(groups)).all():
                records = own.get(row.id, [])
                assert (row.events, row.expired_events) == (events(records), events(records) - events(live(records)))
                if times := [record.event.time.timestamp() for record in live(records)]:
                    assert row.first_seen_s == min(times) or (row.expired_events and row.first_seen_s < min(times))
                    assert row.last_seen_s == max(times) or (row.expired_events and row.last_seen_s > max(times))
            sizes = [connection.scalar(select(func.sum(func.length(table.c.data)))) or 0 for table in (bodies, parts)]
            assert connection.scalar(select(projects.c.stored_bytes)) == sum(sizes)
            used = {part for row in connection.execute(select(bodies.c["stack", "packages"])) for part in row}
            assert set(connection.scalars(select(parts.c.number))) == used


def by(records, key):
    found = defaultdict(list)
    for record in records:
        found[key(record)].append(record)
    return dict(found)


def live(records):
    return [record for record in records if not record.expired]


def events(records):
    return sum(record.event.count for record in records)


def installs(records):
    return len({record.event.install for record in live(records)})


def counted(records, name):
    totals = Counter()
    for record in records:
        totals[record.event.facets.get(name)] += record.event.count
    return dict(totals)


def test_every_count_equals_a_recount(store, open_store, project):
    model = Model([store, open_store()], project, seed=int(store.is_sqlite))
    steps = [model.add] * 7 + [model.merge] * 2 + [model.unmerge, model.ignore, model.delete, model.erase, model.expire]
    for step in model.chance.sample(steps * 3, len(steps) * 3):
        step()
        where = model.any_filter()
        model.check_list(where)
        model.check_facets(where)
        model.check_matrix(where)
        model.check_rows()
    for group in model.roots():
        detail = queries.group_detail(store, project, group)
        assert detail.group.events == events([record for record in model.records if model.root(record.group) == group])
