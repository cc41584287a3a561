"""Keeps totals over all of a project's facts, so that a filter which passes most of them need only count the rest."""

from dataclasses import replace

import numpy as np

from tensortriage_collector.counting.arrays import Ints, look_up
from tensortriage_collector.counting.snapshot import Rollups, Snapshot

_NO_EVENTS, _NO_CODES = np.empty(0, np.int64), np.empty(0, np.int32)

NO_ROLLUPS = Rollups(
    facts=0, per_group=_NO_EVENTS, per_set=_NO_EVENTS, per_value={}, per_member=_NO_CODES, latest_set=_NO_CODES
)


def rolled_up(snapshot: Snapshot) -> Snapshot:
    """Add the facts that the snapshot's rollups do not cover yet. Earlier snapshots keep their own."""
    old, facts = snapshot.rollups, snapshot.facts
    new = slice(old.facts, None)
    sets, members, counts = facts.facet_set[new], facts.member[new], facts.count[new].astype(np.int64)
    per_value = snapshot.per_value(snapshot.facets, sets, counts)
    rollups = Rollups(
        facts=len(facts.number),
        per_group=_grown(old.per_group, len(snapshot.groups)),
        per_set=_grown(old.per_set, snapshot.facet_sets),
        per_value={
            name: _grown(old.per_value.get(name, _NO_EVENTS), len(added)) + added for name, added in per_value.items()
        },
        per_member=_grown(old.per_member, len(snapshot.members.group)),
        latest_set=_grown(old.latest_set, snapshot.installs, fill=-1),
    )
    np.add.at(rollups.per_group, facts.group[new], counts)
    np.add.at(rollups.per_set, sets, counts)
    np.add.at(rollups.per_member, members, np.int32(1))
    rollups.latest_set[look_up(snapshot.members.install, members)] = sets
    return replace(snapshot, rollups=rollups)


def _grown(old: Ints, size: int, fill: int = 0) -> Ints:
    return np.concatenate([old, np.full(size - len(old), fill, old.dtype)])
