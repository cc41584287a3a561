"""Commits the events of waiting requests together, so that they share one lock and one sync to disk."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tensortriage_collector.errors import NotFound
from tensortriage_collector.settings import Settings
from tensortriage_collector.store.database import BUSY, LOCK_TIMEOUT_S, Database
from tensortriage_collector.store.drops import Reason
from tensortriage_collector.store.entries import Entry, Failed, Outcome, entry_for
from tensortriage_collector.store.errors import StoreUnavailable
from tensortriage_collector.store.writing.appending import Appender, Remembered
from tensortriage_collector.store.writing.batch import Batch, write_usage
from tensortriage_collector.store.writing.trails import write_recovery
from tensortriage_core.event import Event
from tensortriage_core.wire import Recovery, UsageReport

MAX_BATCH = 500
MAX_PROJECTS_REMEMBERED = 16
STUCK_S = LOCK_TIMEOUT_S + 5  # a database that has frozen holds the thread that writes, and must hold no others

logger = logging.getLogger(__name__)

_Answer = Outcome | StoreUnavailable | NotFound


@dataclass(slots=True)
class _Request:
    project_id: int
    entry: Entry
    outcome: _Answer | None = None


class Writer:
    """There is no writer thread: a caller that finds nobody writing commits for everyone who waits."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._max_values = settings.max_facet_values if settings.rate_limit else None
        self._new_groups_per_hour = settings.new_groups_per_hour if settings.rate_limit else None
        self._remembered: dict[int, Remembered] = {}
        self._appending = threading.Lock()
        self._turn = threading.Condition()
        self._waiting: list[_Request] = []
        self._busy = False

    def queue_events(
        self, project_id: int, events: Sequence[Event], *, quota: bool, address_key: int | None
    ) -> Callable[[], list[Outcome]]:
        requests = [self._request(project_id, event, quota, address_key) for event in events]
        with self._turn:
            self._waiting += [request for request in requests if isinstance(request, _Request)]
        return lambda: self._outcomes(requests)

    def _outcomes(self, requests: list[_Request | Failed]) -> list[Outcome]:
        for request in requests:
            if isinstance(request, _Request):
                self._wait_for(request)
        outcomes = [request.outcome if isinstance(request, _Request) else request for request in requests]
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise type(outcome)(*outcome.args)  # a copy, as other threads raise it too
        return [outcome for outcome in outcomes if isinstance(outcome, Outcome)]

    def add_usage(self, project_id: int, report: UsageReport, address_key: int | None) -> bool:
        with self._appender(project_id) as appender:
            return write_usage(appender, report, address_key)

    def add_recovery(self, project_id: int, recovery: Recovery) -> bool:
        with self._appender(project_id) as appender:
            return write_recovery(appender, recovery)

    def add_drops(self, project_id: int, counts: Mapping[Reason, int]) -> None:
        with self._appender(project_id) as appender:
            appender.dropped.update(counts)

    def _request(self, project_id: int, event: Event, quota: bool, address_key: int | None) -> _Request | Failed:
        try:
            return _Request(project_id, entry_for(event, under_quota=quota, address_key=address_key))
        except Exception:
            logger.exception("Event %r cannot be encoded", event.id)
            return Failed(event_id=event.id)

    def _wait_for(self, request: _Request) -> None:
        while batch := self._take_turn(request):
            try:
                self._commit(batch)
            finally:
                with self._turn:
                    self._waiting = [waiting for waiting in self._waiting if waiting.outcome is None]
                    self._busy = False
                    self._turn.notify_all()

    def _take_turn(self, request: _Request) -> list[_Request]:
        """The batch that this thread must commit, or none once its request has been answered."""
        with self._turn:
            if not self._turn.wait_for(lambda: request.outcome is not None or not self._busy, STUCK_S):
                self._answer(self._waiting, StoreUnavailable(BUSY))
                self._waiting = []
            if request.outcome is not None:
                return []
            self._busy = True
            project_id = self._waiting[0].project_id
            return [waiting for waiting in self._waiting if waiting.project_id == project_id][:MAX_BATCH]

    def _commit(self, batch: list[_Request]) -> None:
        try:
            with self._appender(batch[0].project_id) as appender:
                outcomes = Batch(appender, self._new_groups_per_hour).write([request.entry for request in batch])
        except StoreUnavailable as error:
            with self._turn:  # those who came meanwhile would each wait out the same time-out
                self._answer(self._waiting, error)
        except NotFound as error:
            self._answer(batch, error)
        except Exception:
            if len(batch) > 1:
                self._commit(batch[: len(batch) // 2])  # the rest stay in the queue
            else:
                event_id = batch[0].entry.event.id
                logger.exception("Event %r cannot be stored", event_id)
                batch[0].outcome = Failed(event_id=event_id)
        else:
            for request, outcome in zip(batch, outcomes, strict=True):
                request.outcome = outcome

    def _answer(self, requests: list[_Request], outcome: _Answer) -> None:
        for request in requests:
            request.outcome = request.outcome or outcome

    @contextmanager
    def _appender(self, project_id: int) -> Iterator[Appender]:
        if not self._appending.acquire(timeout=LOCK_TIMEOUT_S):
            raise StoreUnavailable(BUSY)
        try:
            # What is remembered is put back only after the commit, since it names rows that a rollback removes.
            known = self._remembered.pop(project_id, None) or Remembered()
            with self._database.writing(is_ingest=True) as connection:
                appender = Appender(connection, project_id, known, self._max_values)
                yield appender
                appender.finish()
            self._remembered[project_id] = known
            if len(self._remembered) > MAX_PROJECTS_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
        finally:
            self._appending.release()
