"""Deletes groups and installs for good."""

from collections import Counter
from collections.abc import Collection

from sqlalchemy import Connection, delete, exists, func, insert, select, update

from tensortriage_collector.store.checks import checked_text
from tensortriage_collector.store.entries import install_key
from tensortriage_collector.store.losses import roots_with_fix
from tensortriage_collector.store.projects import revise
from tensortriage_collector.store.removal import read_facet_sets, remove_bodies, remove_groups, remove_unused_facets
from tensortriage_collector.store.restating import lend_titles, restate
from tensortriage_collector.store.schema import (
    bodies,
    facet_values,
    facts,
    group_keys,
    groups,
    history,
    projects,
    samples,
    setup_samples,
    usage,
)
from tensortriage_collector.store.search import indexing
from tensortriage_collector.store.triage import ROOT_ID, check_unmerged, lock_roots, with_merged
from tensortriage_core.records import MAX_TEXT

_NEVER_S = 2**40  # the first sight of a group without events: later than any to come


def delete_groups(connection: Connection, project_id: int, group_ids: Collection[int]) -> None:
    """Delete groups with their events, history, fixes and merged groups. The next such event makes a new group."""
    root_ids = lock_roots(connection, project_id, group_ids)
    check_unmerged(connection, project_id, group_ids)
    remove_groups(connection, project_id, with_merged(connection, root_ids))
    remove_unused_facets(connection, project_id)
    indexing.purge(connection)


def erase_install(connection: Connection, project_id: int, install: str) -> int:
    """Delete an install's events and usage, and every word that it gave a group. Return how many events it had."""
    key = install_key(checked_text(install, "An install's id", MAX_TEXT))
    revise(connection, project_id)
    its = (facts.c.project_id == project_id, facts.c.install_key == key)
    rows = connection.execute(select(facts.c.number, facts.c.group_id, facts.c["count"]).where(*its)).all()
    reports = connection.execute(delete(usage).where(usage.c.project_id == project_id, usage.c.install_key == key))
    brought = facet_values.c.project_id == project_id, facet_values.c.install_key == key
    connection.execute(update(facet_values).where(*brought).values(install_key=None, address_key=None))
    made = groups.c.project_id == project_id, groups.c.created_by == key
    connection.execute(update(groups).where(*made).values(created_by=None, address_key=None))
    worded = indexing.remove_install(connection, project_id, key)
    if not rows and not reports.rowcount and not worded:
        return 0
    signers = select(group_keys.c.group_id).where(group_keys.c.project_id == project_id)
    worded.update(connection.scalars(signers.where(group_keys.c.number.in_(select(facts.c.number).where(*its)))))
    remove_bodies(connection, project_id, [row.number for row in rows])
    connection.execute(delete(facts).where(*its))
    erased: Counter[int] = Counter()
    for _, group_id, count in rows:
        erased[group_id] += count
    for group_id, events in erased.items():
        _recount(connection, group_id, events)
        _replace_samples(connection, project_id, group_id)
    for group_id in worded:
        restate(connection, project_id, group_id)
    _clear_up(connection, project_id, erased.keys())
    return erased.total()


def _clear_up(connection: Connection, project_id: int, hit: Collection[int]) -> None:
    """Remove the groups that are left empty, unless a maintainer wrote a fix, and the values that nothing has now."""
    families = select(ROOT_ID).where(groups.c.project_id == project_id).group_by(ROOT_ID)
    empty = select(groups.c.id, ROOT_ID).where(
        ROOT_ID.in_(families.having(func.sum(groups.c.events) == 0).correlate(None))
    )
    kept = roots_with_fix(connection, project_id)
    remove_groups(connection, project_id, [id for id, root_id in connection.execute(empty) if root_id not in kept])
    lend_titles(connection, project_id)
    remove_unused_facets(connection, project_id)
    releases = select(facet_values.c.value).where(
        facet_values.c.project_id == project_id, facet_values.c.name == "release"
    )
    unnamed = update(history).where(history.c.action == "regressed", history.c.detail.not_in(releases))
    for group_id in hit:
        connection.execute(unnamed.where(history.c.group_id == group_id).values(detail=None))
    indexing.purge(connection)
    connection.execute(update(projects).where(projects.c.id == project_id).values(erasures=projects.c.erasures + 1))


def _recount(connection: Connection, group_id: int, erased_events: int) -> None:
    remaining = select(facts.c.time_s, facts.c.number).where(facts.c.group_id == group_id).limit(1)
    first = connection.execute(remaining.order_by(facts.c.time_s, facts.c.number)).first()
    last = connection.execute(remaining.order_by(facts.c.time_s.desc(), facts.c.number.desc())).first()
    values: dict[str, object] = {"events": groups.c.events - erased_events}
    if first and last:
        values |= {"first_seen_s": first[0], "first_number": first[1], "last_seen_s": last[0], "last_number": last[1]}
    elif not connection.scalar(select(groups.c.expired_events).where(groups.c.id == group_id)):
        values |= {"first_seen_s": _NEVER_S, "last_seen_s": 0}
    connection.execute(update(groups).where(groups.c.id == group_id).values(values))


def _replace_samples(connection: Connection, project_id: int, group_id: int) -> None:
    """The latest event of a cause stands in for an erased sample. Having no merit, it yields to the next that comes."""
    gone = {
        table: delete(table).where(
            table.c.group_id == group_id,
            ~exists().where(facts.c.project_id == project_id, facts.c.number == table.c.number),
        )
        for table in (setup_samples, samples)
    }
    connection.execute(gone[setup_samples])
    causes = set(connection.scalars(gone[samples].returning(samples.c.cause)))
    if not causes:
        return
    stored = select(facts.c.number, facts.c.facet_set).join_from(facts, bodies).where(facts.c.group_id == group_id)
    rows = connection.execute(stored.order_by(facts.c.number)).all()
    sets = read_facet_sets(connection, project_id, {row.facet_set for row in rows}, ["cause"])
    latest = {sets[row.facet_set].get("cause", ""): row.number for row in rows}
    for cause in causes & latest.keys():
        connection.execute(insert(samples).values(group_id=group_id, cause=cause, number=latest[cause], merit=0))
