"""Events counted by facet and by day."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from tensortriage_collector.counting.arrays import Flags, Ints, cells, look_up, places, total_per, total_per_run
from tensortriage_collector.counting.filters import EVERYTHING, Filter
from tensortriage_collector.counting.selection import (
    STATES,
    Selection,
    all_of,
    matching_sets,
    select_facts,
    shown_groups,
)
from tensortriage_collector.counting.snapshot import Snapshot
from tensortriage_collector.store.results import DayCount, FacetCounts, Share
from tensortriage_collector.store.store import Store

DAY_S = 86_400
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


def facet_counts(store: Store, project_id: int, where: Filter = EVERYTHING) -> FacetCounts:
    """Events for each value of the sidebar's facets and of those in the filter, and groups for each status."""
    with store.indexes.reading(project_id) as (connection, snapshot):
        of_any_status = shown_groups(connection, snapshot, replace(where, status=None))
        shown = of_any_status & shown_groups(connection, snapshot, Filter(status=where.status))
    matching = matching_sets(snapshot, where)
    per_set = select_facts(snapshot, replace(where, facets={})).of_groups(shown).events_per_set
    facets = facet_shares(
        snapshot, per_set, [name for name in SIDEBAR_FACETS if name not in matching], matching.values()
    )
    for name in matching:
        facets |= facet_shares(snapshot, per_set, [name], (flags for other, flags in matching.items() if other != name))
    in_order = {name: facets[name] for name in dict.fromkeys([*SIDEBAR_FACETS, *matching])}
    return FacetCounts(facets=in_order, statuses=_statuses(snapshot, where, of_any_status))


def events_per_group(selection: Selection, where: Filter, shown: Flags) -> Ints:
    """Of an expired fact only its group is known, so it counts under a filter that asks nothing else."""
    known = selection.snapshot.groups
    expired = 0 if where.narrows_events else total_per(known.root, known.expired_events, len(known))
    return (selection.events_per_root + expired) * shown


def facet_shares(
    snapshot: Snapshot, per_set: Ints, names: Collection[str], tests: Iterable[Flags] = ()
) -> dict[str, tuple[Share, ...]]:
    """The shares of the named facets, over the facet sets that pass the tests."""
    counted = events_per_value(snapshot, per_set, names, tests)
    return {name: shares(snapshot.facets[name].values, events) for name, events in counted.items()}


def events_per_value(
    snapshot: Snapshot, per_set: Ints, names: Collection[str], tests: Iterable[Flags] = ()
) -> dict[str, Ints]:
    """Counts the sets within the selection or those without, whichever are fewer."""
    whole, passed = snapshot.rollups, all_of(tests, len(per_set))
    within, without = passed & (per_set > 0), ~passed | (per_set < whole.per_set)
    if np.count_nonzero(within) <= np.count_nonzero(without):
        used = places(within)
        return snapshot.per_value(names, used, look_up(per_set, used))
    used = places(without)
    rest = look_up(whole.per_set, used) - look_up(per_set, used) * look_up(passed, used)
    return {name: whole.per_value[name] - events for name, events in snapshot.per_value(names, used, rest).items()}


def shares(values: Sequence[str | None], events: Ints, limit: int | None = None) -> tuple[Share, ...]:
    """The values that have events, commonest first. Of equals, the one seen first leads."""
    codes = np.argsort(-events, kind="stable")[: np.count_nonzero(events)][:limit]
    return tuple(Share(values[code], count) for code, count in zip(codes.tolist(), events[codes].tolist(), strict=True))


def events_per_day(selection: Selection, days: int, bins: Ints, size: int) -> Ints:
    """One row for each bin, with a count for each of the last UTC days."""
    start_s = (int(time.time()) // DAY_S - days + 1) * DAY_S
    recent = places(selection.time_s >= start_s)
    day = (look_up(selection.time_s, recent) - np.uint32(start_s)) // np.uint32(DAY_S)
    np.minimum(day, days - 1, out=day)  # another collector's clock may already be in tomorrow
    at = cells(look_up(bins, recent), day, days, size * days)
    return total_per(at, look_up(selection.count, recent), size * days).reshape(size, days)


def day_counts(selection: Selection) -> tuple[DayCount, ...]:
    today = int(time.time()) // DAY_S
    day = np.minimum(selection.time_s.astype(np.uint32, copy=False) // np.uint32(DAY_S), today)
    counts = total_per_run(day, selection.count, today + 1)[-CHART_DAYS:].tolist()
    first = date(1970, 1, 1) + timedelta(days=today - CHART_DAYS + 1)
    return tuple(DayCount(first + timedelta(days=place), events) for place, events in enumerate(counts))


def _statuses(snapshot: Snapshot, where: Filter, shown: Flags) -> dict[str, int]:
    known = snapshot.groups
    states = known.state[events_per_group(select_facts(snapshot, where), where, shown) > 0]
    return {status: int(np.isin(states, wanted).sum()) for status, wanted in STATES.items()}
