"""Server time of the dashboard's pages on a generated SQLite project, at full size and at a tenth.

    python -m benchmarks.page_speed [--events 1000000] [--keep FOLDER]

Requests go through the real Flask application. An event is stored before each one, as on a live server.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlencode
from uuid import uuid4

from sqlalchemy import text

from benchmarks.generated_project import generated_store
from tensortriage_collector import queries
from tensortriage_collector.accounts import tokens
from tensortriage_collector.store import Store
from tensortriage_collector.web.process import prepare_process
from tensortriage_dashboard.app import create_app

SEARCHES = ("error", "cuda", "memory", "tensor", "attention", "keyerror weight")
# The least that SQL must do for the list under one filter: no sidebar, no trends and no join to the facets.
SQL_BASELINE = "SELECT group_id, sum(count), count(DISTINCT install_key) FROM facts WHERE facet_set % 3 > 0 GROUP BY 1"


class Visits:
    """Draws addresses as maintainers would: facet values and groups in proportion to their events."""

    def __init__(self, store, project_id):
        self._chance = random.Random(0)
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
            "matrix": "matrix",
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


def measure(folder, events, rounds):
    settings, project_id = generated_store(folder, events)
    with closing(Store(settings)) as store:
        with store.writing() as connection:
            secret = tokens.create_token(connection, uuid4().hex, "triager", project_id).secret
        client = create_app(settings, store).test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {secret}"
        times = defaultdict(list)
        times["(loading the facts, at start)"].append(_timed(queries.list_groups, store, project_id))
        visits = Visits(store, project_id)
        for done in range(-1, rounds):  # the first round compiles the templates
            for name, address in visits.draw().items():
                store.add_events(project_id, [replace(visits.events[done % len(visits.events)], id=uuid4().hex)])
                took = _timed(_get, client, f"/projects/{project_id}/{address}")
                if done >= 0:
                    times[name].append(took)
        times["(SQL for the installs of each group)"].append(_timed(_count_in_sql, store))
    return times


def _count_in_sql(store):
    with store.reading() as connection:
        connection.execute(text(SQL_BASELINE)).all()


def _get(client, address):
    response = client.get(address)
    if response.status_code != 200:
        raise SystemExit(f"{address} answered {response.status}.")


def _timed(function, *arguments):
    cpu, wall = time.process_time(), time.perf_counter()
    function(*arguments)
    return (time.process_time() - cpu) * 1000, (time.perf_counter() - wall) * 1000


def _figures(samples):
    cpu, wall = (sorted(column) for column in zip(*samples, strict=True))
    p95 = round(0.95 * (len(cpu) - 1))
    return f"{statistics.median(cpu):.0f} / {cpu[p95]:.0f} / {wall[p95]:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=60, help="requests for each kind of page")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the projects, and reuse them next time")
    options = parser.parse_args()
    prepare_process(open_files=0)
    with tempfile.TemporaryDirectory() as scratch:
        sizes = options.events // 10, options.events
        small, large = (measure(options.keep or Path(scratch), size, options.rounds) for size in sizes)
    print("Milliseconds: median CPU / 95th percentile of CPU / 95th percentile of elapsed time\n")
    print(f"| Page | {sizes[0]:,} events | {sizes[1]:,} events |\n|---|---|---|")
    for name in large:
        print(f"| {name} | {_figures(small[name])} | {_figures(large[name])} |")


if __name__ == "__main__":
    main()
