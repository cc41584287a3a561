"""Finds what differing changes of one thing have in common, such as going to 5.2 or later."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from packaging.version import Version

MAX_BOUNDS = 12  # the commonest values that are tried for one thing

# "exact" is a change to one value, or a removal. "any" is a change to whichever value.
Direction = Literal["up", "down", "exact", "any"]
_NEAREST: dict[Direction, Callable[..., str]] = {"up": max, "down": min}


class Step(NamedTuple):
    """One install's change."""

    kind: str
    name: str
    before: str | None
    after: str | None


class Shift(NamedTuple):
    kind: str
    name: str
    direction: Direction
    bound: str | None

    def covers(self, step: Step) -> bool:
        if self.direction in ("exact", "any"):
            return step.after is not None if self.direction == "any" else step.after == self.bound
        before, after, bound = (_rank(self.kind, it) for it in (step.before, step.after, self.bound))
        if after is None or bound is None or (before is None and step.before is not None):
            return False
        if self.direction == "up":
            return bound <= after and (before is None or before < bound)
        return before is not None and after <= bound < before


def shifts_of(steps: Sequence[Step]) -> Iterator[Shift]:
    """What may sum up these changes of one thing. Of those that cover the same, the first says most."""
    kind, name = steps[0][:2]
    common = [after for after, _ in Counter(it.after for it in steps).most_common(MAX_BOUNDS)]
    ranked = sorted((rank, it) for it in {step.after for step in steps} if it and (rank := _rank(kind, it)) is not None)
    bounds = [it for place, (_, it) in enumerate(ranked) if it in common or min(place, len(ranked) - 1 - place) < 4]
    yield from (Shift(kind, name, "exact", it) for it in common)
    yield from (Shift(kind, name, "up", it) for it in reversed(bounds))
    yield from (Shift(kind, name, "down", it) for it in bounds)
    yield Shift(kind, name, "any", None)


def ends_of(shift: Shift, steps: Sequence[Step]) -> tuple[str | None, str | None]:
    """The `before` and `after` that stand for the covered steps: those nearest to the boundary, or the commonest."""

    def typical(values: Iterable[str | None], nearest: Callable[..., str] | None) -> str | None:
        counts = Counter(values)
        if nearest and (ranks := {it: _rank(shift.kind, it) for it in counts if it}):
            return nearest(ranks, key=ranks.get)
        return counts.most_common(1)[0][0]

    before = typical((it.before for it in steps), _NEAREST.get(shift.direction))
    if shift.direction == "any":
        return before, typical((it.after for it in steps), None)
    return before, shift.bound if shift.direction == "exact" else (shift.bound or "").partition("+")[0]


@lru_cache(maxsize=4096)
def _rank(kind: str, value: str | None) -> Any:
    """None for what has no order: a commit, a format, a sampler's name. A build or a commit after a "+" has none."""
    if value is None or (kind in ("host", "plug-in") and re.fullmatch("[0-9a-f]{7,}", value)):
        return None
    try:
        return float(value) if kind in ("option", "setting") else Version(value.partition("+")[0])
    except ValueError:
        return None
