"""One project's columns at one moment. Groups, facet values, facet sets and installs are known by dense codes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tensortriage_collector.counting.arrays import Ints, totals_per_column

OPEN, REGRESSED, RESOLVED, IGNORED, DELETED = range(5)
UNKNOWN = 0  # the code of a missing facet


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    """In order of arrival."""

    number: Ints
    group: Ints  # the group that the event's key named, whatever has been merged since
    facet_set: Ints
    member: Ints
    time_s: Ints
    count: Ints


@dataclass(frozen=True, slots=True, kw_only=True)
class Members:
    """Each pair of a group and an install that it has hit. Marking these counts installs without a sort."""

    group: Ints
    install: Ints


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    number: Ints
    facet_set: Ints
    install: Ints
    address: Ints
    time_s: Ints
    succeeded: Ints
    failed: Ints


@dataclass(frozen=True, slots=True, kw_only=True)
class Groups:
    id: Ints  # ascending
    root: Ints  # the group that shows this one's events: itself, unless merged
    state: Ints
    expired_events: Ints

    def __len__(self) -> int:
        return len(self.id)

    def codes(self, ids: Sequence[int]) -> Ints:
        return np.searchsorted(self.id, np.array(ids, np.int64))


@dataclass(frozen=True, slots=True)
class Facet:
    values: Sequence[str | None]  # by code, in order of first appearance
    of_set: Ints  # each facet set's code


@dataclass(frozen=True, slots=True, kw_only=True)
class Rollups:
    facts: int  # how many they cover
    per_group: Ints  # events, as in the next two
    per_set: Ints
    per_value: Mapping[str, Ints]
    per_member: Ints  # facts
    latest_set: Ints  # of each install, or -1


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    project_id: int
    facts: Facts
    members: Members
    usage: Usage
    groups: Groups
    facets: Mapping[str, Facet]
    facet_sets: int
    installs: int
    rollups: Rollups
    # This is shared with later snapshots, so it may name groups that this one lacks.
    words: Mapping[str, Sequence[int]]  # the groups whose signature has a word

    def per_value(self, names: Collection[str], sets: Ints, weights: Ints | None = None) -> dict[str, Ints]:
        """For each named facet, how many of these facet sets, or what weight of them, have each of its values."""
        columns = [(self.facets[name].of_set, len(self.facets[name].values)) for name in names]
        return dict(zip(names, totals_per_column(columns, sets, weights), strict=True))
