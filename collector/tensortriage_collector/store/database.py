"""Connections and transactions, on SQLite and on PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from tensortriage_collector.store.errors import StoreError, StoreUnavailable
from tensortriage_collector.store.reserve import Reserve
from tensortriage_collector.store.watchdog import Watchdog

LOCK_TIMEOUT_S = 10
BUSY = "The database is busy. Try again shortly."
FULL = "The database is unavailable: its disk is full. Make room there, or delete some groups."
MIN_ROOM_BYTES = 2**18

_POSTGRES_TIMEOUTS = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
_MIN_SQLITE = (3, 35)
# SQLSTATEs that are no fault of the data: a standby after a failover, lost rights, tables that a newer version changed.
_SERVER_FAULTS = frozenset({"25006", "42501", "42P01", "42703", "XX001", "XX002"})


class Database:
    """Readers and writers have their own pools, so slow pages never starve ingest of connections."""

    def __init__(self, url: str) -> None:
        self.url = _checked(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self._readers, self._writers = _sqlite_engines(self.url) if self.is_sqlite else _postgres_engines(self.url)
        self._watchdog = None if self.is_sqlite else Watchdog(self.url, (self._readers, self._writers))
        self.reserve = Reserve(Path(self.url.database or "")) if self.is_sqlite else None
        self.has_failed_to_write = False  # since a trial write last worked
        if self.reserve:
            self.reserve.spend_if_needed()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A read-only transaction, which sees one snapshot throughout."""
        with self._transaction(self._readers, "BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self, *, is_ingest: bool = False) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends, or is rolled back if it raises. Do not nest two.

        What senders bring does not get the room that is kept for a full disk.
        """
        if self.reserve and not is_ingest:
            self.reserve.spend_if_needed()
        with self._transaction(self._writers, "BEGIN IMMEDIATE") as connection:
            if is_ingest and self.reserve and self.reserve.is_spent and not _has_free_pages(connection):
                raise StoreUnavailable(FULL)
            yield connection

    @contextmanager
    def reading_alone(self) -> Iterator[Connection]:
        """Like `reading`, of a SQLite file that no other process has open, and none can open until the block ends."""
        with self.reading() as connection:
            if connection.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal":  # a backup, which is never served
                yield connection
                return
        self._readers.dispose()
        try:
            with self._writers.connect() as connection:
                try:
                    for statement in "PRAGMA busy_timeout = 0", "PRAGMA locking_mode = EXCLUSIVE", "BEGIN IMMEDIATE":
                        connection.exec_driver_sql(statement)
                except exc.OperationalError as error:
                    raise StoreError(
                        f"{self.url.database} is in use. Stop its server first, or the events that arrive meanwhile "
                        "would stay behind. Agents keep their events while it is stopped."
                    ) from error
                yield connection
        finally:
            self._writers.dispose()

    def check_room(self) -> None:
        """Raise `StoreUnavailable` if the disk is known to have no room for events."""
        if self.reserve and (self.reserve.is_spent or self.reserve.free_bytes < MIN_ROOM_BYTES):
            with self.reading() as connection:
                if not _has_free_pages(connection):
                    raise StoreUnavailable(FULL)

    def empty_log(self) -> None:
        """SQLite's log still holds what was deleted. Writers wait for this, so it soon gives up on a long reader."""
        if self.is_sqlite:
            with suppress(exc.SQLAlchemyError), self._writers.connect() as connection:
                connection.exec_driver_sql("PRAGMA busy_timeout = 1000")
                try:
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_TIMEOUT_S * 1000}")

    def close(self) -> None:
        if self._watchdog:
            self._watchdog.close()
        self._readers.dispose()
        self._writers.dispose()

    @contextmanager
    def _transaction(self, engine: Engine, sqlite_begin: str) -> Iterator[Connection]:
        driver = engine.dialect.loaded_dbapi
        try:
            with self._watchdog.watching() if self._watchdog else nullcontext(), engine.begin() as connection:
                if self.is_sqlite:
                    connection.connection.cursor().execute(sqlite_begin)
                yield connection
        except exc.TimeoutError as error:
            raise StoreUnavailable(BUSY) from error
        except (exc.DBAPIError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            damaged_file = type(cause) is sqlite3.DatabaseError
            if engine is self._writers and (damaged_file or getattr(cause, "sqlstate", None) in _SERVER_FAULTS):
                engine.dispose()  # the address may lead to a sound database by now
            elif not (isinstance(cause, driver.OperationalError) or getattr(error, "connection_invalidated", False)):
                raise
            reason = str(cause).partition("\n")[0]
            if engine is self._writers:
                self.has_failed_to_write = True
                if self.is_sqlite and "disk" in reason:
                    self._reuse_log()
            raise StoreUnavailable(f"The database is unavailable: {reason}") from error

    def _reuse_log(self) -> None:
        """SQLite writes over its log only after a checkpoint, which a log that cannot grow never reaches by itself."""
        with suppress(exc.SQLAlchemyError), self._writers.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")


def _has_free_pages(connection: Connection) -> bool:
    """Deleting does not shrink a SQLite file. It leaves room inside."""
    query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    return bool(connection.exec_driver_sql(query).scalar_one() >= MIN_ROOM_BYTES)


def _checked(text: str) -> URL:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        url = URL.create("invalid")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg", query=_POSTGRES_TIMEOUTS | dict(url.query))
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise StoreError("The database URL must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE.")


def _sqlite_engines(url: URL) -> tuple[Engine, Engine]:
    if sqlite3.sqlite_version_info < _MIN_SQLITE:
        raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}. Use one with 3.35 or later, or PostgreSQL.")
    options: dict[str, Any] = {
        "connect_args": {"isolation_level": None, "timeout": LOCK_TIMEOUT_S},  # we send BEGIN ourselves
        "pool_timeout": LOCK_TIMEOUT_S,
        "hide_parameters": True,
    }
    readers = create_engine(url, pool_size=4, max_overflow=60, pool_use_lifo=True, **options)
    # Threads queue for the one writing connection. SQLite's own lock would have them poll.
    writers = create_engine(url, pool_size=1, max_overflow=0, **options)
    event.listen(readers, "connect", lambda connection, _: connection.execute("PRAGMA query_only = ON"))
    event.listen(writers, "connect", _prepare_sqlite_writer)
    return readers, writers


def _prepare_sqlite_writer(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA page_size = 8192")  # an agent's event is over half of the default page
    deadline = time.monotonic() + LOCK_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # Two processes that create the file together are refused here at once, whatever the time-out.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;"
        "PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 2000; PRAGMA journal_size_limit = 16777216;"
    )


def _postgres_engines(url: URL) -> tuple[Engine, Engine]:
    options: dict[str, Any] = {"pool_pre_ping": True, "pool_timeout": LOCK_TIMEOUT_S, "hide_parameters": True}
    snapshot = {"isolation_level": "REPEATABLE READ", "postgresql_readonly": True}
    try:
        readers = create_engine(url, pool_size=4, max_overflow=12, execution_options=snapshot, **options)
    except ImportError as error:
        raise StoreError("PostgreSQL needs its driver: pip install 'tensortriage[postgres]'") from error
    writers = create_engine(url, pool_size=2, max_overflow=2, isolation_level="READ COMMITTED", **options)
    for engine in readers, writers:
        event.listen(engine, "connect", _prepare_postgres)
    return readers, writers


def _prepare_postgres(connection: Any, _: object) -> None:
    # A collector that freezes inside a transaction must not keep its project locked.
    connection.execute(f"SET lock_timeout = '{LOCK_TIMEOUT_S}s'; SET idle_in_transaction_session_timeout = '60s'")
    connection.commit()
