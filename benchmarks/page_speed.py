"""The dashboard's pages on a generated project of 20,000 groups, through a real server.

    python -m benchmarks.page_speed [--events 1000000] [--keep FOLDER] [--postgres URL]

Each address is visited twice, and an event is stored before each visit, as on a live server. Linux only.
"""

import argparse
import random
import re
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen
from uuid import uuid4

import psutil

from benchmarks.large_project import PROJECT, grow, large_store, seed_store
from tensortriage_collector import queries
from tensortriage_collector.accounts import tokens
from tensortriage_collector.counting.cache import Cache
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store
from tensortriage_collector.store.projects import list_projects
from tensortriage_collector.upkeep.copying import copy_store
from tensortriage_collector.upkeep.following import prepare_pages
from tests.support.server import running_server

SEARCHES = ("error", "cuda", "memory", "tensor", "attention", "keyerror weight")


class Visits:
    """Draws addresses as maintainers would: facet values and groups in proportion to their events."""

    def __init__(self, store, project_id):
        self._chance = random.Random()  # a second run on a kept project must not find the rollups of the first
        self._facets = queries.facet_counts(store, project_id).facets
        self._first_page = queries.list_groups(store, project_id, limit=1000)
        self.events = [queries.list_events(store, project_id, self._group(), limit=3).events[-1] for _ in range(20)]

    def draw(self):
        choice = self._chance.choice
        facet = choice(["gpu", "format"])
        return {
            "groups": "?" + urlencode({"sort": choice(["installs", "events", "recent", "growth"])}),
            "groups, one facet": "?" + urlencode(self._filter(1)),
            "groups, by time": f"?since={choice(['24h', '7d', '30d', '90d'])}",
            "groups, a search": "?" + urlencode({"q": choice(SEARCHES)}),
            "groups, two facets and a search": "?" + urlencode({**self._filter(2), "q": choice(SEARCHES)}),
            "a group": f"groups/{self._group()}",
            "an event": f"events/{choice(self.events).id}",
            "heat map": "matrix",
            "heat map, one facet": "matrix?" + urlencode(self._filter(1)),
            "a GPU or a format": f"facets/{facet}/{quote(self._value(facet))}",
        }

    def _group(self):
        rows = self._first_page.groups
        return self._chance.choices(rows, [row.events for row in rows])[0].id

    def _filter(self, count):
        return {name: self._value(name) for name in self._chance.sample(list(self._facets), count)}

    def _value(self, name):
        shares = self._facets[name]
        return self._chance.choices(shares, [share.events for share in shares])[0].value or "unknown"


def measure(settings, rounds):
    with closing(Store(settings)) as store:
        cache, started = store.companion(Cache), time.process_time()
        while cache.follow():
            pass
        cache.take_moved()
        prepare_pages(store, PROJECT)
        print(f"Bringing the cache up to date: {time.process_time() - started:.0f} s of CPU", flush=True)
        visits = Visits(store, PROJECT)
        with store.writing() as connection:
            secret = tokens.create_token(connection, uuid4().hex, "triager", PROJECT).secret
    given = {"counting_timeout_s": 600} | settings.model_dump(include={"database_url"}, exclude_none=True)
    times, started = defaultdict(lambda: ([], [])), time.perf_counter()
    with (
        running_server(settings.data_dir, **given) as server,
        closing(Store(settings)) as store,
    ):
        process = psutil.Process(server.process.pid)
        _visit(server, process, secret, "")
        cpu, wall = sum(process.cpu_times()[:2]), time.perf_counter() - started
        print(f"From start to the first page: {cpu:.1f} s of CPU, {wall:.1f} s elapsed", flush=True)
        for done in range(rounds):
            for name, address in visits.draw().items():
                for samples in times[name]:
                    store.add_events(PROJECT, [replace(visits.events[done % len(visits.events)], id=uuid4().hex)])
                    samples.append(_visit(server, process, secret, address))
        peak_kib = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
        print(f"The server's peak memory: {int(peak_kib) / 1024:.0f} MiB")
    return times


def _visit(server, process, secret, address):
    request = Request(f"{server.url}/projects/{PROJECT}/{address}", headers={"Authorization": f"Bearer {secret}"})
    cpu, wall = sum(process.cpu_times()[:2]), time.perf_counter()
    with urlopen(request) as response:
        response.read()
    return (sum(process.cpu_times()[:2]) - cpu) * 1000, (time.perf_counter() - wall) * 1000


def _on_postgres(url, folder, events):
    """An empty database is filled, and one that an earlier run filled is used again."""
    settings = Settings(data_dir=folder / "postgres", database_url=url, rate_limit=False)
    with closing(Store(settings)) as store:
        with store.reading() as connection:
            is_empty = not list_projects(connection)
        if is_empty:
            with closing(Store(seed_store(folder))) as seed, seed.reading() as reader:
                copy_store(reader, store)
            grow(store, events)
    return settings


def _figures(samples):
    cpu, wall = (sorted(column) for column in zip(*samples, strict=True))
    p95 = round(0.95 * (len(cpu) - 1))
    return f"{statistics.median(cpu):.0f} / {cpu[p95]:.0f} / {wall[p95]:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=20, help="addresses for each kind of page")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the project, and reuse it next time")
    parser.add_argument("--postgres", metavar="URL", help="a database to use in place of SQLite")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, events = options.keep or Path(scratch), options.events
        settings = _on_postgres(options.postgres, folder, events) if options.postgres else large_store(folder, events)
        times = measure(settings, options.rounds)
    print("\nMilliseconds: median CPU / 95th percentile of CPU / 95th percentile of elapsed time\n")
    print("| Page | First visit | Next visit |\n|---|---|---|")
    for name, visits in times.items():
        print(f"| {name} | {' | '.join(map(_figures, visits))} |")


if __name__ == "__main__":
    main()
