"""A process's cache: one file, used by one thread at a time, within limits of time and memory."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar

import duckdb
from sqlalchemy import Connection, bindparam, select

from tensortriage_collector.counting import rollups
from tensortriage_collector.counting.errors import CatchingUp, NoCounts
from tensortriage_collector.counting.file import CacheFile
from tensortriage_collector.counting.filters import EVERYTHING, Filter
from tensortriage_collector.counting.loading import Copy, Counters
from tensortriage_collector.counting.selection import Selection
from tensortriage_collector.errors import Refusal
from tensortriage_collector.store import Store
from tensortriage_collector.store.checks import is_id
from tensortriage_collector.store.projects import list_projects, no_project
from tensortriage_collector.store.schema import projects

CATCH_UP_S = 3.0  # that a page spends on loading, before it shows the progress instead
MAX_BACKLOG = 10_000  # new rows that are left for the next page to load
MAX_OPEN_PROJECTS = 100  # whose facet values are held in memory

_PROJECT = select(*projects.c[Counters._fields]).where(projects.c.id == bindparam("project"))

_outer: ContextVar[tuple[Store, int, Connection, Selection] | None] = ContextVar("outer_reading", default=None)

log = logging.getLogger(__name__)


@contextmanager
def reading(store: Store, project_id: int, where: Filter = EVERYTHING) -> Iterator[tuple[Connection, Selection]]:
    """A read transaction on the database, and the facts that pass the filter exactly as that transaction sees them."""
    if (outer := _outer.get()) and outer[:2] == (store, project_id):
        record, everything = outer[2:]
        yield record, everything.passing(record, where)
    else:
        with store.companion(Cache).reading(project_id) as (record, everything):
            yield record, everything.passing(record, where)


@contextmanager
def at_one_moment(store: Store, project_id: int) -> Iterator[None]:
    """The readings inside share one. So a page's counts agree, and it catches up and searches only once."""
    with reading(store, project_id) as (record, everything):
        token = _outer.set((store, project_id, record, everything))
        try:
            yield
        finally:
            _outer.reset(token)


class Cache:
    def __init__(self, store: Store) -> None:
        self._store, self._timeout_s = store, store.settings.counting_timeout_s
        self._lock = threading.Lock()
        self._file: CacheFile | None = None
        self._copies: dict[int, Copy] = {}
        self._is_closed = False
        self._follower: threading.Thread | None = None
        self._moved: set[int] = set()

    @contextmanager
    def reading(self, project_id: int) -> Iterator[tuple[Connection, Selection]]:
        with self._turn() as file, self._store.reading() as record:
            project, give_up_at = _counters(record, project_id), time.monotonic() + CATCH_UP_S
            while not (copy := self._copy(file, record, project_id, project)).is_at(project):
                if time.monotonic() > give_up_at and 0 < copy.progress.number < project.last_number:
                    raise CatchingUp(
                        f"This project's events are being counted: {copy.progress.number / project.last_number:.0%}"
                        " done. New events are still taken in."
                    )
                copy.step(record, project)
            with nullcontext() if threading.current_thread() is self._follower else self._time_limit(file):
                yield record, Selection(copy, project.complete_from_s)

    def follow(self) -> bool:
        """Take one step for each project that is far behind or has lost rows. False once none needs another."""
        with self._turn() as file, self._store.reading() as record:
            ids = [project.id for project in list_projects(record)]
            held = file.run("SELECT schema_name FROM duckdb_schemas() WHERE schema_name LIKE 'project%'")
            for deleted in {int(name.removeprefix("project_")) for (name,) in held}.difference(ids):
                self._drop(file, deleted)
        is_behind = False
        for project_id in ids:
            is_behind |= self._step(project_id)
        if not is_behind:
            with self._turn() as file:
                file.scrub()
        return is_behind

    def take_moved(self) -> list[int]:
        """The large projects that `follow` has moved on. The caller's thread may count them without a time limit."""
        self._follower, moved, self._moved = threading.current_thread(), self._moved, set()
        return sorted(moved)

    def close(self) -> None:
        self._is_closed = True
        while not self._lock.acquire(timeout=0.05):
            if file := self._file:
                file.interrupt()
        self._close_file()
        self._lock.release()

    def _step(self, project_id: int) -> bool:
        with self._turn() as file, self._store.reading() as record:
            project = _counters(record, project_id)
            copy = self._copy(file, record, project_id, project)
            backlog = project.last_number - copy.progress.number
            if backlog <= MAX_BACKLOG and project.revision == copy.progress.checked_revision:
                return False
            copy.step(record, project)
            if copy.is_at(project):
                copy.update_latest()
            if copy.progress.facts >= rollups.MIN_FACTS:
                self._moved.add(project_id)
            return not (copy.is_at(project) and copy.can_follow(project))

    def _copy(self, file: CacheFile, record: Connection, project_id: int, project: Counters) -> Copy:
        copy = self._copies.pop(project_id, None)
        if copy is None:
            file.run(f"CREATE SCHEMA IF NOT EXISTS counts.project_{project_id}")
        file.run(f"USE counts.project_{project_id}")
        copy = copy or Copy(file, record, project_id)
        if not copy.can_follow(project):
            self._drop(file, project_id)
            return self._copy(file, record, project_id, project)
        if len(self._copies) >= MAX_OPEN_PROJECTS:
            del self._copies[next(iter(self._copies))]
        self._copies[project_id] = copy
        return copy

    def _drop(self, file: CacheFile, project_id: int) -> None:
        self._copies.pop(project_id, None)
        file.run("USE counts.main")
        file.note_erasure()
        file.run(f"DROP SCHEMA project_{project_id} CASCADE")

    @contextmanager
    def _turn(self) -> Iterator[CacheFile]:
        with ExitStack() as stack:
            if not self._lock.acquire(timeout=self._timeout_s):
                raise CatchingUp("The counts are busy with other work. New events are still taken in.")
            stack.callback(self._lock.release)
            if self._is_closed:
                raise CatchingUp("The server is stopping.")
            try:
                if self._file and self._file.needs_replacing:
                    self._close_file(discard=True)
                self._file = self._file or CacheFile(self._store.settings)
                yield self._file
            except (Refusal, CatchingUp):
                raise
            except BaseException as error:
                self._copies.clear()  # what they remember may have been rolled back
                if explained := self._explained(error):
                    raise explained from error
                raise

    def _explained(self, error: BaseException) -> NoCounts | None:
        if isinstance(error, duckdb.InterruptException):
            return NoCounts(
                f"Counting this took longer than {self._timeout_s:g} seconds. Choose a shorter period or a narrower"
                " filter, or raise `TENSORTRIAGE_COUNTING_TIMEOUT_S`."
            )
        if isinstance(error, duckdb.OutOfMemoryException):
            return NoCounts(
                "Counting this needs more memory than it may use. Choose a shorter period or a narrower filter, or"
                " raise `TENSORTRIAGE_COUNTING_MEMORY_MIB`."
            )
        damage = duckdb.OperationalError, duckdb.FatalException, duckdb.InternalError, duckdb.CatalogException, OSError
        if isinstance(error, damage):
            log.warning("The cache of counts failed, and will be rebuilt: %s", str(error).partition("\n")[0])
            self._close_file(discard=True)
            return CatchingUp("The cache of counts failed and is being rebuilt. The server's log says why.")
        return None

    @contextmanager
    def _time_limit(self, file: CacheFile) -> Iterator[None]:
        alarm = threading.Timer(self._timeout_s, file.interrupt)
        alarm.daemon, file.deadline = True, time.monotonic() + self._timeout_s
        alarm.start()
        try:
            yield
        finally:
            file.deadline = None
            alarm.cancel()
            alarm.join()

    def _close_file(self, *, discard: bool = False) -> None:
        file, self._file = self._file, None
        self._copies.clear()
        if file:
            file.close(discard=discard)


def _counters(record: Connection, project_id: int) -> Counters:
    row = record.execute(_PROJECT, {"project": project_id}).first() if is_id(project_id) else None
    if row is None:
        raise no_project(project_id)
    return Counters(*row)
