"""A project of 20,000 groups and millions of events, made far faster than ingest could.

A small generated project is the seed. Further facts go straight into the tables, without bodies, and take their facets
from the seed's events: the machine from one, the model from another, and the phase and cause from their own group.
"""

import shutil
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from uuid import uuid4

import numpy as np
from sqlalchemy import bindparam, case, select, update

from benchmarks.generated_project import DAYS, EVENTS_PER_INSTALL, REPEAT_CHANCE, fill
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store
from tensortriage_collector.store.codec import read_events
from tensortriage_collector.store.schema import facet_sets, facet_values, facts, groups, projects
from tensortriage_collector.store.writing.appending import unpack_members
from tensortriage_core.facets import FACETS

PROJECT = 1
GROUPS = 20_000
SEED_EVENTS = 45_000
NEWEST = 3000  # stored last and whole, since the latest events have bodies
STEP = 200_000

_SOURCES = {
    "model": ("format", "loader", "model", "architecture", "dtype"),
    "failure": ("phase", "cause"),
    "time": ("release",),
}


def large_store(folder: Path, events: int) -> Settings:
    """A SQLite store under `folder`. One that an earlier run finished there is used again."""
    final, draft = folder / str(events), folder / f"{events}.draft"
    if not final.exists():
        shutil.rmtree(draft, ignore_errors=True)
        shutil.copytree(seed_store(folder).data_dir, draft)
        with closing(Store(_settings(draft))) as store:
            grow(store, events)
        draft.rename(final)
    return _settings(final)


def seed_store(folder: Path) -> Settings:
    final, draft = folder / "seed", folder / "seed.draft"
    if not final.exists():
        shutil.rmtree(draft, ignore_errors=True)
        with closing(Store(_settings(draft))) as store:
            fill(store, SEED_EVENTS, groups=GROUPS)
        draft.rename(final)
    return _settings(final)


def grow(store: Store, events: int) -> None:
    with store.reading() as connection:
        seeds = _Seeds(connection)
        newest = read_events(connection, PROJECT, seeds.numbers[-NEWEST:].tolist()).values()
    total = events - SEED_EVENTS - NEWEST
    for start in range(0, total, STEP):
        with store.writing() as connection:
            _add(connection, seeds, np.arange(start, min(start + STEP, total)) / total, events // EVENTS_PER_INSTALL)
    now = datetime.now(timezone.utc)
    store.add_events(PROJECT, [replace(event, id=uuid4().hex, time=now) for event in newest], quota=False)


def _settings(folder):
    return Settings(data_dir=folder, database_url=None, rate_limit=False)


class _Seeds:
    def __init__(self, connection):
        places = {row.number: list(FACETS).index(row.name) for row in connection.execute(select(facet_values))}
        query = select(*facts.c["number", "group_id"], facet_sets.c.members).order_by(facts.c.number)
        own_set = (facet_sets.c.project_id == PROJECT) & (facet_sets.c.number == facts.c.facet_set)
        rows = connection.execute(query.join_from(facts, facet_sets, own_set)).all()
        self.chance, self.start_s = np.random.default_rng(0), time.time() - DAYS * 86_400
        self.numbers, self.groups = np.array([row[:2] for row in rows]).T
        self.values = np.zeros((len(rows), len(FACETS)), "<i8")
        for values, row in zip(self.values, rows, strict=True):
            members = unpack_members(row.members)
            values[[places[member] for member in members]] = members
        _, firsts, sizes = np.unique(self.groups, return_index=True, return_counts=True)
        self.of_groups = firsts[np.argsort(-sizes, kind="stable")]

    def skewed(self, items, power, draws):
        weights = np.cumsum(np.arange(1, items + 1) ** -power)
        return np.searchsorted(weights, self.chance.random(draws) * weights[-1])


def _add(connection, seeds, moments, installs):
    """Add one fact for each moment, which is a share of the whole period. Repeats of a crash share a facet set."""
    run = np.concatenate([[0], np.cumsum(seeds.chance.random(len(moments) - 1) >= REPEAT_CHANCE)])
    runs, known = int(run[-1]) + 1, len(seeds.values)
    install = seeds.skewed(installs, 0.4, runs)
    picks = {
        "model": seeds.chance.integers(known, size=runs),
        "failure": seeds.of_groups[seeds.skewed(len(seeds.of_groups), 1.0, runs)],
        "time": (moments[np.searchsorted(run, np.arange(runs))] * known).astype(int),
    }
    values = seeds.values[install * 7919 % known]
    for source, names in _SOURCES.items():
        places = [list(FACETS).index(name) for name in names]
        values[:, places] = seeds.values[picks[source]][:, places]
    values.sort(axis=1)
    first = connection.scalar(select(projects.c.last_number)) + 1
    sets = ((PROJECT, n, row[row > 0].tobytes(), n.to_bytes(16, "big")) for n, row in enumerate(values, first))
    _insert(connection, "facet_sets (project_id, number, members, digest)", list(sets))
    number, group = np.arange(len(run)) + first + runs, seeds.groups[picks["failure"]][run]
    time_s, key = (seeds.start_s + moments * DAYS * 86_400).astype(int), (install + 1) * 0x61C8864680B583EB
    columns = np.column_stack([number, group, run + first, key[run], time_s, time_s]).tolist()
    names = "project_id, event_id, count, number, group_id, facet_set, install_key, time_s, received_s"
    _insert(connection, f"facts ({names})", [(PROJECT, f"{row[0]:032x}", 1, *row) for row in columns])
    ids, counts = np.unique(group, return_counts=True)
    last_s = case((groups.c.last_seen_s < int(time_s[0]), int(time_s[0])), else_=groups.c.last_seen_s)
    more = update(groups).where(groups.c.id == bindparam("group"))
    added = [{"group": id, "added": count} for id, count in zip(ids.tolist(), counts.tolist(), strict=True)]
    connection.execute(more.values(events=groups.c.events + bindparam("added"), last_seen_s=last_s), added)
    connection.execute(update(projects).values(last_number=int(number[-1])))


def _insert(connection, target, rows):
    cursor = connection.connection.cursor()
    if connection.dialect.name == "sqlite":
        cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * len(rows[0]))})", rows)
    else:
        with cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
