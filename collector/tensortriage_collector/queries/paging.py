"""Pages through a ranking by the last row's keys, so that new arrivals do not shift later pages."""

import re
from collections.abc import Sequence

import numpy as np

from tensortriage_collector.counting.arrays import Flags, Ints
from tensortriage_collector.errors import Invalid

MAX_LIMIT = 1000

_KEY = re.compile(r"-?[0-9]{1,18}")


def checked_limit(limit: int) -> int:
    if not 1 <= limit <= MAX_LIMIT:
        raise Invalid(f"The limit must be from 1 to {MAX_LIMIT:,}. Follow `next` for more.")
    return limit


def ranked(keys: Sequence[Ints], cursor: str | None) -> Ints:
    """The places of the rows that follow the cursor, largest keys first. The last key must be unique."""
    places = np.arange(len(keys[0])) if not cursor else np.flatnonzero(_after(keys, cursor))
    return places.take(np.lexsort([key.take(places) for key in reversed(keys)])[::-1])


def cursor_at(keys: Sequence[Ints], place: int) -> str:
    return "_".join(str(key[place]) for key in keys)


def _after(keys: Sequence[Ints], cursor: str) -> Flags:
    bounds = cursor.split("_")
    if len(bounds) != len(keys) or not all(map(_KEY.fullmatch, bounds)):
        raise Invalid("This cursor is damaged. Pass the `next` of the page before, or start without one.")
    after = np.zeros(len(keys[0]), bool)
    for key, bound in zip(reversed(keys), map(int, reversed(bounds)), strict=True):
        after = (key < bound) | ((key == bound) & after)
    return after
