"""Counts across groups: one facet against another, and everything under one filter."""

from collections import Counter

from sqlalchemy import select

from tensortriage_collector.counting.cache import reading
from tensortriage_collector.counting.file import among
from tensortriage_collector.counting.filters import EVERYTHING, Filter
from tensortriage_collector.counting.rollups import Rollup
from tensortriage_collector.counting.selection import Selection, checked_facet
from tensortriage_collector.counting.tables import UNKNOWN
from tensortriage_collector.errors import Invalid
from tensortriage_collector.queries.axes import shown_values
from tensortriage_collector.queries.facets import SIDEBAR_FACETS, day_counts, events_per_value, facet_shares
from tensortriage_collector.queries.listing import totals
from tensortriage_collector.queries.rates import overall_rate, rates, usage_of
from tensortriage_collector.store.results import Cell, Holdings, Matrix, Summary
from tensortriage_collector.store.schema import projects
from tensortriage_collector.store.store import Store


class _Axis:
    """The values of a facet that are shown, by events and then by attempts."""

    def __init__(self, selection: Selection, name: str, cells: str, usage: list[tuple[int, int, int]]) -> None:
        """`usage` has the code, the failures and the attempts of each cell."""
        events = Counter(dict(selection.rows(f"SELECT {name}, sum(events) FROM {cells} GROUP BY ALL")))
        attempts: Counter[int] = Counter()
        for code, _, count in usage:
            attempts[code] += count
        used = sorted(events + attempts, key=lambda code: (-events[code], -attempts[code], code))
        codes = shown_values([code for code in used if code != UNKNOWN], usage) + [UNKNOWN] * (UNKNOWN in used)
        self.values = {code: selection.values(name)[code] for code in codes}
        self.left_out = len(used) - len(codes)


def matrix(
    store: Store, project_id: int, rows: str = "gpu", columns: str = "format", where: Filter = EVERYTHING
) -> Matrix:
    if checked_facet(rows) == checked_facet(columns):
        raise Invalid("Choose two different facets for the rows and the columns.")
    axes = f"{rows}, {columns}"
    per_cell = f"SELECT {axes}, sum(count) AS events, count(DISTINCT install) AS installs FROM hits GROUP BY ALL"
    per_group = f"SELECT {axes}, root, sum(count) AS events FROM hits GROUP BY ALL"
    with reading(store, project_id, where) as (_, selection):
        cells = selection.rolled_up(Rollup(per_cell, (rows, columns), ("events", "installs")))
        groups = selection.rolled_up(Rollup(per_group, (rows, columns, "root")))
        usage = usage_of(selection, rows, columns)
        used = selection.rows(f"SELECT {axes}, sum(failed), sum(attempts) FROM {usage} GROUP BY ALL")
        down = _Axis(selection, rows, cells, [(y, failed, attempts) for y, _, failed, attempts in used])
        across = _Axis(selection, columns, cells, [(x, failed, attempts) for _, x, failed, attempts in used])
        shown = f"{among(rows, down.values)} AND {among(columns, across.values)}"
        found = selection.rows(f"""
            SELECT {axes}, events, installs, groups
            FROM {cells} JOIN (SELECT {axes}, count(*) AS groups FROM {groups} GROUP BY ALL) USING ({axes})
            WHERE {shown}
        """)
        cell_rates = rates(selection, f"(FROM {usage} WHERE {shown})", rows, columns) if used else {}
        rate = overall_rate(selection, usage) if used else None
    counts = dict.fromkeys(cell_rates, (0, 0, 0)) | {row[:2]: row[2:] for row in found}
    return Matrix(
        rows=tuple(down.values.values()),
        columns=tuple(across.values.values()),
        cells=tuple(
            Cell(row=row, column=column, events=at[0], installs=at[1], groups=at[2], rate=cell_rates.get((y, x)))
            for y, row in down.values.items()
            for x, column in across.values.items()
            if (at := counts.get((y, x)))
        ),
        rows_left_out=down.left_out,
        columns_left_out=across.left_out,
        rate=rate,
        complete_from=selection.complete_from,
    )


def holdings(store: Store, project_id: int) -> Holdings:
    with reading(store, project_id) as (connection, everything):
        body_bytes = connection.execute(select(projects.c.stored_bytes).where(projects.c.id == project_id)).scalar_one()
        return Holdings(body_bytes=body_bytes, facts=everything.copy.progress.facts)


def summary(store: Store, project_id: int, where: Filter = EVERYTHING) -> Summary:
    with reading(store, project_id, where) as (_, selection):
        return Summary(
            totals=totals(selection),
            days=day_counts(events_per_value(selection, ["day"])),
            facets=facet_shares(selection, events_per_value(selection, SIDEBAR_FACETS), SIDEBAR_FACETS),
            rate=overall_rate(selection, usage_of(selection)),
            complete_from=selection.complete_from,
        )
