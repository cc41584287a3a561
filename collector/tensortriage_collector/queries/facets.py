"""Events counted by facet and by day."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from functools import partial

from tensortriage_collector.counting.cache import reading
from tensortriage_collector.counting.filters import EVERYTHING, Filter
from tensortriage_collector.counting.rollups import Rollup
from tensortriage_collector.counting.selection import DAY_S, STATES, Selection, checked_facet
from tensortriage_collector.counting.tables import per_value, place_of
from tensortriage_collector.store.results import DayCount, FacetCounts, Share
from tensortriage_collector.store.store import Store

CHART_DAYS = 90
SIDEBAR_FACETS = (
    "owner",
    "gpu",
    "gpu_vendor",
    "gpu_arch",
    "vram",
    "format",
    "loader",
    "architecture",
    "os",
    "release",
    "torch",
    "phase",
    "cause",
)

Events = dict[str, dict[int, int]]  # by a facet and its code, or by "day" and the day since 1970

_PER_GROUP = Rollup("SELECT root, sum(count) AS events FROM hits GROUP BY root", ("root",))


def facet_counts(store: Store, project_id: int, where: Filter = EVERYTHING) -> FacetCounts:
    """Events for each value of the sidebar's facets and of those in the filter, and groups for each status."""
    chosen = {name: values for name, values in where.facets.items() if checked_facet(name) and values}
    with reading(store, project_id, where) as (_, selection):
        events = events_per_value(selection, SIDEBAR_FACETS)
        for name in chosen:
            others = selection.but(facets={other: values for other, values in chosen.items() if other != name})
            is_kept = len(chosen) == 1 and name in SIDEBAR_FACETS  # by the page on which the facet was chosen
            events[name] = events_per_value(others, SIDEBAR_FACETS if is_kept else [name])[name]
        return FacetCounts(facets=facet_shares(selection, events, events), statuses=_statuses(selection))


def events_per_value(selection: Selection, names: Iterable[str]) -> Events:
    events: Events = {name: {} for name in names}
    sql = partial(per_value, "hits", list(events), "sum(count) AS events")
    rollup = Rollup(sql(), ("facet", "code"), bulk_sql=sql(in_bulk=True))
    by_place = {place_of(name): counts for name, counts in events.items()}
    for place, code, count in selection.rows(f"FROM {selection.rolled_up(rollup)}"):
        by_place[place][code] = count
    return events


def events_per_group_and_value(selection: Selection, names: list[str]) -> Mapping[int, Events]:
    rollup = Rollup(per_value("hits", names, "sum(count) AS events", key="root"), ("root", "facet", "code"))
    events: defaultdict[int, Events] = defaultdict(lambda: {name: {} for name in names})
    named = {place_of(name): name for name in names}
    for root, place, code, count in selection.rows(f"FROM {selection.rolled_up(rollup)}"):
        events[root][named[place]][code] = count
    return events


def expired_per_group(selection: Selection) -> str:
    """Of an expired fact only its group is known, so it counts under a filter that asks nothing else."""
    counts = "false" if selection.where.narrows_events else "expired_events > 0"
    return f"(SELECT root, sum(expired_events) AS events FROM shown WHERE {counts} GROUP BY root)"


def facet_shares(selection: Selection, events: Events, names: Iterable[str]) -> dict[str, tuple[Share, ...]]:
    """For each facet, the values that have events, commonest first. Of equals, the one seen first leads."""
    return {
        name: tuple(Share(selection.values(name)[code], events[name][code]) for code in commonest(events[name]))
        for name in names
    }


def commonest(events: Mapping[int, int]) -> list[int]:
    return sorted(events, key=lambda code: (-events[code], code))


def last_days(events: Mapping[int, int], days: int) -> dict[int, int]:
    """The events of each of the last UTC days, today last."""
    today = int(time.time()) // DAY_S
    counts = {day: events.get(day, 0) for day in range(today - days + 1, today)}
    return counts | {today: sum(count for day, count in events.items() if day >= today)}  # a clock may be ahead


def day_counts(events: Events) -> tuple[DayCount, ...]:
    counts = last_days(events["day"], CHART_DAYS)
    return tuple(DayCount(date(1970, 1, 1) + timedelta(days=day), count) for day, count in counts.items())


def _statuses(selection: Selection) -> dict[str, int]:
    selection = selection.but(status=None)
    hit = selection.rolled_up(_PER_GROUP), expired_per_group(selection)
    among_hit = " UNION ALL ".join(f"SELECT root FROM {source}" for source in hit)
    groups = dict(selection.rows(f"SELECT state, count(*) FROM shown WHERE id IN ({among_hit}) GROUP BY state"))
    return {status: sum(groups.get(state, 0) for state in states) for status, states in STATES.items()}
