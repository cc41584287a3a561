"""Reads installs' trails, and weighs them so that a sender who invents installs counts for little."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import median_low
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from tensortriage_collector.queries.fleet.shifts import Step
from tensortriage_collector.store.schema import trails

MAX_TRAILS = 2000  # that one answer rests on, taken from each address in turn
MAX_CONSIDERED = 20_000  # the latest, from which those are taken
ADDRESS_WEIGHT = 2  # One address counts for at most so many typical ones.


class Try(NamedTuple):
    worked: bool
    by_fix: bool
    steps: list[Step]


class Trail(NamedTuple):
    group_id: int
    install_key: int
    address_key: int | None
    day: int
    steps: list[Step]  # from when it last worked, nearest to the failure first
    tries: list[Try]


def before_failing(connection: Connection, family: Collection[int]) -> list[Trail]:
    return _read(connection, trails.c.group_id.in_(family), trails.c.changes.is_not(None))


def of_other_groups(connection: Connection, project_id: int, ours: Sequence[Trail]) -> list[Trail]:
    """Installs that have other failures, from the same days."""
    days, own = {it.day for it in ours}, {it.install_key for it in ours}
    found = _read(connection, trails.c.project_id == project_id, trails.c.day.in_(days), trails.c.changes.is_not(None))
    return [it for it in found if it.install_key not in own]


def with_tries(connection: Connection, family: Collection[int]) -> list[Trail]:
    return _read(connection, trails.c.group_id.in_(family), trails.c.tries.is_not(None))


def weights_of(found: Sequence[Trail]) -> dict[int, float]:
    """By install. Where all come from one address, as in an office, each counts in full."""
    held = Counter(it.address_key for it in found)
    most = ADDRESS_WEIGHT * median_low(held.values()) if held else 0
    return {it.install_key: min(most / held[it.address_key], 1) for it in found}


def addresses_of(found: Iterable[Trail]) -> int:
    return len({it.address_key for it in found})


def _read(connection: Connection, *conditions: ColumnElement[bool]) -> list[Trail]:
    """An install that is in several of the groups has one trail: its first changes, and all its tries."""
    latest = select(trails).where(*conditions).order_by(trails.c.number.desc()).limit(MAX_CONSIDERED).subquery()
    turn = func.row_number().over(partition_by=latest.c.address_key, order_by=latest.c.number.desc())
    rows = connection.execute(select(latest).order_by(turn, latest.c.number.desc()).limit(MAX_TRAILS)).all()
    found: dict[int, Trail] = {}
    for row in sorted(rows, key=lambda it: it.number):
        trail = Trail(
            row.group_id, row.install_key, row.address_key, row.day, _steps(json.loads(row.changes or "[]")), []
        )
        tries = found.setdefault(row.install_key, trail).tries
        tries += [Try(worked, by_fix, _steps(steps)) for _, worked, by_fix, steps in row.tries or ()]
    return list(found.values())


def _steps(rows: list[Any]) -> list[Step]:
    """At most one for each thing."""
    return list({(it[0], it[1]): Step(*it) for it in rows}.values())
