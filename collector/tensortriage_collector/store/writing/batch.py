"""Writes one project's waiting events, or a usage report, inside one transaction."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import Executable, Table, bindparam, case, select, update
from sqlalchemy.dialects import postgresql, sqlite

from tensortriage_collector.senders import Sender
from tensortriage_collector.store.checks import is_url
from tensortriage_collector.store.codec import short_key
from tensortriage_collector.store.entries import MAX_COUNT, Entry, Refused, Stored, install_key
from tensortriage_collector.store.prepared import Prepared
from tensortriage_collector.store.schema import bodies, facts, groups, links, samples, usage
from tensortriage_collector.store.writing import grouping
from tensortriage_collector.store.writing.appending import Appender
from tensortriage_collector.store.writing.trails import others_in, start_trail
from tensortriage_core.facets import normalize
from tensortriage_core.wire import UsageReport

USAGE_FACETS = ("gpu", "format", "loader", "app", "release", "phase")

_earlier = groups.c.first_seen_s > bindparam("first_s")
_later = groups.c.last_seen_s <= bindparam("last_s")
_COUNT = Prepared(
    update(groups)
    .where(groups.c.id == bindparam("group"))
    .values(
        events=groups.c.events + bindparam("added"),
        first_seen_s=case((_earlier, bindparam("first_s")), else_=groups.c.first_seen_s),
        first_number=case((_earlier, bindparam("first")), else_=groups.c.first_number),
        last_seen_s=case((_later, bindparam("last_s")), else_=groups.c.last_seen_s),
        last_number=case((_later, bindparam("last")), else_=groups.c.last_number),
    )
)


class Batch:
    def __init__(self, appender: Appender, new_groups_per_hour: int | None) -> None:
        self._appender = appender
        self._quota = new_groups_per_hour
        self._seen: dict[str, int] = {}
        self._added: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)  # time, number, count

    def write(self, entries: Sequence[Entry]) -> list[Stored | Refused]:
        connection, size = self._appender.connection, 1 << (len(entries) - 1).bit_length()
        ids = {f"id{place}": entries[place % len(entries)].event.id for place in range(size)}
        rows = _seen_among(size).all(connection, ids)
        self._seen = {event_id: group_id for event_id, group_id, owner in rows if owner == self._appender.project_id}
        outcomes = [self._write_one(entry) for entry in entries]
        _COUNT.run(connection, [_counted(group_id, added) for group_id, added in self._added.items()])
        return outcomes

    def _write_one(self, entry: Entry) -> Stored | Refused:
        appender, event_id = self._appender, entry.event.id
        duplicate = event_id in self._seen
        known_id = self._seen[event_id] if duplicate else grouping.find_group(appender, entry)
        if known_id is None and self._quota and (refused := grouping.refuse_over_quota(appender, entry, self._quota)):
            appender.dropped["new_groups"] += 1
            return refused
        group_id = self._seen[event_id] if duplicate else self._append(entry, known_id)
        standing = grouping.standing_of(appender, group_id)
        if standing.is_blank:
            grouping.name_again(appender, entry, group_id, standing)
        has_fix = grouping.has_fix(appender, entry, standing)
        regression = has_fix is True and not duplicate
        if regression:
            grouping.regress(appender, entry, group_id, standing.root_id)
        return Stored(
            event_id=event_id,
            group_id=standing.root_id,
            new_group=known_id is None,
            duplicate=duplicate,
            regression=regression,
            others=others_in(appender, entry, standing.root_id),
            fixed_in=standing.resolved_in if has_fix is False else None,
        )

    def _append(self, entry: Entry, known_id: int | None) -> int:
        appender, event, encoded = self._appender, entry.event, entry.encoded
        number = appender.next_number()
        address_key = entry.sender.address_key if entry.sender else None
        group_id = self._seen[event.id] = known_id or grouping.create_group(appender, entry, number)
        grouping.teach_keys(appender, entry, group_id, number)
        appender.add(
            facts,
            number,
            event_id=event.id,
            group_id=group_id,
            facet_set=appender.facet_set(event.facets, entry.sender),
            install_key=entry.install_key,
            address_key=address_key,
            time_s=entry.time_s,
            received_s=int(appender.now.timestamp()),
            count=entry.count,
        )
        shared = {"stack": appender.part(encoded.stack), "packages": appender.part(encoded.packages)}
        appender.add(bodies, number, **shared, data=encoded.body)
        indexer = appender.known.indexer
        indexer.add_event(appender.connection, group_id, event, entry.install_key, shared["stack"], address_key)
        self._added[group_id].append((entry.time_s, number, entry.count))
        self._offer_sample(entry, group_id, number)
        start_trail(appender, entry, group_id, number)
        if event.issue and is_url(event.issue.url):
            link = {"url": event.issue.url, "title": event.issue.title, "imported": True, "time": event.time}
            self._upsert(links, {"group_id": group_id, **link})
        return group_id

    def _offer_sample(self, entry: Entry, group_id: int, number: int) -> None:
        cause, merits = entry.event.facets.get("cause", ""), self._appender.known.merits
        if entry.merit > merits.get((group_id, cause), -1):
            merits[group_id, cause] = entry.merit
            self._upsert(samples, {"group_id": group_id, "cause": cause, "number": number, "merit": entry.merit})

    def _upsert(self, table: Table, row: dict[str, Any]) -> None:
        connection = self._appender.connection
        connection.execute(_upserts(connection.dialect.name)[table], row)


def write_usage(appender: Appender, report: UsageReport, address_key: int | None) -> bool:
    """False if the project already has this report."""
    key = short_key(f"{report.install} {report.id}")
    seen = select(usage.c.number).where(usage.c.report_key == key, usage.c.project_id == appender.project_id)
    if appender.connection.execute(seen).first():
        return False
    sender = Sender(address_key, install_key(report.install))
    for count in report.counts:
        named = {name: normalize(name, value) for name in USAGE_FACETS if (value := getattr(count, name))}
        succeeded, failed = (min(max(times, 0), MAX_COUNT) for times in (count.succeeded, count.failed))
        if succeeded or failed:
            appender.add(
                usage,
                appender.next_number(),
                report_key=key,
                facet_set=appender.facet_set({name: value for name, value in named.items() if value}, sender),
                **sender._asdict(),
                received_s=int(appender.now.timestamp()),
                succeeded=succeeded,
                failed=failed,
            )
    return True


def _counted(group_id: int, added: list[tuple[int, int, int]]) -> dict[str, int]:
    (first_s, first, _), (last_s, last, _) = min(added), max(added)
    total = sum(count for _, _, count in added)
    return {"group": group_id, "added": total, "first_s": first_s, "first": first, "last_s": last_s, "last": last}


@cache
def _seen_among(size: int) -> Prepared:
    """Sizes are powers of two, so that there are few of these statements."""
    among = facts.c.event_id.in_([bindparam(f"id{place}") for place in range(size)])
    # Given the project too, SQLite would walk all of its facts.
    return Prepared(select(*facts.c["event_id", "group_id", "project_id"]).where(among))


@cache
def _upserts(dialect: str) -> dict[Table, Executable]:
    insert = sqlite.insert if dialect == "sqlite" else postgresql.insert
    offered = insert(samples).excluded
    return {
        links: insert(links).on_conflict_do_nothing(),
        samples: insert(samples).on_conflict_do_update(
            index_elements=["group_id", "cause"],
            set_={"number": offered.number, "merit": offered.merit},
            where=offered.merit > samples.c.merit,
        ),
    }
