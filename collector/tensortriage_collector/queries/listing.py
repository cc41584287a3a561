"""The ranked list of groups."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from typing import get_args

from sqlalchemy import Connection

from tensortriage_collector.counting.cache import reading
from tensortriage_collector.counting.filters import EVERYTHING, Filter, Sort
from tensortriage_collector.counting.rollups import Rollup
from tensortriage_collector.counting.selection import DAY_S, Selection
from tensortriage_collector.errors import Invalid
from tensortriage_collector.queries.facets import (
    Events,
    events_per_group_and_value,
    expired_per_group,
    facet_shares,
    last_days,
)
from tensortriage_collector.queries.groups import read_groups, utc_time
from tensortriage_collector.queries.paging import checked_limit, cursor_at, ranked
from tensortriage_collector.store.results import Group, GroupPage, GroupRow, Totals
from tensortriage_collector.store.store import Store

GROUPS_PER_PAGE = 25
TREND_DAYS = 30
TOP_VALUES = 3

_WEEK_S = 7 * DAY_S
_TOP_FACETS = ["cause", "gpu", "format"]
_RANKING = ("score", "events", "root")
_REACH = Rollup(
    """
    SELECT root, sum(count) AS events, count(DISTINCT install) AS installs FROM hits GROUP BY root
    UNION ALL SELECT 0, sum(count), count(DISTINCT install) FROM hits  -- all groups together
    """,
    ("root",),
    ("events", "installs"),
)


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
    if sort not in get_args(Sort):
        raise Invalid(f"There is no order {sort!r}. Use one of: {', '.join(get_args(Sort))}.")
    with reading(store, project_id, where) as (connection, selection):
        found = _ranking(selection, sort, cursor, limit + 1)
        reach = {root: (events, installs) for _, events, root, installs in found[:limit]}
        listed = selection.of_roots(reach, f"{sort} {limit} {cursor}")
        return GroupPage(
            groups=group_rows(connection, listed, reach, events_per_group_and_value(listed, [*_TOP_FACETS, "day"])),
            next=cursor_at(found[limit - 1][:3]) if len(found) > limit else None,
            totals=totals(selection),
            complete_from=selection.complete_from,
        )


def reach_of(selection: Selection) -> str:
    """What to select each group's `events` and `installs` from. The `root` 0 has the installs of all together."""
    return f"""(
        SELECT root, coalesce(kept.events, 0) + coalesce(expired.events, 0) AS events, coalesce(installs, 0) AS installs
        FROM {selection.rolled_up(_REACH)} AS kept FULL JOIN {expired_per_group(selection)} AS expired USING (root)
    )"""


def totals(selection: Selection) -> Totals:
    [(groups, events, installs)] = selection.rows(f"""
        SELECT count(*) FILTER (root > 0), sum(events) FILTER (root > 0), sum(installs) FILTER (root = 0)
        FROM {reach_of(selection)}
    """)
    return Totals(groups=groups, events=events or 0, installs=installs or 0)


def group_rows(
    connection: Connection, listed: Selection, reach: dict[int, tuple[int, int]], per_value: Mapping[int, Events]
) -> tuple[GroupRow, ...]:
    """`reach` has each group's events and installs, in the order of the rows."""
    growth = dict(listed.rows(_growth()))
    seen = _first_and_last(listed, [per_value[root]["day"] for root in reach]) if listed.where.narrows_events else {}
    groups, rows = read_groups(connection, reach), []
    for root, (events, installs) in reach.items():
        counted = per_value[root]
        values = {field.name: getattr(groups[root], field.name) for field in fields(Group)}
        values["events"] = events
        values |= zip(("first_seen", "last_seen"), map(utc_time, seen.get(root, ())), strict=False)
        causes, gpus, formats = (
            tuple(share for share in shares if share.value is not None)[:TOP_VALUES]
            for shares in facet_shares(listed, counted, _TOP_FACETS).values()
        )
        row = GroupRow(
            **values,
            installs=installs,
            cause=causes[0].value if causes else None,
            trend=tuple(last_days(counted["day"], TREND_DAYS).values()),
            growth=growth.get(root, 0),
            gpus=gpus,
            formats=formats,
        )
        rows.append(row)
    return tuple(rows)


def _first_and_last(listed: Selection, days: Sequence[Collection[int]]) -> dict[int, list[int]]:
    """Each group's first and last time. The `days` of each say which stretch between them need not be read."""
    before_s = (max(map(min, days), default=0) + 1) * DAY_S
    after_s = min(map(max, days), default=0) * DAY_S
    ends = f"FROM hits WHERE time_s < {before_s} UNION ALL FROM hits WHERE time_s >= {max(before_s, after_s)}"
    return {
        root: times for root, *times in listed.rows(f"SELECT root, min(time_s), max(time_s) FROM ({ends}) GROUP BY 1")
    }


def _ranking(selection: Selection, sort: Sort, cursor: str | None, limit: int) -> Sequence[tuple[int, ...]]:
    """Rows of score, events, group and installs."""

    def ranked_by(score: str, source: str = "") -> Sequence[tuple[int, ...]]:
        scored = f"SELECT {score} AS score, events, root, installs FROM {reach_of(selection)} {source} WHERE root > 0"
        return selection.rows(f"FROM ({scored}) {ranked(_RANKING, cursor, limit)}")

    if sort == "growth":
        return ranked_by("coalesce(growth, 0)", f"LEFT JOIN ({_growth()}) USING (root)")
    if sort != "recent":
        return ranked_by(sort)
    last_seen = "SELECT root, max(time_s) AS last_s FROM hits WHERE time_s >= {} GROUP BY root"
    for days in 1, 8:  # a busy project fills the page from these, and the older facts are never read
        found = ranked_by("last_s", f"JOIN ({last_seen.format(int(time.time()) - days * DAY_S)}) USING (root)")
        if len(found) == limit:
            return found
    return ranked_by("coalesce(last_s, 0)", f"LEFT JOIN ({last_seen.format(0)}) USING (root)")


def _growth() -> str:
    week_ago = int(time.time()) - _WEEK_S
    return f"""
        SELECT root, sum(if(time_s > {week_ago}, count, -count)) AS growth
        FROM hits WHERE time_s > {week_ago - _WEEK_S} GROUP BY root
    """
