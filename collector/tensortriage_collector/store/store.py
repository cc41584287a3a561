"""The store: one database, migrated and ready."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from sqlalchemy import delete, insert, select

from tensortriage_collector.errors import NotFound
from tensortriage_collector.settings import Settings
from tensortriage_collector.store.database import MIN_ROOM_BYTES, Database
from tensortriage_collector.store.entries import Outcome
from tensortriage_collector.store.migrate import migrate
from tensortriage_collector.store.schema import probes, projects
from tensortriage_collector.store.writing.writer import Writer
from tensortriage_core.event import Event
from tensortriage_core.wire import Recovery, UsageReport


class _Closable(Protocol):
    def close(self) -> None: ...


_Companion = TypeVar("_Companion", bound=_Closable)


class Store(Database):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.store_url)
        self.settings = settings
        self._companions: dict[object, Any] = {}
        try:
            migrate(self)
        except BaseException:
            self.close()
            raise
        self._writer = Writer(self, settings)
        self._noting = threading.Lock()
        self._over_rate: Counter[int] = Counter()

    def add_events(
        self, project_id: int, events: Sequence[Event], *, quota: bool = True, address_key: int | None = None
    ) -> list[Outcome]:
        """Store analysed events, and return one outcome for each once they are on disk.

        `quota=False` is for what a maintainer pastes or imports, which may make any number of groups.
        """
        return self.queue_events(project_id, events, quota=quota, address_key=address_key)()

    def queue_events(
        self, project_id: int, events: Sequence[Event], *, quota: bool, address_key: int | None
    ) -> Callable[[], list[Outcome]]:
        """Calling the result does the rest of `add_events`, in one commit with all that has been queued by then."""
        return self._writer.queue_events(project_id, events, quota=quota, address_key=address_key)

    def add_usage(self, project_id: int, report: UsageReport, address_key: int | None = None) -> bool:
        """Store an install's totals. False if this report was already stored."""
        return self._writer.add_usage(project_id, report, address_key)

    def add_recovery(self, project_id: int, recovery: Recovery) -> bool:
        """Store a later try of an install's. False if it is stored already, or its failure is not."""
        return self._writer.add_recovery(project_id, recovery)

    def note_over_rate(self, project_id: int) -> None:
        """Count a refused request in memory, so that a flood of them writes nothing."""
        with self._noting:
            self._over_rate[project_id] += 1

    def save_over_rate(self) -> None:
        with self._noting:
            noted, self._over_rate = self._over_rate, Counter()
        for project_id, count in noted.items():
            with suppress(NotFound):
                self._writer.add_drops(project_id, {"rate": count})

    def check_health(self) -> None:
        """Raise `StoreUnavailable` unless the database answers and, as far as is known, would take an event."""
        with self.reading() as connection:
            connection.execute(select(projects.c.id).limit(1)).all()
        self.check_room()
        if self.has_failed_to_write:
            for statement in insert(probes).values(data=os.urandom(MIN_ROOM_BYTES // 2)), delete(probes):
                with self.writing(is_ingest=True) as connection:
                    connection.execute(statement)
            self.has_failed_to_write = False

    def companion(self, kind: "Callable[[Store], _Companion]") -> _Companion:
        """This store's one object of a kind, such as a cache. It is made on first use and closed with the store."""
        with self._noting:
            if kind not in self._companions:
                self._companions[kind] = kind(self)
            made: _Companion = self._companions[kind]
            return made

    def close(self) -> None:
        while self._companions:
            self._companions.popitem()[1].close()
        super().close()
