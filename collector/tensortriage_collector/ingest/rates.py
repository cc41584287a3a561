"""Rates of events by install, client address and project. Each collector process counts for itself."""

import math
import sys
import threading
from collections.abc import Sequence

from throttled import MemoryStore, Throttled, per_min

from tensortriage_collector.errors import Refusal
from tensortriage_collector.senders import network_of
from tensortriage_collector.settings import Settings

MAX_SENDERS = 20_000  # remembered by each rate; the one that has been quiet longest is forgotten first
CPU_S_PER_EVENT = 0.02  # several times an ordinary event's; at the default rate, one client gets a fifth of a core


class OverRate(Refusal):
    def __init__(self, message: str, retry_after_s: int) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class OverQuota(OverRate):
    """Only an event that would make a new group is refused. The sender's other events are still welcome."""


class _Rate:
    """Leaky buckets: a sender may use a minute's allowance at once, and earns it back evenly."""

    def __init__(self, scope: str, per_minute: int) -> None:
        self._complaint = f"This {scope} is over its rate of {per_minute:,} events a minute."
        store = MemoryStore(options={"MAX_SIZE": MAX_SENDERS})
        # Two views of the same buckets. Charging through the deep one lets a batch overdraw the other.
        self._checked, self._charged = (
            Throttled(using="gcra", quota=per_min(per_minute, burst), store=store)
            for burst in (per_minute, sys.maxsize)
        )

    def check(self, sender: str) -> None:
        if (state := self._checked.peek(sender)).remaining < 1:
            wait_s = max(math.ceil(state.reset_after - 60 + 60 / state.limit), 1)  # until there is room for one
            raise OverRate(f"{self._complaint} Try again in {wait_s} s.", wait_s)

    def charge(self, sender: str, events: int) -> None:
        if events:
            self._charged.limit(sender, events)


class Rates:
    """What one rate refuses is charged to none, so a noisy sender uses up nothing that it shares with others."""

    def __init__(self, settings: Settings) -> None:
        self._enabled = settings.rate_limit
        self._lock = threading.Lock()
        self._installs = _Rate("install", settings.install_events_per_minute)
        self._clients = _Rate("client", settings.client_events_per_minute)
        self._work = _Rate("client", settings.client_events_per_minute)
        self._projects = _Rate("project", settings.project_events_per_minute)

    def check_client(self, address: str, project_id: int) -> None:
        """Refuse a client that is over its rate, before any work is done on its request."""
        client = f"/{network_of(address)}"
        self._admit([(self._work, client, 0), (self._clients, f"{project_id}{client}", 0)])

    def charge_work(self, address: str, cpu_s: float, *, malformed: bool) -> None:
        """Count work as events, so that a client gains nothing by sending few requests that are costly."""
        if events := int(cpu_s / CPU_S_PER_EVENT) + malformed:
            self._work.charge(f"/{network_of(address)}", events)

    def admit(self, project_id: int, address: str, installs: Sequence[str | None]) -> None:
        """Take a request's events, given by their installs, or none. A batch may overdraw, and is paid back."""
        charges: list[tuple[_Rate, str, int]] = [
            (self._installs, str(hash((project_id, install))), 1) for install in installs if install
        ]
        client = f"{project_id}/{network_of(address)}"  # one address may run the hosts of several projects
        charges += [(self._clients, client, len(installs)), (self._projects, str(project_id), len(installs))]
        self._admit(charges)

    def _admit(self, charges: Sequence[tuple[_Rate, str, int]]) -> None:
        if not self._enabled:
            return
        with self._lock:
            for rate, sender, _ in charges:
                rate.check(sender)
            for rate, sender, events in charges:
                rate.charge(sender, events)
