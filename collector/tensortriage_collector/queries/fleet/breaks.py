"""The changes that a group's installs share, and that other groups' installs did not make as often."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean, median_low
from typing import NamedTuple

from sqlalchemy import Connection

from tensortriage_collector.queries.fleet.findings import Break
from tensortriage_collector.queries.fleet.shifts import Shift, Step, ends_of, shifts_of
from tensortriage_collector.queries.fleet.trails import Trail, addresses_of, before_failing, of_other_groups, weights_of
from tensortriage_collector.store.writing.trails import MIN_INSTALLS

MIN_SHARE = 0.5
MIN_GAP = 0.25
SIGNIFICANCE = 0.002
NEARNESS = 0.05  # of the share, for each place in an event's own ranking
WIDELY_SEEN = 0.1  # of the other groups, and at least `MIN_GROUPS`
MIN_GROUPS = 5
MAX_BREAKS = 5


class _Made(NamedTuple):
    trail: Trail
    step: Step
    weight: float


class _Installs:
    def __init__(self, trails: Sequence[Trail]) -> None:
        self.trails, weights = trails, weights_of(trails)
        self.total, self.addresses = sum(weights.values()), addresses_of(trails)
        self.by_thing: defaultdict[tuple[str, str], list[_Made]] = defaultdict(list)
        self._by_group: defaultdict[int, float] = defaultdict(float)
        for trail in trails:
            self._by_group[trail.group_id] += weights[trail.install_key]
            for step in trail.steps:
                self.by_thing[step.kind, step.name].append(_Made(trail, step, weights[trail.install_key]))

    def who_made(self, shift: Shift) -> list[_Made]:
        return [it for it in self.by_thing[shift.kind, shift.name] if shift.covers(it.step)]

    def share_it(self, made: list[_Made]) -> bool:
        is_common = len(made) >= MIN_INSTALLS and _weight(made) >= MIN_SHARE * self.total
        return is_common and addresses_of(it.trail for it in made) >= min(2, self.addresses)

    def usual_share(self, shift: Shift, made: list[_Made]) -> float:
        """With no installs to go by it is one in twenty.

        An event names only the changes near its own stack. So where many groups name a thing, a typical one of those
        shows how common its change is. Where few do, they may all have been broken by it.
        """
        large = {group for group, weight in self._by_group.items() if weight >= MIN_INSTALLS}
        naming = large & {it.trail.group_id for it in self.by_thing[shift.kind, shift.name]}
        shares = [(_weight(made) + 0.1) / (self.total + 2)]
        if len(naming) >= max(MIN_GROUPS, WIDELY_SEEN * len(large)):
            weights = defaultdict[int, float](float)
            for it in made:
                weights[it.trail.group_id] += it.weight
            shares.append(median_low(weights[group] / (self._by_group[group] + 0.5) for group in naming))
        return max(shares)


def broke_after(connection: Connection, project_id: int, family: Collection[int]) -> tuple[Break, ...]:
    ours = _Installs(before_failing(connection, family))
    common = [made for made in ours.by_thing.values() if ours.share_it(made)]
    if not common:
        return ()
    others = _Installs(of_other_groups(connection, project_id, ours.trails))
    found = (max(_scored([it.step for it in made], ours, others), key=_score, default=None) for made in common)
    return tuple(it for _, it in sorted(filter(None, found), key=_score, reverse=True))[:MAX_BREAKS]


def _scored(steps: list[Step], ours: _Installs, others: _Installs) -> Iterator[tuple[float, Break]]:
    for shift in shifts_of(steps):
        if not ours.share_it(made := ours.who_made(shift)):
            continue
        usual = others.usual_share(shift, alike := others.who_made(shift))
        gap = _weight(made) / ours.total - usual
        if gap < MIN_GAP or _chance(round(_weight(made)), round(ours.total), usual) > SIGNIFICANCE:
            continue
        before, after = ends_of(shift, [it.step for it in made])
        found = Break(
            kind=shift.kind,
            name=shift.name,
            before=before,
            after=after,
            direction=shift.direction,
            installs=len(made),
            addresses=addresses_of(it.trail for it in made),
            of_installs=len(ours.trails),
            elsewhere=len(alike),
            of_elsewhere=len(others.trails),
        )
        distance = fmean(it.trail.steps.index(it.step) for it in made) + 2 * (shift.direction == "any")
        yield gap - NEARNESS * distance, found


def _weight(made: list[_Made]) -> float:
    return sum(it.weight for it in made)


def _score(found: tuple[float, Break]) -> float:
    return found[0]


def _chance(hits: int, total: int, share: float) -> float:
    """Of so many hits or more, if each install has this chance of one."""

    def exactly(count: int) -> float:
        ways = math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
        return math.exp(ways + count * math.log(share) + (total - count) * math.log1p(-share))

    return sum(map(exactly, range(hits, total + 1)))
