"""The tables of one project, which has a schema of its own in the file."""

from tensortriage_core.facets import FACETS

UNKNOWN = 0  # the code of a missing facet
OPEN, REGRESSED, RESOLVED, IGNORED = range(4)
CURRENT = 2**62  # the last revision of a group's row that still holds

_CODES = ", ".join(f"{name} INTEGER" for name in FACETS)

TABLES = f"""
-- Each facet is a column of codes.
CREATE TABLE facts (number BIGINT, group_id INTEGER, install BIGINT, time_s BIGINT, count INTEGER, {_CODES});
CREATE TABLE usage (
    number BIGINT, address BIGINT, install BIGINT, time_s BIGINT, succeeded INTEGER, failed INTEGER, {_CODES}
);
-- The code of each row of the database's `facet_values`. The text stays there.
CREATE TABLE codes (number BIGINT, facet INTEGER, code INTEGER);
-- A group has a row for each span of the project's revisions in which it did not change. `root` shows its events,
-- and `state` is the root's.
CREATE TABLE groups (
    id INTEGER, root INTEGER, state INTEGER, expired_events BIGINT, first_revision BIGINT, last_revision BIGINT
);
-- Hashes of the words in each group's signature.
CREATE TABLE words (group_id INTEGER, word BIGINT);
-- Each install's latest fact, and how many of those have each value.
CREATE TABLE latest AS FROM facts;
CREATE TABLE latest_values (facet INTEGER, code INTEGER, installs BIGINT);
-- What each kept rollup covers, and how far the loading has come. Both are JSON.
CREATE TABLE rollups (name TEXT, covers TEXT);
CREATE TABLE progress (progress TEXT);
"""

_PLACES = {name: place for place, name in enumerate(FACETS)}


def place_of(facet: str) -> int:
    """The number that stands for a facet in a `facet` column. Any other name has the one after the last."""
    return _PLACES.get(facet, len(FACETS))


def groups_at(revision: int) -> str:
    return f"(FROM groups WHERE {revision} BETWEEN first_revision AND last_revision)"


def per_value(source: str, names: list[str], total: str, *, key: str = "", in_bulk: bool = False) -> str:
    """SQL for rows of the `key`, a facet's place, a code and the `total` over the rows of `source` that have it.

    Grouping sets take half the time for each row, but milliseconds to set up for each facet.
    """
    key, listed = key and f"{key},", ", ".join(names)
    if in_bulk:
        places = " ".join(f"WHEN {name} IS NOT NULL THEN {place_of(name)}" for name in names)
        pair = f"CASE {places} END AS facet, coalesce({listed}) AS code"
        return f"SELECT {key} {pair}, {total} FROM {source} GROUP BY {key} GROUPING SETS ({listed})"
    pairs = f"unnest({[place_of(name) for name in names]}) AS facet, unnest([{listed}]) AS code"
    return f"SELECT {key} facet, code, {total} FROM (SELECT *, {pairs} FROM {source}) GROUP BY ALL"
