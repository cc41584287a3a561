"""Keeps the cache of counts near the database in the background, so that a page has little to load."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tensortriage_collector.counting.cache import Cache
from tensortriage_collector.counting.errors import NoCounts
from tensortriage_collector.errors import NotFound
from tensortriage_collector.store import Store, StoreUnavailable

INTERVAL_S = 5
RETRY_S = 60

_PAUSE_S = 0.01  # in which a waiting page gets its turn

log = logging.getLogger(__name__)


@contextmanager
def running(store: Store) -> Iterator[None]:
    stopping = threading.Event()
    thread = threading.Thread(target=_keep, args=(store, stopping), name="counts", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        store.companion(Cache).close()
        thread.join(5)


def _keep(store: Store, stopping: threading.Event) -> None:
    cache, wait_s = store.companion(Cache), 0.0
    while not stopping.wait(wait_s):
        wait_s = INTERVAL_S
        try:
            with suppress(StoreUnavailable, NotFound):  # ingest tells of the one; the other is a deleted project
                if cache.follow():
                    wait_s = _PAUSE_S
        except NoCounts as error:
            if not stopping.is_set():
                log.warning("The counts could not follow the database: %s", error)
            wait_s = RETRY_S
        except Exception:
            log.exception("The counts could not follow the database, and will try again in %d s", RETRY_S)
            wait_s = RETRY_S
