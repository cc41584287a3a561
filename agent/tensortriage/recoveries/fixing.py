"""How a remedy of `tensortriage fix` fared, for a failure that its host remembers."""

import time
from collections.abc import Mapping, Sequence

from tensortriage.outbox.outbox import EXIT_WAIT_S, Outbox
from tensortriage.recoveries.remembered import remembered
from tensortriage.recoveries.setup import Setup
from tensortriage.settings import Settings

# The versions that a plan installed, and whether the failure was gone then. None if only the host can show that.
Trial = tuple[Mapping[str, str], bool | None]


def report_remedy(settings: Settings, event_id: str, trials: Sequence[Trial]) -> None:
    """A report waits in the spool until a process runs that has the consent to send it."""
    for failure in [it for it in remembered(settings.home) if it.is_open and event_id in it.events]:
        outbox, then = Outbox(settings._replace(dsn=failure.dsn), lambda *_, **__: None), Setup(*failure.setup)
        for versions, worked in trials:
            now = then._replace(values=then.values | {"package": then.values["package"] | dict(versions)})
            changes = now.changes_since(then, failure.near)
            failure.fixed = dict(versions)
            if worked is not None and changes and (item := failure.report(settings.home, worked, changes)):
                outbox.queue(failure.dsn, item)
        failure.save(settings.home)
        outbox.flush(time.monotonic() + EXIT_WAIT_S)
