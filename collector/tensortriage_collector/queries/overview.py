"""Counts across groups: one facet against another, and everything under one filter."""

from collections.abc import Iterable

import numpy as np

from tensortriage_collector.counting.arrays import Ints, distinct_per, look_up, total_per
from tensortriage_collector.counting.filters import EVERYTHING, Filter
from tensortriage_collector.counting.selection import checked_facet, select_facts, select_usage, shown_groups
from tensortriage_collector.counting.snapshot import UNKNOWN, Facet, Snapshot
from tensortriage_collector.errors import Invalid
from tensortriage_collector.queries.axes import shown_values
from tensortriage_collector.queries.facets import SIDEBAR_FACETS, day_counts, events_per_value, facet_shares
from tensortriage_collector.queries.listing import Tally
from tensortriage_collector.queries.rates import bounded_rate
from tensortriage_collector.store.results import Cell, Matrix, Rate, Summary
from tensortriage_collector.store.store import Store
from tensortriage_collector.store.writing.batch import USAGE_FACETS


class _Axis:
    """The values of a facet that are shown, by events and then by attempts. All others share one last, hidden place."""

    def __init__(self, facet: Facet, events: Ints, attempts: Ints, cells: Iterable[tuple[int, int, int]]) -> None:
        used = [code for code in np.lexsort((-attempts, -events)).tolist() if events[code] or attempts[code]]
        named = [code for code in used if code != UNKNOWN]
        codes = shown_values(named, cells) + [UNKNOWN] * (UNKNOWN in used)
        places = np.full(len(facet.values), len(codes), np.uint16)
        places[codes] = np.arange(len(codes))
        self.values = tuple(facet.values[code] for code in codes)
        self.left_out = len(used) - len(codes)
        self.size = len(codes) + 1
        self.of_set = look_up(places, facet.of_set)


def matrix(
    store: Store, project_id: int, rows: str = "gpu", columns: str = "format", where: Filter = EVERYTHING
) -> Matrix:
    if checked_facet(rows) == checked_facet(columns):
        raise Invalid("Choose two different facets for the rows and the columns.")
    with store.indexes.reading(project_id) as (connection, snapshot):
        selection = select_facts(snapshot, where).of_groups(shown_groups(connection, snapshot, where))
    usage, used = snapshot.usage, _usage_rows(snapshot, where, rows, columns)
    used_sets, axes = usage.facet_set.take(used), (rows, columns)
    events_by = events_per_value(snapshot, selection.events_per_set, axes)
    attempts_by = snapshot.per_value(axes, used_sets, _attempts(snapshot, used))
    down, across = (
        _Axis(snapshot.facets[name], events_by[name], attempts_by[name], _usage_cells(snapshot, used, name, other))
        for name, other in (axes, axes[::-1])
    )
    size, cell_of_set = down.size * across.size, down.of_set * across.size + across.of_set
    bins = look_up(cell_of_set, selection.facet_set)
    events, installs = total_per(bins, selection.count, size), distinct_per(bins, selection.install, size)
    groups = distinct_per(bins, selection.root, size)
    rates = _rates(snapshot, used, cell_of_set.take(used_sets), size)
    cells = (
        Cell(
            row=row,
            column=column,
            events=int(events[at]),
            installs=int(installs[at]),
            groups=int(groups[at]),
            rate=rates[at],
        )
        for y, row in enumerate(down.values)
        for at, column in enumerate(across.values, y * across.size)
        if events[at] or rates[at]
    )
    return Matrix(
        rows=down.values,
        columns=across.values,
        cells=tuple(cells),
        rows_left_out=down.left_out,
        columns_left_out=across.left_out,
        rate=_overall_rate(snapshot, used),
    )


def summary(store: Store, project_id: int, where: Filter = EVERYTHING) -> Summary:
    with store.indexes.reading(project_id) as (connection, snapshot):
        shown = shown_groups(connection, snapshot, where)
    selection = select_facts(snapshot, where).of_groups(shown)
    return Summary(
        totals=Tally(selection, where, shown).totals(),
        days=day_counts(selection),
        facets=facet_shares(snapshot, selection.events_per_set, SIDEBAR_FACETS),
        rate=_overall_rate(snapshot, _usage_rows(snapshot, where)),
    )


def _usage_rows(snapshot: Snapshot, where: Filter, *axes: str) -> Ints:
    """Nothing, if the question names what usage does not record. A rate does not depend on the groups' status."""
    named = {*axes, *(name for name, values in where.facets.items() if values)}
    answerable = named <= set(USAGE_FACETS) and not where.search.strip() and not where.assignee
    return select_usage(snapshot, where) if answerable else np.empty(0, np.intp)


def _attempts(snapshot: Snapshot, used: Ints) -> Ints:
    return snapshot.usage.succeeded.take(used).astype(np.int64) + snapshot.usage.failed.take(used)


def _usage_cells(snapshot: Snapshot, used: Ints, name: str, other: str) -> Iterable[tuple[int, int, int]]:
    """For each pair of the two facets' values: the code of the first, its failures and its attempts."""
    sets, width = snapshot.usage.facet_set.take(used), len(snapshot.facets[other].values)
    first, second = (snapshot.facets[facet].of_set.take(sets).astype(np.int64) for facet in (name, other))
    pairs, bins = np.unique(first * width + second, return_inverse=True)
    totals = (total_per(bins, of, len(pairs)) for of in (snapshot.usage.failed.take(used), _attempts(snapshot, used)))
    return zip((pairs // width).tolist(), *(total.tolist() for total in totals), strict=True)


def _rates(snapshot: Snapshot, used: Ints, bins: Ints, size: int) -> list[Rate | None]:
    usage = snapshot.usage
    pairs, first, of_row = np.unique(
        bins.astype(np.int64) << 32 | usage.install.take(used), return_index=True, return_inverse=True
    )
    failed, attempts = (
        total_per(of_row, of, len(pairs)) for of in (usage.failed.take(used), _attempts(snapshot, used))
    )
    installs = np.column_stack([usage.address.take(used).take(first).astype(np.int64), failed, attempts])
    return [bounded_rate(rows.tolist()) for rows in np.split(installs, np.searchsorted(pairs >> 32, range(1, size)))]


def _overall_rate(snapshot: Snapshot, used: Ints) -> Rate | None:
    return _rates(snapshot, used, np.zeros(len(used), np.uint8), 1)[0]
