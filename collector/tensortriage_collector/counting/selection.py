"""Applies a filter to a snapshot, and counts what passes."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce

import numpy as np
from sqlalchemy import Connection, select

from tensortriage_collector.counting.arrays import Flags, Ints, distinct_per, look_up, places, present, total_per
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.counting.snapshot import IGNORED, OPEN, REGRESSED, RESOLVED, Snapshot
from tensortriage_collector.errors import Invalid
from tensortriage_collector.store.schema import groups
from tensortriage_collector.store.search.finding import find_groups
from tensortriage_core.facets import FACETS, normalize
from tensortriage_core.records import clip_text

STATES = {"open": (OPEN, REGRESSED), "regressed": (REGRESSED,), "resolved": (RESOLVED,), "ignored": (IGNORED,)}


class Selection:
    """Some of a snapshot's facts. A column is gathered when first used."""

    def __init__(self, snapshot: Snapshot, passed: Flags) -> None:
        self.snapshot = snapshot
        self._passed = passed
        self._size = int(np.count_nonzero(passed))
        self._is_most = 2 * self._size > len(passed)  # then it is quicker to take the rest off the rollups

    def of_groups(self, shown: Flags) -> "Selection":
        if shown.all():
            return self
        codes, group = np.flatnonzero(shown), self.snapshot.facts.group
        passed = group == int(codes[0]) if len(codes) == 1 else look_up(shown, group)
        return Selection(self.snapshot, self._passed & passed)

    @cached_property
    def _rows(self) -> Ints:
        return places(self._passed)

    def _gather(self, column: Ints) -> Ints:
        return column if self._size == len(column) else look_up(column, self._rows)

    @cached_property
    def number(self) -> Ints:
        return self._gather(self.snapshot.facts.number)

    @cached_property
    def group(self) -> Ints:
        return self._gather(self.snapshot.facts.group)

    @cached_property
    def root(self) -> Ints:
        return look_up(self.snapshot.groups.root, self.group)

    @cached_property
    def facet_set(self) -> Ints:
        return self._gather(self.snapshot.facts.facet_set)

    @cached_property
    def member(self) -> Ints:
        return self._gather(self.snapshot.facts.member)

    @cached_property
    def install(self) -> Ints:
        return look_up(self.snapshot.members.install, self.member)

    @cached_property
    def time_s(self) -> Ints:
        return self._gather(self.snapshot.facts.time_s)

    @cached_property
    def count(self) -> Ints:
        return self._gather(self.snapshot.facts.count)

    @cached_property
    def _rest(self) -> "Selection":
        return Selection(self.snapshot, ~self._passed)

    @cached_property
    def _members(self) -> Flags:
        whole = self.snapshot.rollups.per_member
        if not self._is_most:
            return present(self.member, len(whole))
        left = whole.copy()
        np.subtract.at(left, self._rest.member, np.int32(1))
        return left > 0

    def _events_per(self, name: str, whole: Ints) -> Ints:
        counted = self._rest if self._is_most else self
        events = total_per(getattr(counted, name), counted.count, len(whole))
        return np.subtract(whole, events, out=events) if self._is_most else events

    @cached_property
    def events_per_root(self) -> Ints:
        known = self.snapshot.groups
        return total_per(known.root, self._events_per("group", self.snapshot.rollups.per_group), len(known))

    @cached_property
    def events_per_set(self) -> Ints:
        return self._events_per("facet_set", self.snapshot.rollups.per_set)

    def installs_per_root(self) -> Ints:
        known, members = self.snapshot.groups, self.snapshot.members
        installs = total_per(members.group, self._members.view(np.uint8), len(known))
        merged = (np.bincount(known.root, minlength=len(known)) > 1).take(known.root)
        if merged.any():  # one install may have hit several of the groups that were merged
            shared = np.flatnonzero(self._members & look_up(merged, members.group))
            roots = known.root.take(members.group.take(shared))
            installs[merged] = distinct_per(roots, members.install.take(shared), len(known))[merged]
        return installs

    def installs(self, shown: Flags) -> int:
        """Of the groups that are shown."""
        members = self.snapshot.members
        installs = members.install.compress(
            self._members if shown.all() else self._members & look_up(shown, members.group)
        )
        return int(np.count_nonzero(present(installs, self.snapshot.installs)))


_latest: deque[tuple[Filter, Selection]] = deque(maxlen=1)  # the parts of one page ask for the same facts


def select_facts(snapshot: Snapshot, where: Filter) -> Selection:
    """The facts that pass the filter's facets and times."""
    known, asked = snapshot.facts, Filter(facets=where.facets, since=where.since, until=where.until)
    for earlier, selection in list(_latest):
        if selection.snapshot is snapshot and earlier == asked:
            return selection
    selection = Selection(snapshot, all_of(_passing(snapshot, asked, known.facet_set, known.time_s), len(known.number)))
    if asked.narrows_events:
        _latest.append((asked, selection))
    return selection


def select_usage(snapshot: Snapshot, where: Filter) -> Ints:
    known = snapshot.usage
    return np.flatnonzero(all_of(_passing(snapshot, where, known.facet_set, known.time_s), len(known.number)))


def family_of(snapshot: Snapshot, root_id: int) -> Flags:
    """A group and those merged into it."""
    flags: Flags = snapshot.groups.root == snapshot.groups.codes([root_id])[0]
    return flags


def shown_groups(connection: Connection, snapshot: Snapshot, where: Filter) -> Flags:
    """The groups, merged ones too, that pass the filter's status, assignee and search."""
    known = snapshot.groups
    tests = []
    if where.status is not None:
        if where.status not in STATES:
            raise Invalid(f"There is no status {where.status!r}. Use one of: {', '.join(STATES)}.")
        tests.append(np.isin(known.state, STATES[where.status]))
    if where.assignee:
        assigned = (groups.c.project_id == snapshot.project_id, groups.c.assignee == clip_text(where.assignee))
        tests.append(present(known.codes(connection.scalars(select(groups.c.id).where(*assigned)).all()), len(known)))
    if where.search.strip():
        tests.append(present(known.codes(find_groups(connection, snapshot.project_id, where.search)), len(known)))
    return all_of(tests, len(known)).take(known.root)


def matching_sets(snapshot: Snapshot, where: Filter) -> Mapping[str, Flags]:
    """For each facet in the filter, the facet sets that pass it."""
    matching = {}
    for name, values in where.facets.items():
        facet = snapshot.facets[checked_facet(name)]
        if values:
            matching[name] = look_up(_wanted(name, values, facet.values), facet.of_set)
    return matching


def _wanted(name: str, asked: Sequence[str | None], held: Sequence[str | None]) -> Flags:
    """A value matches as it is, as its facet spells it, or else in another case."""
    named = {spelled for value in asked if value for spelled in (value, normalize(name, value)) if spelled}
    loose = {value.casefold() for value in named.difference(held)}
    return np.array([None in asked if value is None else value in named or value.casefold() in loose for value in held])


def checked_facet(name: str) -> str:
    if name not in FACETS:
        raise Invalid(f"There is no facet {name!r}. Use one of: {', '.join(FACETS)}.")
    return name


def all_of(tests: Iterable[Flags], size: int) -> Flags:
    passed: Flags = reduce(np.logical_and, tests, np.ones(size, bool))
    return passed


def _passing(snapshot: Snapshot, where: Filter, facet_set: Ints, time_s: Ints) -> list[Flags]:
    tests = []
    if matching := matching_sets(snapshot, where):
        tests.append(look_up(all_of(matching.values(), snapshot.facet_sets), facet_set))
    if where.since is not None:
        tests.append(time_s >= int(where.since.timestamp()))
    if where.until is not None:
        tests.append(time_s < where.until.timestamp())
    return tests
