"""Everything on a group's page."""

from sqlalchemy import Connection, select

from tensortriage_collector.counting.cache import reading
from tensortriage_collector.counting.file import among
from tensortriage_collector.counting.loading import words_of
from tensortriage_collector.counting.selection import Selection
from tensortriage_collector.queries.contrast import contrasts
from tensortriage_collector.queries.facets import day_counts, events_per_value, facet_shares
from tensortriage_collector.queries.groups import read_groups
from tensortriage_collector.queries.listing import group_rows
from tensortriage_collector.store.codec import read_events
from tensortriage_collector.store.merging import merged_under
from tensortriage_collector.store.releases import in_order
from tensortriage_collector.store.results import Cause, Change, GroupDetail, Link, MergedGroup, Share, SimilarGroup
from tensortriage_collector.store.schema import group_keys, groups, history, links, samples
from tensortriage_collector.store.store import Store
from tensortriage_collector.store.triage import roots_of, with_merged
from tensortriage_core.event import Signature
from tensortriage_core.facets import FACETS
from tensortriage_core.records import load
from tensortriage_core.similarity import similarity

MAX_SAMPLES = 10
MAX_SIGNATURES = 20
MAX_LINKS = 100
MAX_HISTORY = 200
MAX_SIMILAR = 5
MIN_SIMILARITY = 0.5

_SIMILAR_CANDIDATES = 40


def group_detail(store: Store, project_id: int, group_id: int) -> GroupDetail:
    """The group, or the one that it was merged into."""
    with reading(store, project_id) as (connection, everything):
        [root_id] = roots_of(connection, project_id, [group_id])
        family, selection = with_merged(connection, [root_id]), everything.of_roots([root_id], f"group {root_id}")
        events = events_per_value(selection, [*FACETS, "day"])
        facets = facet_shares(selection, events, FACETS)
        installs, traits = contrasts(selection)
        reach = {root_id: (read_groups(connection, [root_id])[root_id].events, installs)}
        [row] = group_rows(connection, selection, reach, {root_id: events})
        return GroupDetail(
            group=row,
            causes=_causes(connection, project_id, family, facets["cause"]),
            days=day_counts(events),
            releases=_releases(selection, facets["release"]),
            facets=facets,
            contrasts=traits,
            signatures=_signatures(connection, root_id, family),
            merged=_merged(connection, root_id),
            similar=_similar(connection, everything, root_id),
            links=_links(connection, family),
            history=_history(connection, family),
            complete_from=selection.complete_from if row.events > sum(events["day"].values()) else None,
        )


def _causes(connection: Connection, project_id: int, family: list[int], causes: tuple[Share, ...]) -> tuple[Cause, ...]:
    query = select(samples.c.cause, samples.c.number).where(samples.c.group_id.in_(family))
    best = {cause or None: number for cause, number in connection.execute(query.order_by(samples.c.merit))}
    events = read_events(connection, project_id, [best.get(cause.value, 0) for cause in causes[:MAX_SAMPLES]])
    return tuple(
        Cause(id=cause.value, events=cause.events, sample=events.get(best.get(cause.value, 0))) for cause in causes
    )


def _releases(selection: Selection, shares: tuple[Share, ...]) -> tuple[Share, ...]:
    by_name = {share.value: share for share in shares}
    names = in_order([name for name in selection.values("release").values() if name and name in by_name])
    return tuple(by_name[name] for name in (*names, None) if name in by_name)


def _signatures(connection: Connection, root_id: int, family: list[int]) -> tuple[Signature, ...]:
    query = (
        select(group_keys.c.signature)
        .where(group_keys.c.group_id.in_(family), group_keys.c.signature.is_not(None))
        .order_by(group_keys.c.group_id != root_id, group_keys.c.number)
        .limit(MAX_SIGNATURES)
    )
    return tuple(signature for data in connection.scalars(query) if (signature := load(Signature, data)))


def _merged(connection: Connection, root_id: int) -> tuple[MergedGroup, ...]:
    """The merges that can be undone, each with the events that would leave."""
    query = select(groups.c.id, groups.c.merged_into, groups.c.title, groups.c.events).where(
        groups.c.root_id == root_id
    )
    rows = {row.id: row for row in connection.execute(query.order_by(groups.c.id))}
    parents = {row.id: row.merged_into for row in rows.values()}
    return tuple(
        MergedGroup(id=row.id, title=row.title, events=sum(rows[part].events for part in merged_under(row.id, parents)))
        for row in rows.values()
        if row.merged_into == root_id
    )


def _similar(connection: Connection, everything: Selection, root_id: int) -> tuple[SimilarGroup, ...]:
    """Shortlist the groups that share the rarest words of the signature, then score those properly."""
    text = connection.execute(select(groups.c.signature_text).where(groups.c.id == root_id)).scalar_one()
    shortlist = everything.rows(f"""
        WITH shared AS (
            SELECT group_id, 1 / sqrt(count(*) OVER (PARTITION BY word)) AS rarity
            FROM words WHERE {among("word", words_of(text))}
        )
        SELECT id FROM shared JOIN shown ON id = group_id WHERE root != {root_id}
        GROUP BY id ORDER BY round(sum(rarity), 9) DESC, id LIMIT {_SIMILAR_CANDIDATES}
    """)
    query = select(*groups.c["id", "root_id", "signature_text"]).where(groups.c.id.in_([id for (id,) in shortlist]))
    scores: dict[int, float] = {}
    for row in connection.execute(query):
        other = row.root_id or row.id
        scores[other] = max(scores.get(other, 0), similarity(text, row.signature_text))
    best = sorted((other for other in scores if scores[other] >= MIN_SIMILARITY), key=lambda o: (-scores[o], o))
    found = read_groups(connection, best[:MAX_SIMILAR])
    return tuple(SimilarGroup(group=found[other], score=scores[other]) for other in best[:MAX_SIMILAR])


def _links(connection: Connection, family: list[int]) -> tuple[Link, ...]:
    query = (
        select(links).where(links.c.group_id.in_(family)).order_by(links.c.imported, links.c.time.desc(), links.c.url)
    )
    found: dict[str, Link] = {}
    for row in connection.execute(query.limit(MAX_LINKS)):
        found.setdefault(row.url, Link(url=row.url, title=row.title, imported=row.imported, time=row.time))
    return tuple(found.values())


def _history(connection: Connection, family: list[int]) -> tuple[Change, ...]:
    query = select(history).where(history.c.group_id.in_(family)).order_by(history.c.id.desc()).limit(MAX_HISTORY)
    rows = connection.execute(query)
    return tuple(
        Change(group_id=row.group_id, time=row.time, actor=row.actor, action=row.action, detail=row.detail)
        for row in rows
    )
