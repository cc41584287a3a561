"""The changes that were followed by success on a group's installs, and how often each was made in vain."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from tensortriage_collector.queries.fleet.findings import RETRY, Cure, FixRecord
from tensortriage_collector.queries.fleet.shifts import Shift, Step, ends_of, shifts_of
from tensortriage_collector.queries.fleet.trails import Trail, Try, addresses_of, weights_of
from tensortriage_collector.store.writing.trails import MIN_INSTALLS

MIN_SHARE = 0.1  # of the installs that recovered
NEARNESS = 0.05  # of the score, for each place in a recovery's own ranking
MAX_THINGS = 24  # the commonest
MAX_CURES = 5


class _Made(NamedTuple):
    trail: Trail
    attempt: Try
    step: Step


class _Tally(NamedTuple):
    helped: list[_Made]
    in_vain: list[_Made]


def cures_in(found: Sequence[Trail]) -> tuple[Cure, ...]:
    """Each must have helped installs that none before it explains, since people change several things at once."""
    weights = weights_of(found)
    recovered = [it for it in found if any(attempt.worked for attempt in it.tries)]
    least, addresses = MIN_SHARE * sum(weights[it.install_key] for it in recovered), min(2, addresses_of(recovered))
    tallies, explained, cures = dict(_tallies(found)), set[int](), list[Cure]()

    def score(shift: Shift) -> float:
        fresh = [it for it in tallies[shift].helped if it.trail.install_key not in explained]
        helped, in_vain = (
            sum(weights[it.trail.install_key] for it in made) for made in (fresh, tallies[shift].in_vain)
        )
        if len(fresh) < MIN_INSTALLS or helped < least or addresses_of(it.trail for it in fresh) < addresses:
            return 0
        distance = fmean(it.attempt.steps.index(it.step) if it.attempt.steps else 0 for it in fresh)
        return helped * helped / (helped + in_vain) * math.exp(-NEARNESS * (distance + 2 * (shift.direction == "any")))

    while len(cures) < MAX_CURES and (best := max(tallies, key=score, default=None)) and score(best):
        cure = _cure(best, tallies[best])
        explained |= {it.trail.install_key for it in tallies[best].helped}
        if not any(it.kind == RETRY and _is_no_better(cure, it) for it in cures):
            cures.append(cure)
    return tuple(cures)


def record_of_fix(fix_id: int, text: str, found: Sequence[Trail]) -> FixRecord | None:
    """An install has followed a fix if it changed a thing that the text names, to a value that the text gives."""

    def is_in_text(word: str) -> bool:
        spelt = re.sub(r"\\-|_", "[-_]", re.escape(word))
        return bool(re.search(rf"(?<![\w.])(?<!\w-){spelt}(?![\w-]|\.\w)", text, re.I))

    steps = {step for trail in found for attempt in trail.tries for step in attempt.steps}
    named = {it for it in {step.name for step in steps} if is_in_text(it)}
    followed = {it for it in steps if it.name in named and (it.after in (None, "true") or is_in_text(it.after or ""))}
    made = [_Made(trail, attempt, step) for trail in found for attempt in trail.tries for step in attempt.steps]
    helped, in_vain = _tally(made, followed.__contains__)
    if len(helped) + len(in_vain) < MIN_INSTALLS:
        return None
    addresses = addresses_of(it.trail for it in (*helped, *in_vain))
    return FixRecord(fix_id=fix_id, installs=len(helped), in_vain=len(in_vain), addresses=addresses)


def _tallies(found: Sequence[Trail]) -> Iterator[tuple[Shift, _Tally]]:
    by_thing, retries = defaultdict(list), []
    retry = Step(RETRY, "nothing", None, None)
    for trail in found:
        for attempt in trail.tries:
            retries += [] if attempt.steps else [_Made(trail, attempt, retry)]
            for step in attempt.steps:
                by_thing[step.kind, step.name].append(_Made(trail, attempt, step))
    # A flaky failure comes back by its nature, so here a success outweighs a later return.
    yield Shift(*retry[:2], "exact", None), _tally(sorted(retries, key=lambda it: it.attempt.worked), bool)
    for made in sorted(by_thing.values(), key=lambda made: -addresses_of(it.trail for it in made))[:MAX_THINGS]:
        if len(worked := [it.step for it in made if it.attempt.worked]) >= MIN_INSTALLS:
            yield from ((shift, _tally(made, shift.covers)) for shift in shifts_of(worked))


def _tally(made: Sequence[_Made], counts: Callable[[Step], bool]) -> _Tally:
    """An install's last word on a change stands."""
    last = {it.trail.install_key: it for it in made if counts(it.step)}.values()
    return _Tally([it for it in last if it.attempt.worked], [it for it in last if not it.attempt.worked])


def _cure(shift: Shift, tally: _Tally) -> Cure:
    before, after = ends_of(shift, [it.step for it in tally.helped])
    return Cure(
        kind=shift.kind,
        name=shift.name,
        before=before,
        after=after,
        direction=shift.direction,
        installs=len(tally.helped),
        addresses=addresses_of(it.trail for it in tally.helped),
        in_vain=len(tally.in_vain),
        by_fix=sum(it.attempt.by_fix for it in tally.helped),
    )


def _is_no_better(cure: Cure, retry: Cure) -> bool:
    """Where a plain retry helps most, some users will have updated a package in between by chance."""
    rates = [it.installs / (it.installs + it.in_vain) for it in (cure, retry)]
    return 2 * cure.installs <= retry.installs and rates[0] < rates[1] + 0.3
