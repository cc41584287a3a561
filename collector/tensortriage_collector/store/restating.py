"""Words a group anew from the events that it still has, once those that worded it are erased."""

from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import Connection, delete, exists, insert, select, update

from tensortriage_collector.store.codec import Outline, read_outlines
from tensortriage_collector.store.schema import facts, group_keys, groups, wordings
from tensortriage_collector.store.search.indexing import add_stored_events
from tensortriage_core.event import Event
from tensortriage_core.records import clip_text, dump
from tensortriage_core.signature import title_for, wording_of

ERASED_TITLE = "Its events were erased"
MAX_READ = 2000  # of a group's latest events, besides the first with each stack


def description_of(event: Event | None) -> dict[str, str | None]:
    """The columns of a group that come from its first event."""
    if event is None or event.signature is None:
        return {"title": ERASED_TITLE, "package": None, "signature_text": ""}
    signature = event.signature
    return {
        "title": clip_text(title_for(event)),
        "package": signature.package,
        "signature_text": clip_text(signature.text),
    }


def restate(connection: Connection, project_id: int, group_id: int) -> None:
    """A key is a hash and stays, so that the failure still finds its group. The text beside it is replaced."""
    gone = {
        table: (
            table.c.group_id == group_id,
            ~exists().where(facts.c.project_id == project_id, facts.c.number == table.c.number),
        )
        for table in (group_keys, wordings)
    }
    connection.execute(delete(wordings).where(*gone[wordings]))
    keys = set(
        connection.scalars(
            update(group_keys).where(*gone[group_keys]).values(signature=None).returning(group_keys.c.key)
        )
    )
    if keys:
        outlines = list(read_outlines(connection, project_id, group_id, MAX_READ))
        _describe(connection, group_id, outlines[0].event if outlines else None)
        _sign_again(connection, project_id, group_id, keys, outlines)
    add_stored_events(connection, project_id, group_id, MAX_READ)


def lend_titles(connection: Connection, project_id: int) -> None:
    """A group with no event of its own takes its title from one that is merged into it."""
    empty = select(groups.c.id).where(groups.c.project_id == project_id, groups.c.events == 0)
    lenders = select(*groups.c["root_id", "title", "package", "signature_text"]).where(groups.c.events > 0)
    connection.execute(update(groups).where(groups.c.id.in_(empty.correlate(None))).values(description_of(None)))
    rows = connection.execute(lenders.where(groups.c.root_id.in_(empty.correlate(None))).order_by(groups.c.id.desc()))
    for lent in [row._asdict() for row in rows]:
        connection.execute(update(groups).where(groups.c.id == lent.pop("root_id")).values(lent))


def name_if_blank(connection: Connection, group_ids: Sequence[int], event: Event) -> None:
    blank = groups.c.id.in_(group_ids), groups.c.title == ERASED_TITLE
    connection.execute(update(groups).where(*blank).values(description_of(event)))


def _describe(connection: Connection, group_id: int, event: Event | None) -> None:
    connection.execute(update(groups).where(groups.c.id == group_id).values(description_of(event)))


def _sign_again(
    connection: Connection, project_id: int, group_id: int, keys: set[str], outlines: Sequence[Outline]
) -> None:
    worded = set(connection.scalars(select(wordings.c.number).where(wordings.c.group_id == group_id)))
    for event, number, *_ in outlines:
        if event.signature and (brought := keys.intersection(event.signature.all_keys)):
            keys -= brought
            taking = update(group_keys).where(group_keys.c.group_id == group_id).values(number=number)
            connection.execute(taking.where(group_keys.c.key.in_(brought)))
            if (first := event.signature.keys[0]) in brought:
                connection.execute(taking.where(group_keys.c.key == first).values(signature=dump(event.signature)))
                if number not in worded and (wording := wording_of(event)):
                    shared = {"project_id": project_id, "group_id": group_id, "number": number}
                    connection.execute(insert(wordings), shared | asdict(wording))
