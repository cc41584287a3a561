"""Finds or makes an event's group, and notices when a resolved group returns."""

from dataclasses import asdict, fields
from datetime import timedelta
from functools import partial

from sqlalchemy import bindparam, func, insert, select, true, update

from tensortriage_collector.senders import used_up
from tensortriage_collector.store.entries import Entry, Refused
from tensortriage_collector.store.projects import revise
from tensortriage_collector.store.releases import holds_fix
from tensortriage_collector.store.restating import ERASED_TITLE, description_of, name_if_blank
from tensortriage_collector.store.schema import group_keys, groups, wordings
from tensortriage_collector.store.triage import record
from tensortriage_collector.store.writing.appending import Appender, Standing
from tensortriage_core.records import dump
from tensortriage_core.signature import wording_of
from tensortriage_core.signature.matching import MAX_COMPARED, Wording, matching_group
from tensortriage_core.signature.stackless import group_by_message, is_borrowed, new_claims, own_keys

MAX_KEYS = 200  # for one group; a sender could otherwise teach it a new key with every event
RETRY_S = 60  # an SDK that is told to wait holds back the events of known groups too

_HOUR = timedelta(hours=1)
_roots = groups.alias("roots")
_STANDING = (
    select(_roots.c.id, _roots.c.resolved_at, _roots.c.resolved_in, groups.c.title == ERASED_TITLE)
    .join_from(groups, _roots, _roots.c.id == func.coalesce(groups.c.root_id, groups.c.id))
    .where(groups.c.id == bindparam("group"))
)
_KEY = select(group_keys.c.group_id).where(
    group_keys.c.project_id == bindparam("project"), group_keys.c.key == bindparam("key")
)
_KEY_COUNT = select(func.count()).where(group_keys.c.group_id == bindparam("group"))
_AT_ADDRESS = groups.c.address_key.is_not_distinct_from(bindparam("address_key"))
_RECENT = select(
    func.count(),
    func.count().filter(groups.c.address_key == bindparam("address_key")),
    func.count().filter(_AT_ADDRESS, groups.c.created_by == bindparam("install_key")),
).where(
    groups.c.project_id == bindparam("project"),
    groups.c.created_at > bindparam("since"),
    groups.c.created_by.is_not(None),
)
_AT_SITE = wordings.c.project_id == bindparam("project"), wordings.c.site == bindparam("site")
_WORDINGS = (
    select(wordings.c.group_id, *(wordings.c[field.name] for field in fields(Wording)))
    .order_by(wordings.c.hides_words.desc(), wordings.c.number.desc())
    .limit(MAX_COMPARED)
)
_OF_SITE = _WORDINGS.where(*_AT_SITE)
# An event that shows its words can join only a group with an event that hides them, and most sites have none.
_HIDING_GROUPS = select(wordings.c.group_id).where(*_AT_SITE, wordings.c.hides_words == true()).correlate(None)
_OF_HIDING_GROUPS = _WORDINGS.where(wordings.c.group_id.in_(_HIDING_GROUPS), wordings.c.site == bindparam("site"))
_NEW_GROUP = insert(groups).returning(groups.c.id)


def find_group(appender: Appender, entry: Entry) -> int | None:
    """The group of the event's first known key, or else the one whose wording or message it has."""
    found = [_group_of(appender, key) for key in own_keys(entry.signature)]
    by_key = next(filter(None, found), None)
    return by_key or _by_wording(appender, entry) or group_by_message(entry.signature, partial(_holder, appender))


def _group_of(appender: Appender, key: str) -> int | None:
    known = appender.known.keys
    if key not in known and (found := appender.connection.scalar(_KEY, {"project": appender.project_id, "key": key})):
        known[key] = found
    return known.get(key)


def _holder(appender: Appender, claim: str) -> int | None:
    group_id = _group_of(appender, claim)
    return group_id and standing_of(appender, group_id).root_id


def _by_wording(appender: Appender, entry: Entry) -> int | None:
    wording = wording_of(entry.event)
    if wording is None:
        return None
    query = _OF_SITE if wording.hides_words else _OF_HIDING_GROUPS
    rows = appender.connection.execute(query, {"project": appender.project_id, "site": wording.site})
    others: list[tuple[Wording, int]] = [(Wording(*values), group_id) for group_id, *values in rows]
    return matching_group(wording, others)


def teach_keys(appender: Appender, entry: Entry, group_id: int, number: int) -> None:
    """Give the group those of the event's keys that `find_group` did not know, and its wording with the first."""
    signature, root_id, holder = entry.signature, standing_of(appender, group_id).root_id, partial(_holder, appender)
    if is_borrowed(signature, root_id, holder):
        return
    keys, former = own_keys(signature), signature.former_keys
    own = [key for key in dict.fromkeys(keys) if key not in appender.known.keys and key not in former]
    new = [*own, *new_claims(signature, root_id, holder)]
    if not new or appender.connection.execute(_KEY_COUNT, {"group": group_id}).scalar_one() >= MAX_KEYS:
        return
    shared = {"project_id": appender.project_id, "group_id": group_id, "number": number}
    rows = [{**shared, "key": key, "signature": dump(signature) if key in own[:1] else None} for key in new]
    appender.connection.execute(insert(group_keys), rows)
    if new[0] == keys[0] and (wording := wording_of(entry.event)):
        appender.connection.execute(insert(wordings), shared | asdict(wording))
    appender.known.keys.update(dict.fromkeys(new, group_id))


def refuse_over_quota(appender: Appender, entry: Entry, per_hour: int) -> Refused | None:
    if entry.sender is None:
        return None
    asked = {"project": appender.project_id, "since": appender.now - _HOUR, **entry.sender._asdict()}
    total, by_address, by_install = appender.connection.execute(_RECENT, asked).one()
    scope = used_up(per_hour - total, by_address=by_address, by_install=by_install, named=bool(entry.event.install))
    if scope is None:
        return None
    limit = "its limit" if scope == "project" else "its share of the project's limit"
    reason = f"This {scope} has reached {limit} of {per_hour:,} new groups an hour."
    return Refused(event_id=entry.event.id, reason=reason, retry_after_s=RETRY_S)


def create_group(appender: Appender, entry: Entry, number: int) -> int:
    values = {
        "project_id": appender.project_id,
        "first_seen_s": entry.time_s,
        "last_seen_s": entry.time_s,
        "first_number": number,
        "last_number": number,
        "created_at": appender.now,
        "created_by": entry.sender.install_key if entry.sender else None,
        "address_key": entry.sender.address_key if entry.sender else None,
        **description_of(entry.event),
    }
    group_id: int = appender.connection.execute(_NEW_GROUP, values).scalar_one()
    appender.known.standings[group_id] = Standing(group_id)
    return group_id


def standing_of(appender: Appender, group_id: int) -> Standing:
    standings = appender.known.standings
    if group_id not in standings:
        standings[group_id] = Standing(*appender.connection.execute(_STANDING, {"group": group_id}).one())
    return standings[group_id]


def has_fix(appender: Appender, entry: Entry, standing: Standing) -> bool | None:
    """Whether the sender should already have had the fix. None if nothing is resolved, or that cannot be told."""
    if standing.resolved_at is None:
        return None
    if standing.resolved_in is not None:
        release = entry.event.facets.get("release")
        if release is None:
            return None
        if not holds_fix(release, standing.resolved_in, standing.resolved_at, appender.releases()):
            return False
    # An event that waited in a spool, or an old issue that is imported, is no sign that the failure is back.
    return True if entry.time_s >= int(standing.resolved_at.timestamp()) else None


def name_again(appender: Appender, entry: Entry, group_id: int, standing: Standing) -> None:
    """The first event after an erasure gives a title to a group that it left without one."""
    name_if_blank(appender.connection, [group_id, standing.root_id], entry.event)
    appender.known.standings.clear()


def regress(appender: Appender, entry: Entry, group_id: int, root_id: int) -> None:
    """The line of history goes to the event's own group, and so leaves with it if a merge is undone."""
    reopened = {"status": "open", "regressed_at": appender.now, "resolved_at": None, "resolved_in": None}
    appender.connection.execute(update(groups).where(groups.c.id == root_id).values(reopened))
    record(appender.connection, group_id, None, "regressed", entry.event.facets.get("release"))
    revise(appender.connection, appender.project_id)
    appender.known.standings.clear()
