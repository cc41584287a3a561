"""Which values of a facet the heat map has room for."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

COMMONEST = 30
WORST = 10
MIN_ATTEMPTS = 20  # a rate from fewer says little

_Z = 1.96

V = TypeVar("V")


def shown_values(by_count: Sequence[V], cells: Iterable[tuple[V, int, int]]) -> list[V]:
    """The commonest values, then the rarer ones that fail most. A cell is a value, its failures and its attempts."""
    rarer = dict.fromkeys(by_count[COMMONEST:], 0.0)
    for value, failed, attempts in cells:
        if value in rarer and failed and attempts >= MIN_ATTEMPTS:
            rarer[value] = max(rarer[value], _least_rate(failed, attempts))
    worst = sorted(filter(rarer.__getitem__, rarer), key=rarer.__getitem__, reverse=True)
    return [*by_count[:COMMONEST], *worst[:WORST]]


def _least_rate(failed: int, attempts: int) -> float:
    """The lower end of Wilson's interval, so that a small sample does not outrank a sure one."""
    spread = _Z * math.sqrt(failed * (attempts - failed) / attempts + _Z**2 / 4)
    return (failed + _Z**2 / 2 - spread) / (attempts + _Z**2)
