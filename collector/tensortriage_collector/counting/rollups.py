"""Keeps the results of the counts that pages ask for, and brings each up to date when it is asked for again.

A rollup is a sum over installs: each install adds its own events, and 1 to a count of distinct installs. So when some
facts enter or leave a view, one can count their installs in the old view and the new, and add the difference.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from tensortriage_collector.counting.file import CacheFile, text
from tensortriage_collector.counting.views import View, columns_in

MIN_FACTS = 20_000  # a smaller project is counted afresh sooner than a rollup is updated
MAX_KEPT = 300  # for one project; the one asked for longest ago goes first
MAX_AT_ONCE = 11_000_000  # facts whose distinct installs can be counted in the default memory
MAX_CHANGED_SHARE = 0.03  # of the facts; past it, counting afresh is quicker
MAX_UNWRITTEN = 2_000  # new rows that are added to a plain sum as it is read, which is quicker than writing them in


@dataclass(frozen=True, slots=True)
class Rollup:
    sql: str  # reads `hits`, and gives a row of totals for each combination of the keys
    keys: tuple[str, ...]
    totals: tuple[str, ...] = ("events",)  # `events` first. Counting distinct things is right only for `installs`.
    bulk_sql: str = ""  # gives the same, sooner if the facts are many

    def over(self, view: View, facts: str = "facts") -> str:
        return self.of(view.hits(self.sql, facts))

    def of(self, hits: str) -> str:
        totals = ", ".join(f"{total}::BIGINT AS {total}" for total in self.totals)
        counted = f"WITH hits AS NOT MATERIALIZED {hits} {self.sql}"
        return f"(SELECT {', '.join(self.keys)}, {totals} FROM ({counted}) WHERE events != 0)"


class Rollups:
    def __init__(self, file: CacheFile) -> None:
        self._file = file
        self._kept = {name: View(**json.loads(covers)) for name, covers in file.run("FROM rollups")}

    def table(self, rollup: Rollup, view: View, topic: str, facts: int) -> str:
        """What to select the rollup from. Views with one `topic` are expected to differ little, and share a table."""
        if facts < MIN_FACTS:
            return rollup.over(view)
        name = "rollup_" + hashlib.sha256(f"{rollup} {view.facets} {topic}".encode()).hexdigest()[:24]
        old = self._kept.pop(name, None)
        if old and "installs" not in rollup.totals and _has_only_gained_few(old, view):
            self._kept[name] = old
            return _with_facts_after(old.number, name, rollup, view)
        if old != view:
            with self._file.transaction():
                if old is None or not self._update(name, rollup, old, view, int(facts * MAX_CHANGED_SHARE)):
                    self._count_afresh(name, replace(rollup, sql=rollup.bulk_sql or rollup.sql), view, facts)
                self._file.run(f"""
                    DELETE FROM rollups WHERE name = '{name}';
                    INSERT INTO rollups VALUES ('{name}', {text(json.dumps(asdict(view)))})
                """)
                if len(self._kept) >= MAX_KEPT:
                    self._drop(next(iter(self._kept)))
        self._kept[name] = view
        return name

    def drop_all(self) -> None:
        for name in list(self._kept):
            self._drop(name)

    def _drop(self, name: str) -> None:
        self._file.run(f"DROP TABLE {name}; DELETE FROM rollups WHERE name = '{name}'")
        del self._kept[name]

    def _count_afresh(self, name: str, rollup: Rollup, view: View, facts: int) -> None:
        """DuckDB cannot spill all of a count of distinct installs, so a large one takes a share of them at a time."""
        shares = 1
        if facts > MAX_AT_ONCE and "installs" in rollup.totals:
            shares += self._file.value(f"SELECT count(*) FROM {view.hits('install')}") // MAX_AT_ONCE
        first, *rest = (f"(FROM facts WHERE hash(install) % {shares} = {share})" for share in range(shares))
        self._file.run(f"CREATE OR REPLACE TABLE {name} AS FROM {rollup.over(view, first if rest else 'facts')}")
        for share in rest:
            self._add(name, rollup, rollup.over(view, share))

    def _update(self, name: str, rollup: Rollup, old: View, new: View, most: int) -> bool:
        """False if more than `most` facts have changed."""
        needed = f"SELECT {columns_in(rollup.sql + ' ' + new.facets)} FROM facts"
        parts = (f"({needed} WHERE {new.facets} AND {change} LIMIT {most + 1})" for change in _changes(old, new))
        changes = " UNION ".join(parts)
        changed = changes and self._file.value(f"CREATE OR REPLACE TEMP TABLE changed AS {changes}")
        if not changed or changed > most:
            return not changed
        if "installs" in rollup.totals:
            self._file.run(f"CREATE OR REPLACE TEMP TABLE changed AS {needed} SEMI JOIN changed USING (install)")
        self._add(name, rollup, _difference(rollup, old, new))
        return True

    def _add(self, name: str, rollup: Rollup, difference: str) -> None:
        added = ", ".join(f"{total} = kept.{total} + difference.{total}" for total in rollup.totals)
        self._file.run(f"""
            MERGE INTO {name} AS kept USING {difference} AS difference
            USING ({", ".join(rollup.keys)})
            WHEN MATCHED AND kept.events + difference.events = 0 THEN DELETE
            WHEN MATCHED THEN UPDATE SET {added}
            WHEN NOT MATCHED THEN INSERT
        """)


def _has_only_gained_few(old: View, new: View) -> bool:
    return old == replace(new, number=old.number) and 0 < new.number - old.number <= MAX_UNWRITTEN


def _with_facts_after(number: int, name: str, rollup: Rollup, view: View) -> str:
    keys, gained = ", ".join(rollup.keys), rollup.over(view, f"(FROM facts WHERE number > {number})")
    return f"""(
        SELECT {keys}, coalesce(kept.events, 0) + coalesce(gained.events, 0) AS events
        FROM {name} AS kept FULL JOIN {gained} AS gained USING ({keys})
    )"""


def _difference(rollup: Rollup, old: View, new: View) -> str:
    """What the table `changed` adds to a rollup in the new view, less what it added in the old."""
    if "installs" not in rollup.totals:
        after, before = (view.hits(rollup.sql, "changed") for view in (new, old))
        return rollup.of(f"(FROM {after} UNION ALL SELECT * REPLACE (-count AS count) FROM {before})")
    after, before = (rollup.over(view, "changed") for view in (new, old))
    totals = ", ".join(f"sum(sign * {total}) AS {total}" for total in rollup.totals)
    signed = f"SELECT *, 1 AS sign FROM {after} UNION ALL SELECT *, -1 FROM {before}"
    return f"(SELECT {', '.join(rollup.keys)}, {totals} FROM ({signed}) GROUP BY ALL)"


def _changes(old: View, new: View) -> Iterator[str]:
    """Conditions, one of which holds for each fact that the views count differently."""
    if old.number != new.number:
        yield f"number > {old.number} AND group_id IN (SELECT id FROM {new.shown})"
    for bounds in (old.since_s, new.since_s), (old.until_s, new.until_s):
        if min(bounds) != max(bounds):
            yield f"time_s >= {min(bounds)} AND time_s < {max(bounds)}"
    if (old.revision, old.groups) != (new.revision, new.groups):
        before, after = (f"SELECT id, root FROM {view.shown}" for view in (old, new))
        yield f"group_id IN (SELECT id FROM (({before} EXCEPT {after}) UNION ALL ({after} EXCEPT {before})))"
