"""Groups that the last hour has hit far harder than usual."""

import time

from tensortriage_collector.counting.cache import reading
from tensortriage_collector.counting.filters import Filter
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
    recent = Filter(status="open", since=utc_time(hour_ago - _USUAL_HOURS * _HOUR_S))
    with reading(store, project_id, recent) as (connection, selection):
        busy = selection.rows(f"""
            WITH now AS (
                SELECT root, sum(count) AS events, count(DISTINCT install) AS installs
                FROM hits WHERE time_s >= {hour_ago}
                GROUP BY root HAVING installs >= {MIN_INSTALLS} OR events >= {MIN_EVENTS}
            ), before AS (
                SELECT root, sum(count) AS events,
                    count(DISTINCT (install, ({hour_ago} - 1 - time_s) // {_HOUR_S})) AS install_hours
                FROM hits SEMI JOIN now USING (root) WHERE time_s < {hour_ago} GROUP BY root
            )
            SELECT root, now.events, installs, coalesce(before.events, 0), coalesce(install_hours, 0)
            FROM now LEFT JOIN before USING (root) ORDER BY root
        """)
        groups = read_groups(connection, [row[0] for row in busy])
    found = []
    for root, events, installs, past_events, past_installs in busy:
        group = groups[root]
        hours = min((hour_ago - group.first_seen.timestamp()) / _HOUR_S, _USUAL_HOURS)
        if hours >= 1:
            spike = Spike(
                group=group,
                events=events,
                installs=installs,
                usual_events=past_events / hours,
                usual_installs=past_installs / hours,
            )
            found.append(spike)
    return sorted(filter(_is_spike, found), key=lambda spike: -spike.installs)[:MAX_SPIKES]


def _is_spike(spike: Spike) -> bool:
    widespread = spike.installs >= max(MIN_INSTALLS, INSTALLS_FACTOR * (spike.usual_installs + 1))
    return widespread or spike.events >= max(MIN_EVENTS, EVENTS_FACTOR * spike.usual_events)
