"""Pages through a ranking by the last row's keys, so that new arrivals do not shift later pages."""

import re
from collections.abc import Sequence

from tensortriage_collector.errors import Invalid

MAX_LIMIT = 1000

_KEY = re.compile(r"-?[0-9]{1,18}")


def checked_limit(limit: int) -> int:
    if not 1 <= limit <= MAX_LIMIT:
        raise Invalid(f"The limit must be from 1 to {MAX_LIMIT:,}. Follow `next` for more.")
    return limit


def ranked(keys: Sequence[str], cursor: str | None, limit: int, *, rising: bool = False) -> str:
    """The end of a query: the rows that follow the cursor, largest keys first. The last key must be unique."""
    order = f"ORDER BY {', '.join(key if rising else f'{key} DESC' for key in keys)} LIMIT {limit}"
    if not cursor:
        return order
    bounds = cursor.split("_")
    if len(bounds) != len(keys) or not all(map(_KEY.fullmatch, bounds)):
        raise Invalid("This cursor is damaged. Pass the `next` of the page before, or start without one.")
    beyond = ">" if rising else "<"
    return f"WHERE {keys[0]} {beyond}= {bounds[0]} AND ({', '.join(keys)}) {beyond} ({', '.join(bounds)}) {order}"


def cursor_at(keys: Sequence[int]) -> str:
    return "_".join(map(str, keys))
