"""Runs retention in the background of a server, and keeps room on its disk."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tensortriage_collector import metrics
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store, StoreUnavailable
from tensortriage_collector.upkeep.retention import is_over_size, run_retention

INTERVAL_S = 300
WATCH_S = 2  # between looks at the bytes stored, which one sender can raise far in five minutes

log = logging.getLogger(__name__)


@contextmanager
def running(settings: Settings, store: Store) -> Iterator[None]:
    stopping = threading.Event()
    # A daemon, so that a long pass does not hold up a stop: each of its steps is a transaction.
    thread = threading.Thread(target=_keep, args=(settings, store, stopping), name="retention", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(0.5)


def _keep(settings: Settings, store: Store, stopping: threading.Event) -> None:
    due_at, is_well = 0.0, True
    while not stopping.is_set():
        try:
            if store.reserve:
                store.reserve.keep()
            with suppress(StoreUnavailable):  # ingest tells of that
                store.save_over_rate()
            if time.monotonic() >= due_at or (is_well and is_over_size(store, settings)):
                due_at = time.monotonic() + INTERVAL_S
                _retain(settings, store)
                is_well = True
        except Exception:
            log.exception("Retention failed, and will run again within %d s", INTERVAL_S)
            is_well = False
        stopping.wait(min(WATCH_S, INTERVAL_S))


def _retain(settings: Settings, store: Store) -> None:
    removed = run_retention(store, settings)
    metrics.retention_time.set_to_current_time()
    if removed.bodies or removed.facts or removed.groups:
        log.info("Retention removed %d bodies, %d facts, %d groups", removed.bodies, removed.facts, removed.groups)
