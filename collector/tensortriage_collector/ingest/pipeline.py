"""The one way into the store: analyse with the project's fixes, commit, and say what the sender should know."""

import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone

from tensortriage_collector import metrics
from tensortriage_collector.errors import NotStored
from tensortriage_collector.fixes.maintainer_fixes import FixCache
from tensortriage_collector.ingest.keys import Keys
from tensortriage_collector.ingest.pastes import Paste
from tensortriage_collector.ingest.rates import OverQuota, OverRate, Rates
from tensortriage_collector.protocols.batch import Batch
from tensortriage_collector.senders import address_key
from tensortriage_collector.settings import Settings, SettingsError
from tensortriage_collector.store import Failed, Outcome, Refused, Store, Stored
from tensortriage_collector.store.projects import Project
from tensortriage_core.analysis import analyze
from tensortriage_core.event import Event, Issue
from tensortriage_core.fixes import Catalogue
from tensortriage_core.logs import LogSource, read_log
from tensortriage_core.wire import Reply

EARLIEST = datetime(2020, 1, 1, tzinfo=timezone.utc)  # an earlier time is that of a clock which was never set
MAX_AHEAD = timedelta(seconds=60)
MAX_COUNT = 10_000  # failures that one event may stand for

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Receipt:
    event: Event
    group_id: int
    duplicate: bool
    fixed_in: str | None = None
    others: int | None = None


class Ingest:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._store = store
        self.fixes = FixCache(store, settings.fixes_dir)
        self.keys = Keys(store)
        self.rates = Rates(settings)
        self._secret = _lasting_secret(settings)

    def add_log(
        self, project: Project, data: LogSource, *, issue: Issue | None = None, time: datetime | None = None
    ) -> list[Receipt]:
        """Store the failures in a log, the primary one first. A maintainer brings it, so no rate or quota applies."""
        catalogue = self.fixes.catalogue(project)
        if issue:  # an issue is known by its address
            return self._queue(project, read_log(data, issue=issue, time=time, catalogue=catalogue), None)()
        paste = Paste(data, time, catalogue)
        with self._store.reading() as connection:
            events = paste.events(connection, project.id)
        receipts = self._queue(project, events, None)()
        with self._store.writing() as connection:
            for receipt in receipts:
                paste.remember(connection, receipt.event, receipt.group_id)
        return receipts

    def queue_batch(self, project: Project, batch: Batch, address: str) -> Callable[[], list[Receipt]]:
        """Take what a client at `address` sent. Its events are stored once the result has been called."""
        metrics.skipped_items.inc(batch.skipped)
        if batch.rejected:
            metrics.events.labels("rejected").inc(batch.rejected)
        installs = [sent.install for sent in (*batch.events, batch.usage, batch.recovery) if sent]
        if not installs:
            return list
        with self._noting_refusal(project):
            self.rates.admit(project.id, address, installs)
        key = address_key(self._secret, project.id, address)
        if batch.usage:
            self._store.add_usage(project.id, batch.usage, key)
        if batch.recovery:
            self._store.add_recovery(project.id, batch.recovery)
        catalogue = self.fixes.catalogue(project)
        return self._queue(project, [_analysed(event, catalogue) for event in batch.events], key)

    def check_client(self, project: Project, address: str) -> None:
        """Refuse a client that is over its rate, before any work is done on its request."""
        with self._noting_refusal(project):
            self.rates.check_client(address, project.id)

    def reply(self, project: Project, receipt: Receipt) -> Reply:
        fix = self.fixes.reply_fix(project, receipt.group_id, receipt.event)
        return Reply(id=receipt.event.id, fix=fix, fixed_in=receipt.fixed_in, others=receipt.others)

    @contextmanager
    def _noting_refusal(self, project: Project) -> Iterator[None]:
        try:
            yield
        except OverRate:
            self._store.note_over_rate(project.id)
            raise

    def _queue(
        self, project: Project, analysed: Sequence[Event | Failed], key: int | None
    ) -> Callable[[], list[Receipt]]:
        """`key` is that of the sender's address, or None for a maintainer's log."""
        events = [event for event in analysed if isinstance(event, Event)]
        commit = self._store.queue_events(project.id, events, quota=key is not None, address_key=key)
        return lambda: _receipts(events, commit(), [event for event in analysed if isinstance(event, Failed)])


def _receipts(events: list[Event], results: list[Outcome], failed: list[Failed]) -> list[Receipt]:
    """An event over the quota has no receipt; if all are, this raises.

    So it does if an event tripped a bug of ours. The others are stored, and count once when they are sent again.
    """
    for outcome in (outcomes := [*results, *failed]):
        _count(outcome)
    if any(isinstance(outcome, Failed) for outcome in outcomes):
        raise NotStored("tensortriage failed on an event. The server's log has the traceback; please report it.")
    receipts = [
        Receipt(event, result.group_id, result.duplicate, result.fixed_in, result.others)
        for event, result in zip(events, results, strict=True)
        if isinstance(result, Stored)
    ]
    if not receipts and results and isinstance(refused := results[0], Refused):
        raise OverQuota(refused.reason, refused.retry_after_s)
    return receipts


def _lasting_secret(settings: Settings) -> str:
    try:
        return settings.secret
    except (OSError, SettingsError) as error:  # an ingest-only server may have nowhere to write
        log.warning("Each start will count addresses anew, unless TENSORTRIAGE_SECRET_KEY is set: %s", error)
        return secrets.token_hex()


def _analysed(event: Event, catalogue: Catalogue) -> Event | Failed:
    now = datetime.now(timezone.utc)
    if not EARLIEST <= event.time <= now + MAX_AHEAD:
        event = replace(event, time=now)
    if event.count > MAX_COUNT:
        event = replace(event, count=MAX_COUNT)
    try:
        return analyze(event, catalogue)
    except Exception:
        log.exception("Event %s cannot be analysed", event.id)
        return Failed(event_id=event.id)


def _count(result: Outcome) -> None:
    if not isinstance(result, Stored):
        metrics.events.labels("over_quota" if isinstance(result, Refused) else "failed").inc()
        return
    metrics.events.labels("duplicate" if result.duplicate else "stored").inc()
    if result.new_group:
        metrics.new_groups.inc()
