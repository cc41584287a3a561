"""Groups that the last hour has hit far harder than usual."""

import time

import numpy as np

from tensortriage_collector.counting.arrays import distinct_per, total_per
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.counting.selection import select_facts, shown_groups
from tensortriage_collector.queries.groups import read_groups, utc_time
from tensortriage_collector.store.results import Spike
from tensortriage_collector.store.store import Store

MIN_INSTALLS, INSTALLS_FACTOR = 5, 4
MIN_EVENTS, EVENTS_FACTOR = 100, 10  # for a host that is one busy server
MAX_SPIKES = 100

_HOUR_S = 3600
_USUAL_HOURS = 7 * 24


def spikes(store: Store, project_id: int) -> list[Spike]:
    """Open groups only, and none that is under two hours old: it has no usual rate, and its arrival was news."""
    hour_ago = int(time.time()) - _HOUR_S
    week = Filter(since=utc_time(hour_ago - _USUAL_HOURS * _HOUR_S), until=utc_time(hour_ago))
    with store.indexes.reading(project_id) as (connection, snapshot):
        shown = shown_groups(connection, snapshot, Filter(status="open"))
        now, before = (select_facts(snapshot, where).of_groups(shown) for where in (Filter(since=week.until), week))
        events, installs = now.events_per_root, now.installs_per_root()
        install_hours = (
            before.install.astype(np.int64) * _USUAL_HOURS + (hour_ago - 1 - before.time_s.astype(np.int64)) // _HOUR_S
        )
        past_installs = distinct_per(before.root, install_hours, len(events))
        past_events = total_per(before.root, before.count, len(events))
        busy = np.flatnonzero((installs >= MIN_INSTALLS) | (events >= MIN_EVENTS))
        groups = read_groups(connection, snapshot.groups.id.take(busy).tolist())
    found = []
    for root in busy.tolist():
        group = groups[int(snapshot.groups.id[root])]
        hours = min((hour_ago - group.first_seen.timestamp()) / _HOUR_S, _USUAL_HOURS)
        if hours >= 1:
            spike = Spike(
                group=group,
                events=int(events[root]),
                installs=int(installs[root]),
                usual_events=float(past_events[root] / hours),
                usual_installs=float(past_installs[root] / hours),
            )
            found.append(spike)
    return sorted(filter(_is_spike, found), key=lambda spike: -spike.installs)[:MAX_SPIKES]


def _is_spike(spike: Spike) -> bool:
    widespread = spike.installs >= max(MIN_INSTALLS, INSTALLS_FACTOR * (spike.usual_installs + 1))
    return widespread or spike.events >= max(MIN_EVENTS, EVENTS_FACTOR * spike.usual_events)
