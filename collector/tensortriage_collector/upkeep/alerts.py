"""Tells the operator's destinations of new groups, regressions and spikes.

A thread reads them from the database, so ingest never waits for a destination. What one look finds goes out as one
message, and what is held back by the hourly limit, or by its sender's share of that, goes out with the next.
"""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from sqlalchemy import Connection, delete, exists, func, insert, select

from tensortriage_collector.counting.errors import NoCounts
from tensortriage_collector.queries.fleet.breaks import broke_after
from tensortriage_collector.senders import Sender, used_up
from tensortriage_collector.settings import ENV_PREFIX, Settings, SettingsError
from tensortriage_collector.store import Store
from tensortriage_collector.store.locks import lock_table
from tensortriage_collector.store.projects import list_projects
from tensortriage_collector.store.removal import chunks
from tensortriage_collector.store.schema import alerts, facts, groups, links, projects, trails, utc_now
from tensortriage_collector.store.triage import with_merged
from tensortriage_collector.store.writing.trails import MIN_INSTALLS
from tensortriage_core.records import clip_text
from tensortriage_core.render import plain

if TYPE_CHECKING:
    from apprise import Apprise

INTERVAL_S = 15
RETRY_S = 300
LOOKS_PER_SPIKE_CHECK = 20  # that check reads a week of facts
NEWS_LIFETIME = timedelta(hours=3)
SPIKE_SILENCE = timedelta(hours=24)
MAX_LISTED = 10
MAX_FOLLOWED = 100  # groups that are looked at again for a shared change
MAX_TITLE = 160

T = TypeVar("T")
Kind = Literal["regression", "spike", "new", "cause"]
_LABELS: dict[Kind, str] = {"regression": "Regression", "spike": "Spike", "new": "New group", "cause": "Shared change"}

# Chat services read these as mentions, links and code. Each becomes a character that only looks like it.
_INERT = str.maketrans("@<>[]`", "＠‹›［］'")

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Alert:
    kind: Kind
    group_id: int
    project_id: int
    project_name: str
    title: str
    package: str | None
    detail: str = ""
    change: str = ""  # what most of its installs did just before


@contextmanager
def running(settings: Settings, store: Store) -> Iterator[None]:
    stopping = threading.Event()
    if settings.alert_urls:
        arguments = (Alerter(settings, store), stopping)
        threading.Thread(target=_watch, args=arguments, name="alerts", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _watch(alerter: "Alerter", stopping: threading.Event) -> None:
    is_well = True
    for look in count():
        if stopping.wait(INTERVAL_S if is_well else RETRY_S):
            return
        try:
            is_well = alerter.send_due(with_spikes=look % LOOKS_PER_SPIKE_CHECK == 0 or not is_well)
        except Exception:
            log.exception("Alerts failed, and will be tried again in %d s", RETRY_S)
            is_well = False


class Alerter:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._destinations = [_destination(url, place) for place, url in enumerate(settings.alert_urls, 1)]

    def send_due(self, *, with_spikes: bool = True) -> bool:
        """False if something was due and no destination took it."""
        spikes = list(self._spikes()) if with_spikes else []
        with self._store.reading() as connection:
            spikes += _followed_up(connection) if with_spikes else []
            if not self._due(connection, spikes):
                return True
        with self._store.writing() as connection:
            lock_table(connection, alerts)
            due, now = self._due(connection, spikes), utc_now()
            if not due:
                return True  # another collector was first
            connection.execute(delete(alerts).where(alerts.c.claimed_at < now - SPIKE_SILENCE))
            due = [replace(it, change=_change_before(connection, it)) for it in due[:MAX_LISTED]] + due[MAX_LISTED:]
            told = {(it.group_id, kind) for it in due for kind in (it.kind, "cause" if it.change else it.kind)}
            claims = [{"group_id": group_id, "kind": kind, "claimed_at": now} for group_id, kind in told]
            connection.execute(insert(alerts), claims)
        if self._deliver(due):
            return True
        with self._store.writing() as connection:  # nobody has it, so it is due again
            connection.execute(delete(alerts).where(alerts.c.claimed_at == now))
        return False

    def _due(self, connection: Connection, spikes: list[Alert]) -> list[Alert]:
        now = utc_now()
        sent = connection.execute(select(alerts).where(alerts.c.claimed_at > now - timedelta(hours=1))).all()
        free = self._settings.alerts_per_hour - len({row.claimed_at for row in sent})
        if free <= 0:
            return []
        told = select(alerts.c.group_id, alerts.c.kind).where(alerts.c.claimed_at > now - SPIKE_SILENCE)
        silent = {(row.group_id, row.kind) for row in connection.execute(told)}
        due = [
            *_untold(connection, "regression", now),
            *(alert for alert in spikes if (alert.group_id, alert.kind) not in silent),
            *_untold(connection, "new", now),
        ]
        return _shared_fairly(connection, due, sent, free) if due else []

    def _spikes(self) -> Iterator[Alert]:
        from tensortriage_collector.queries import spikes  # brings DuckDB

        with self._store.reading() as connection:
            watched = list_projects(connection)
        for project in watched:
            found = []
            with suppress(NoCounts):  # the other alerts do not wait for the cache
                found = spikes(self._store, project.id)
            for spike in found:
                group = spike.group
                detail = f" ({spike.events:,} events in an hour, usually {spike.usual_events:,.1f})"
                yield Alert("spike", group.id, project.id, project.name, group.title, group.package, detail)

    def _deliver(self, due: Sequence[Alert]) -> bool:
        """Whether any destination took the message."""
        title = _heading(due[0]) if len(due) == 1 else f"{len(due):,} alerts"
        parts = [
            f"{_heading(alert)}{alert.detail}: {_subject(alert)}\n"
            f"{alert.change}"
            f"{self._settings.base_url}/projects/{alert.project_id}/groups/{alert.group_id}"
            for alert in due[:MAX_LISTED]
        ]
        if len(due) > MAX_LISTED:
            parts.append(f"And {len(due) - MAX_LISTED:,} more: {self._settings.base_url}/")
        delivered = False
        for place, destination in enumerate(self._destinations, 1):
            if destination.notify("\n\n".join(parts), f"tensortriage: {title}", body_format="text"):
                delivered = True
            else:
                log.warning("Alert destination %d did not take a message", place)
        return delivered


def _destination(url: str, place: int) -> "Apprise":
    from apprise import Apprise  # large, and most servers send no alerts

    destination = Apprise()
    if not destination.add(url):
        raise SettingsError(f"{ENV_PREFIX}ALERT_URLS: address {place} is not one that Apprise knows.")
    return destination


def _untold(connection: Connection, kind: Kind, now: datetime) -> list[Alert]:
    happened = groups.c.created_at if kind == "new" else groups.c.regressed_at
    told = exists().where(alerts.c.group_id == groups.c.id, alerts.c.kind == kind, alerts.c.claimed_at >= happened)
    query = (
        select(groups.c.id, projects.c.id, projects.c.name, groups.c.title, groups.c.package)
        .join_from(groups, projects)
        .where(happened.between(now - NEWS_LIFETIME, now), groups.c.status == "open", groups.c.root_id.is_(None), ~told)
        .order_by(groups.c.events.desc(), groups.c.id)
    )
    if kind == "new":  # a tracker's old issues are no news
        query = query.where(~exists().where(links.c.group_id == groups.c.id, links.c.imported))
    return [Alert(kind, *row) for row in connection.execute(query)]


def _followed_up(connection: Connection) -> list[Alert]:
    """A new group is announced at its first install, before any change can be seen to be shared."""
    explained = select(alerts.c.group_id).where(alerts.c.kind == "cause")
    announced = select(alerts.c.group_id).where(alerts.c.claimed_at > utc_now() - SPIKE_SILENCE)
    knowing = select(func.count()).where(trails.c.group_id == groups.c.id, trails.c.changes.is_not(None))
    query = (
        select(groups.c.id, projects.c.id, projects.c.name, groups.c.title, groups.c.package)
        .join_from(groups, projects)
        .where(groups.c.id.in_(announced), groups.c.id.not_in(explained), groups.c.status == "open")
        .where(groups.c.root_id.is_(None), knowing.scalar_subquery() >= MIN_INSTALLS)
        .order_by(groups.c.events.desc())
        .limit(MAX_FOLLOWED)
    )
    found = [Alert("cause", *row) for row in connection.execute(query)]
    return [it for it in found if _change_before(connection, it)]


def _change_before(connection: Connection, alert: Alert) -> str:
    """A line for the message, or nothing."""
    for it in broke_after(connection, alert.project_id, with_merged(connection, [alert.group_id])):
        counts = (
            f"{it.installs:,} of {it.of_installs:,} installs, at {it.addresses:,} address{'es' * (it.addresses > 1)}"
        )
        return f"It followed when {_inert(it.text)} ({counts}).\n"
    return ""


def _shared_fairly(connection: Connection, due: list[Alert], sent: Sequence[Any], free: int) -> list[Alert]:
    """Nothing, unless some sender has part of its share of messages left. Then all, each sender's first ones first."""
    senders = _senders(connection, {(alert.group_id, alert.kind) for alert in (*due, *sent)})
    messages = {(row.claimed_at, sender) for row in sent if (sender := senders.get((row.group_id, row.kind)))}
    by_install = Counter(sender for _, sender in messages)
    by_address = Counter(key for _, key in {(at, sender.address_key) for at, sender in messages} if key is not None)

    def has_share(sender: Sender | None) -> bool:
        if sender is None or sender.address_key is None:
            return True
        return not used_up(free, by_address=by_address[sender.address_key], by_install=by_install[sender])

    of_due = [senders.get((alert.group_id, alert.kind)) for alert in due]
    if not any(map(has_share, set(of_due))):
        return []
    by_turn = _in_turns(list(zip(due, of_due, strict=True)), lambda pair: pair[1])
    return [alert for alert, _ in _in_turns(by_turn, lambda pair: pair[1] and pair[1].address_key)]


def _senders(connection: Connection, told: set[tuple[int, Kind]]) -> dict[tuple[int, Kind], Sender]:
    """A new group is news of its first sender, and anything else of its latest."""
    latest = (facts.c.project_id == groups.c.project_id) & (facts.c.number == groups.c.last_number)
    query = select(*groups.c["id", "address_key", "created_by"], *facts.c["address_key", "install_key"])
    senders: dict[tuple[int, Kind], Sender] = {}
    for chunk in chunks({group_id for group_id, _ in told}):
        for group_id, *keys in connection.execute(query.outerjoin(facts, latest).where(groups.c.id.in_(chunk))):
            senders |= {(group_id, kind): Sender(*keys[:2] if kind == "new" else keys[2:]) for kind in _LABELS}
    return senders


def _in_turns(items: list[T], holder: Callable[[T], Hashable]) -> list[T]:
    """Every holder's first item, then every holder's second, and so on."""
    turns: defaultdict[Hashable, Iterator[int]] = defaultdict(count)
    return sorted(items, key=lambda item: next(turns[holder(item)]))


def _heading(alert: Alert) -> str:
    return f"{_LABELS[alert.kind]} in {_inert(alert.project_name)}"


def _subject(alert: Alert) -> str:
    return _inert(alert.title) + (f" (in {_inert(alert.package)})" if alert.package else "")


def _inert(text: str) -> str:
    return clip_text(" ".join(plain(text).split()), MAX_TITLE).translate(_INERT).replace("://", ": //")
