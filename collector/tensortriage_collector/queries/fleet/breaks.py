"""The changes that a group's installs share, and that other groups' installs did not make as often."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from sqlalchemy import Connection

from tensortriage_collector.queries.fleet.findings import Break
from tensortriage_collector.queries.fleet.shifts import Step, ends_of, shifts_of
from tensortriage_collector.queries.fleet.trails import Trail, addresses_of, before_failing, of_other_groups, weights_of
from tensortriage_collector.store.writing.trails import MIN_INSTALLS

# An event names only the changes near its own stack, so other groups understate how common an update is.
MIN_SHARE = 0.5
MIN_GAP = 0.25
SIGNIFICANCE = 0.002
NEARNESS = 0.05  # of the share, for each place in an event's own ranking
MAX_BREAKS = 5

Thing = tuple[str, str]


class _Made(NamedTuple):
    trail: Trail
    step: Step
    weight: float


def broke_after(connection: Connection, project_id: int, family: Collection[int]) -> tuple[Break, ...]:
    ours = before_failing(connection, family)
    here, total = _by_thing(ours)
    common = {thing: made for thing, made in here.items() if _is_enough(made, total, ours)}
    if not common:
        return ()
    others = of_other_groups(connection, project_id, ours)
    there, total_there = _by_thing(others)
    found = (max(_scored(made, total, ours, there[thing], total_there, others), key=_score, default=None) for thing, made in common.items())
    return tuple(it for _, it in sorted(filter(None, found), key=_score, reverse=True))[:MAX_BREAKS]


def _scored(
    made: list[_Made], total: float, ours: Sequence[Trail], there: list[_Made], total_there: float, others: Sequence[Trail]
) -> Iterator[tuple[float, Break]]:
    for shift in shifts_of([it.step for it in made]):
        if not _is_enough(covered := [it for it in made if shift.covers(it.step)], total, ours):
            continue
        alike = [it for it in there if shift.covers(it.step)]
        # With no other installs to go by, one in twenty is taken to have made it anyway.
        usual = (_weight(alike) + 0.1) / (total_there + 2)
        gap = _weight(covered) / total - usual
        if gap >= MIN_GAP and _chance(round(_weight(covered)), round(total), usual) <= SIGNIFICANCE:
            before, after = ends_of(shift, [it.step for it in covered])
            distance = fmean(it.trail.steps.index(it.step) for it in covered) + 2 * (shift.direction == "any")
            yield (
                gap - NEARNESS * distance,
                Break(
                    kind=shift.kind,
                    name=shift.name,
                    before=before,
                    after=after,
                    direction=shift.direction,
                    installs=len(covered),
                    addresses=addresses_of(it.trail for it in covered),
                    of_installs=len(ours),
                    elsewhere=len(alike),
                    of_elsewhere=len(others),
                ),
            )


def _by_thing(found: Sequence[Trail]) -> tuple[defaultdict[Thing, list[_Made]], float]:
    weights, made = weights_of(found), defaultdict(list)
    for trail in found:
        for step in trail.steps:
            made[step.kind, step.name].append(_Made(trail, step, weights[trail.install_key]))
    return made, sum(weights.values())


def _is_enough(made: list[_Made], total: float, ours: Sequence[Trail]) -> bool:
    is_common = len(made) >= MIN_INSTALLS and _weight(made) >= MIN_SHARE * total
    return is_common and addresses_of(it.trail for it in made) >= min(2, addresses_of(ours))


def _weight(made: list[_Made]) -> float:
    return sum(it.weight for it in made)


def _score(found: tuple[float, Break]) -> float:
    return found[0]


def _chance(hits: int, total: int, share: float) -> float:
    """Of so many hits or more, if each install has this chance of one."""
    logs = (
        math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
        + count * math.log(share) + (total - count) * math.log1p(-share)
        for count in range(hits, total + 1)
    )
    return sum(map(math.exp, logs))
