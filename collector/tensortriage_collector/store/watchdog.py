"""Ends the waits on a PostgreSQL server that has frozen.

Its kernel still acknowledges every packet, so no time-out of libpq's fires, and a limit on a query's time would also
end a long migration or backup. Instead, while a transaction lasts, a second connection asks whether the server answers.
"""

import socket
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import URL, Engine, NullPool, create_engine, event, exc

from tensortriage_collector.store.errors import StoreUnavailable

SLOW_S = 1  # of a transaction, before the server is asked
ANSWER_S = 5

_FROZEN = f"The database is unavailable: it has not answered for {ANSWER_S} s."


class Watchdog:
    def __init__(self, url: URL, engines: Sequence[Engine]) -> None:
        self._asker = create_engine(url, poolclass=NullPool)
        self._lock = threading.Lock()
        self._connections: weakref.WeakSet[Any] = weakref.WeakSet()
        self._begun: dict[object, float] = {}
        self._is_frozen = False
        self._closed = threading.Event()
        for engine in engines:
            event.listen(engine, "do_connect", self._refuse_if_frozen)
            event.listen(engine, "connect", self._remember, insert=True)
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._refuse_if_frozen()
        self._begun[key := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._begun[key]

    def close(self) -> None:
        self._closed.set()

    def _refuse_if_frozen(self, *_: object) -> None:
        if self._is_frozen:
            raise StoreUnavailable(_FROZEN)

    def _remember(self, connection: Any, _: object) -> None:
        with self._lock:
            self._connections.add(connection)

    def _watch(self) -> None:
        while not self._closed.wait(SLOW_S):
            if self._is_frozen or any(at < time.monotonic() - SLOW_S for at in self._begun.copy().values()):
                answered = threading.Event()
                asking = threading.Thread(target=self._ask, args=(answered,), name="watchdog-ask", daemon=True)
                asking.start()
                self._is_frozen = not answered.wait(ANSWER_S)
                if self._is_frozen:
                    self._cut_connections()
                    asking.join()
                    self._is_frozen = not answered.is_set()

    def _ask(self, answered: threading.Event) -> None:
        from psycopg.errors import ConnectionTimeout

        try:
            with self._asker.connect() as connection:
                connection.exec_driver_sql("SELECT 1")
        except exc.DBAPIError as error:
            if isinstance(error.orig, ConnectionTimeout):
                return
        answered.set()  # a refusal is an answer too

    def _cut_connections(self) -> None:
        """Whoever waits on one then finds it lost."""
        with self._lock:
            connections = list(self._connections)
        for connection in connections:
            with (
                suppress(OSError, self._asker.dialect.loaded_dbapi.Error),  # it is closed already
                socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as copy,
            ):
                copy.shutdown(socket.SHUT_RDWR)
