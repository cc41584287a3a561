"""Keeps the cache of counts near the database in the background, so that a page has little to load."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tensortriage_collector import queries
from tensortriage_collector.counting.cache import Cache
from tensortriage_collector.counting.errors import NoCounts
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.errors import NotFound
from tensortriage_collector.queries.listing import GROUPS_PER_PAGE
from tensortriage_collector.store import Store, StoreUnavailable

INTERVAL_S = 5
RETRY_S = 60

_PAUSE_S = 0.01  # in which a waiting page gets its turn

log = logging.getLogger(__name__)


@contextmanager
def running(store: Store, *, for_pages: bool) -> Iterator[None]:
    stopping = threading.Event()
    thread = threading.Thread(target=_keep, args=(store, for_pages, stopping), name="counts", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        store.companion(Cache).close()
        thread.join(5)


def prepare_pages(store: Store, project_id: int) -> None:
    """Ask what the first pages will, so that their rollups are ready. These are the ones that read every fact."""
    for ask in (
        lambda: queries.list_groups(store, project_id, Filter(status="open"), limit=GROUPS_PER_PAGE),
        lambda: queries.facet_counts(store, project_id, Filter(status="open")),
        lambda: queries.matrix(store, project_id),
        lambda: queries.facet_counts(store, project_id),
    ):
        ask()
        time.sleep(_PAUSE_S)


def _keep(store: Store, for_pages: bool, stopping: threading.Event) -> None:
    cache, wait_s = store.companion(Cache), 0.0
    while not stopping.wait(wait_s):
        wait_s = INTERVAL_S
        try:
            with suppress(StoreUnavailable, NotFound):  # ingest tells of the one; the other is a deleted project
                if cache.follow():
                    wait_s = _PAUSE_S
                else:
                    for project_id in cache.take_moved() if for_pages else ():
                        prepare_pages(store, project_id)
        except NoCounts as error:
            if not stopping.is_set():
                log.warning("The counts could not follow the database: %s", error)
            wait_s = RETRY_S
        except Exception:
            log.exception("The counts could not follow the database, and will try again in %d s", RETRY_S)
            wait_s = RETRY_S
