"""Runs retention in the background of a server."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tensortriage_collector import metrics
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store
from tensortriage_collector.upkeep.retention import run_retention

INTERVAL_S = 300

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
    while not stopping.is_set():
        try:
            removed = run_retention(store, settings)
        except Exception:
            log.exception("Retention failed, and will run again in %d s", INTERVAL_S)
        else:
            metrics.retention_time.set_to_current_time()
            if removed.bodies or removed.facts or removed.groups:
                log.info(
                    "Retention removed %d bodies, %d facts, %d groups", removed.bodies, removed.facts, removed.groups
                )
        stopping.wait(INTERVAL_S)
