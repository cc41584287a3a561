"""Applies a filter to a project's facts, and runs SQL over what passes."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any

from sqlalchemy import Connection, select

from tensortriage_collector.counting.file import among
from tensortriage_collector.counting.filters import EVERYTHING, Filter
from tensortriage_collector.counting.loading import Copy
from tensortriage_collector.counting.rollups import Rollup
from tensortriage_collector.counting.tables import IGNORED, OPEN, REGRESSED, RESOLVED
from tensortriage_collector.counting.views import EARLIEST, LATEST, View
from tensortriage_collector.errors import Invalid
from tensortriage_collector.store.schema import groups
from tensortriage_collector.store.search.finding import find_groups
from tensortriage_core.facets import FACETS
from tensortriage_core.records import clip_text

DAY_S = 86_400
STATES = {"open": (OPEN, REGRESSED), "regressed": (REGRESSED,), "resolved": (RESOLVED,), "ignored": (IGNORED,)}


@dataclass(frozen=True, slots=True)
class Selection:
    """The facts that pass a filter. Use it only inside the `reading` that gave it."""

    copy: Copy
    complete_from_s: int | None
    where: Filter = EVERYTHING
    sought: str = "true"  # the condition on groups, but for their status
    topic: str = ""
    searched: dict[str, str] = field(default_factory=dict)  # the condition for each search of this reading

    @property
    def view(self) -> View:
        where, progress = self.where, self.copy.progress
        asked = sorted((checked_facet(name), values) for name, values in where.facets.items())
        facets = [among(name, self.copy.codes.matching(name, values)) for name, values in asked if values]
        return View(
            number=progress.number,
            revision=progress.revision,
            groups=f"{self.sought} AND {among('state', _states(where.status))}" if where.status else self.sought,
            facets=" AND ".join(facets) or "true",
            since_s=int(where.since.timestamp()) if where.since else EARLIEST,
            until_s=math.ceil(where.until.timestamp()) if where.until else LATEST,
        )

    @property
    def complete_from(self) -> datetime | None:
        """None, unless a limit has cut into the filter's period."""
        start_s, since = self.complete_from_s, self.where.since
        if start_s is None or (since and since.timestamp() >= start_s):
            return None
        return datetime.fromtimestamp(start_s, timezone.utc)

    def passing(self, record: Connection, where: Filter) -> "Selection":
        tests, project_id = [self.sought], self.copy.project_id
        if where.assignee:
            assigned = groups.c.project_id == project_id, groups.c.assignee == clip_text(where.assignee)
            tests.append(among("root", record.scalars(select(groups.c.id).where(*assigned))))
        if where.search.strip():
            if where.search not in self.searched:
                self.searched[where.search] = among("root", find_groups(record, project_id, where.search))
            tests.append(self.searched[where.search])
        return replace(self, where=where, sought=" AND ".join(tests))

    def but(self, **parts: Any) -> "Selection":
        """With another status, other facets or other times."""
        return replace(self, where=replace(self.where, **parts))

    def of_roots(self, roots: Collection[int], topic: str) -> "Selection":
        """Only these groups, whatever their status. A `topic` should name much the same groups every time."""
        return replace(self.but(status=None), sought=among("root", roots), topic=f"{self._topic} {topic}")

    def values(self, facet: str) -> dict[int, str | None]:
        return self.copy.codes.values[facet]

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Run SQL, which may read the tables, and the facts as `hits` and the groups as `shown`."""
        return self.copy.file.run(self._with_names(sql))

    def keep(self, name: str, sql: str) -> int:
        """Keep the result of such SQL as a table for the next statements, and count its rows."""
        return int(self.copy.file.value(f"CREATE OR REPLACE TEMP TABLE {name} AS {self._with_names(sql)}"))

    def rolled_up(self, rollup: Rollup) -> str:
        """What SQL can select the rollup from."""
        return self.copy.rollups.table(rollup, self.view, self._topic, self.copy.progress.facts)

    def _with_names(self, sql: str) -> str:
        view = self.view
        names = f"WITH hits AS NOT MATERIALIZED {view.hits(sql)}, shown AS NOT MATERIALIZED {view.shown}"
        return names + (f", {sql.strip().removeprefix('WITH')}" if sql.strip().startswith("WITH") else f" {sql}")

    @property
    def _topic(self) -> str:
        where = self.where
        days_ago = [bound and round((time.time() - bound.timestamp()) / DAY_S) for bound in (where.since, where.until)]
        return repr((self.topic, where.status, where.assignee, where.search, days_ago))


def checked_facet(name: str) -> str:
    if name not in FACETS:
        raise Invalid(f"There is no facet {name!r}. Use one of: {', '.join(FACETS)}.")
    return name


def _states(status: str) -> tuple[int, ...]:
    if status not in STATES:
        raise Invalid(f"There is no status {status!r}. Use one of: {', '.join(STATES)}.")
    return STATES[status]
