"""The ranked list of groups."""

import time
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cached_property

import numpy as np
from sqlalchemy import Connection

from tensortriage_collector.counting.arrays import Flags, Ints, cells, look_up, total_per
from tensortriage_collector.counting.filters import EVERYTHING, Filter, Sort
from tensortriage_collector.counting.selection import Selection, select_facts, shown_groups
from tensortriage_collector.errors import Invalid
from tensortriage_collector.queries.facets import DAY_S, events_per_day, events_per_group, shares
from tensortriage_collector.queries.groups import read_groups, utc_time
from tensortriage_collector.queries.paging import checked_limit, cursor_at, ranked
from tensortriage_collector.store.results import Group, GroupPage, GroupRow, Share, Totals
from tensortriage_collector.store.store import Store

TREND_DAYS = 30
TOP_VALUES = 3

_WEEK_S = 7 * DAY_S


class Tally:
    """The events and installs of each shown group under one filter."""

    def __init__(self, selection: Selection, where: Filter, shown: Flags) -> None:
        self.selection, self.narrowed, self._shown = selection, where.narrows_events, shown
        self.events = events_per_group(selection, where, shown)

    @cached_property
    def installs(self) -> Ints:
        return self.selection.installs_per_root()

    def totals(self) -> Totals:
        groups = int(np.count_nonzero(self.events))
        return Totals(groups=groups, events=int(self.events.sum()), installs=self.selection.installs(self._shown))


def list_groups(
    store: Store,
    project_id: int,
    where: Filter = EVERYTHING,
    *,
    sort: Sort = "installs",
    limit: int = 50,
    cursor: str | None = None,
) -> GroupPage:
    checked_limit(limit)
    if sort not in _SCORES:
        raise Invalid(f"There is no order {sort!r}. Use one of: {', '.join(_SCORES)}.")
    with store.indexes.reading(project_id) as (connection, snapshot):
        shown = shown_groups(connection, snapshot, where)
        tally = Tally(select_facts(snapshot, where), where, shown)
        hit = np.flatnonzero(tally.events)
        keys = [key.take(hit) for key in (_SCORES[sort](tally), tally.events, snapshot.groups.id)]
        order = ranked(keys, cursor)
        return GroupPage(
            groups=group_rows(connection, tally, hit.take(order[:limit])),
            next=cursor_at(keys, order[limit - 1]) if len(order) > limit else None,
            totals=tally.totals(),
        )


def group_rows(connection: Connection, tally: Tally, roots: Ints) -> tuple[GroupRow, ...]:
    known, size = tally.selection.snapshot.groups, len(roots)
    lines = np.full(len(known), size, np.uint16)
    lines[roots] = np.arange(size)
    lines = lines.take(known.root)
    listed = tally.selection.of_groups(lines < size)
    line = look_up(lines, listed.group)
    trends, growth = events_per_day(listed, TREND_DAYS, line, size), _growth(listed, line, size)
    causes, gpus, formats = (_top_values(listed, name, line, size) for name in ("cause", "gpu", "format"))
    picks = {"first_seen": np.minimum, "last_seen": np.maximum} if tally.narrowed else {}
    seen = {name: _extreme(pick, listed, line, size).tolist() for name, pick in picks.items()}
    groups = read_groups(connection, known.id.take(roots).tolist())
    rows = []
    for place, root in enumerate(roots):
        group = groups[int(known.id[root])]
        values = {field.name: getattr(group, field.name) for field in fields(Group)}
        values |= {name: utc_time(times[place]) for name, times in seen.items()} | {"events": int(tally.events[root])}
        row = GroupRow(
            **values,
            installs=int(tally.installs[root]),
            cause=causes[place][0].value if causes[place] else None,
            trend=tuple(trends[place].tolist()),
            growth=int(growth[place]),
            gpus=gpus[place],
            formats=formats[place],
        )
        rows.append(row)
    return tuple(rows)


def _top_values(listed: Selection, name: str, line: Ints, size: int) -> Sequence[tuple[Share, ...]]:
    facet = listed.snapshot.facets[name]
    width = len(facet.values)
    bins = cells(line, look_up(facet.of_set, listed.facet_set), width, size * width)
    counts = total_per(bins, listed.count, size * width)
    return [shares(facet.values[1:], row[1:], TOP_VALUES) for row in counts.reshape(size, width)]


def _growth(selection: Selection, bins: Ints, size: int) -> Ints:
    week_ago = int(time.time()) - _WEEK_S
    recent = np.flatnonzero(selection.time_s > week_ago - _WEEK_S)
    signs = np.where(selection.time_s.take(recent) > week_ago, 1, -1)
    return total_per(bins.take(recent), selection.count.take(recent) * signs, size)


def _extreme(pick: np.ufunc, selection: Selection, bins: Ints, size: int) -> Ints:
    times = selection.time_s
    extremes = np.full(size, times.max(initial=0) if pick is np.minimum else 0, times.dtype)
    pick.at(extremes, bins, times)
    return extremes


_SCORES: dict[str, Callable[[Tally], Ints]] = {
    "installs": lambda tally: tally.installs,
    "events": lambda tally: tally.events,
    "recent": lambda tally: _extreme(np.maximum, tally.selection, tally.selection.root, len(tally.events)),
    "growth": lambda tally: _growth(tally.selection, tally.selection.root, len(tally.events)),
}
