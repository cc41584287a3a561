"""Writes an install's trail through a group: the changes before its first failure, and its later tries."""

import json
import re
import time
from collections.abc import Iterable

from sqlalchemy import bindparam, func, or_, select, union, update

from tensortriage_collector.store.entries import Entry, install_key
from tensortriage_collector.store.prepared import Prepared
from tensortriage_collector.store.schema import facts, group_keys, groups, trails
from tensortriage_collector.store.writing.appending import Appender
from tensortriage_core.evidence import Change, Environment
from tensortriage_core.wire import Recovery

MAX_TRIES = 16  # of one install in one group
MIN_INSTALLS = 3  # Nothing is shown of fewer.
EXACT_BELOW = 50
RECOUNT_S = 60

# What a cure is made of ends up in a maintainer's fix, so it may hold no markup, address or command.
_PLAIN = re.compile(r"(?:-?\w[\w.+!@ -]{0,99})?")
_HAS_TRAIL = Prepared(
    select(trails.c.number).where(trails.c.group_id == bindparam("group"), trails.c.install_key == bindparam("install"))
)
_FAMILY = select(groups.c.id).where(or_(groups.c.id == bindparam("root"), groups.c.root_id == bindparam("root")))
_OTHERS = Prepared(
    select(func.count(trails.c.install_key.distinct())).where(
        trails.c.group_id.in_(_FAMILY), trails.c.install_key != bindparam("install")
    )
)


def start_trail(appender: Appender, entry: Entry, group_id: int, number: int) -> None:
    pair = group_id, entry.install_key
    if not entry.event.install or pair in appender.known.trails:
        return
    appender.known.trails.add(pair)
    if _HAS_TRAIL.all(appender.connection, {"group": group_id, "install": entry.install_key}):
        return
    found = entry.event.evidence.environment or Environment()
    had_worked = found.changes or found.worked_ago_s is not None
    appender.add(
        trails,
        number,
        group_id=group_id,
        install_key=entry.install_key,
        address_key=entry.sender.address_key if entry.sender else None,
        day=entry.time_s // 86_400,
        changes=json.dumps(_plain(found.changes)) if had_worked else None,
        tries=None,
    )


def others_in(appender: Appender, entry: Entry, root_id: int) -> int | None:
    """How many installs a group has beside the sender's. A large count may be a minute old."""
    if not entry.event.install or entry.event.mechanism == "plug-in":  # Those of one start share a summary.
        return None
    count, counted_at = appender.known.install_counts.get(root_id, (0, 0))
    if count < EXACT_BELOW or time.monotonic() - counted_at > RECOUNT_S:
        count = _OTHERS.first(appender.connection, {"root": root_id, "install": entry.install_key})
        appender.known.install_counts[root_id] = count, time.monotonic()
    return count if count >= MIN_INSTALLS else None


def write_recovery(appender: Appender, recovery: Recovery) -> bool:
    """False if this install is not known to have had the failure, or the report is stored already."""
    project_id, connection = appender.project_id, appender.connection
    of_event = select(facts.c.group_id).where(facts.c.project_id == project_id, facts.c.event_id == recovery.event)
    of_keys = select(group_keys.c.group_id).where(
        group_keys.c.project_id == project_id, group_keys.c.key.in_(recovery.keys)
    )
    query = select(trails.c.number, trails.c.tries).where(
        trails.c.group_id.in_(union(of_event, of_keys)), trails.c.install_key == install_key(recovery.install)
    )
    row = connection.execute(query.order_by(trails.c.group_id.not_in(of_event), trails.c.number)).first()
    changes = _plain(recovery.changes)
    if row is None or any(it[0] == recovery.id for it in row.tries or ()) or (recovery.changes and not changes):
        return False
    tries = [*(row.tries or ()), [recovery.id, recovery.outcome == "worked", recovery.by_fix, changes]][-MAX_TRIES:]
    its = trails.c.project_id == project_id, trails.c.number == row.number
    connection.execute(update(trails).where(*its).values(tries=tries))
    return True


def _plain(changes: Iterable[Change]) -> list[list[str | None]]:
    rows = ([it.kind, it.name, it.before, it.after] for it in changes if it.name)
    return [row for row in rows if all(_PLAIN.fullmatch(part or "") for part in row)]
