"""Empties a spool from a thread that lives only while there is something to send."""

import os
import time
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Protocol

from tensortriage.outbox import disk
from tensortriage.outbox.consent import objection
from tensortriage.outbox.destination import Destination
from tensortriage.outbox.history import History
from tensortriage.outbox.spool import MAX_WAIT_S, Spool, Waiting
from tensortriage.runtime.guard import guarded, suppress
from tensortriage.runtime.python import Python
from tensortriage.runtime.threads import RLock, Thread, Wakeup
from tensortriage.settings import Settings

if TYPE_CHECKING:
    from tensortriage_core.envelope import Answer, Item

TIMEOUT_S = 15
STOP_WAIT_S = 0.5
MAX_BACKOFF_S = 300
MAX_FAILING = 5  # When so many items fail in a row, the fault is taken to be the server's.
MAX_UNASKED_PAUSE_S = 60
_POLL_S = 0.02

# A child that was forked in the middle of an import would wait forever for that module.
_importing = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing._at_fork_reinit
    )


def load_transport() -> ModuleType:
    with _importing:
        from tensortriage.outbox import transport
    return transport


class Say(Protocol):
    def __call__(self, text: str, python: Python | None = None) -> None:
        """Tell the user. Any commands in the text are meant for `python`."""


class Sender:
    def __init__(self, settings: Settings, say: Say) -> None:
        self.settings = settings  # whose consent it sends under
        self.spool = Spool(Destination(settings.home, settings.dsn or ""))
        self._say = say
        self._state, self._wakeup = RLock(), Wakeup()
        self._thread: Thread | None = None
        self._running = False
        self.is_down = False  # whether the last answer means that no other item would get through
        self._attempts = self._last_failed_attempt = 0
        self._failing: set[str] = set()  # the ids since the last success
        self._unreadable: set[str] = set()

    def waiting(self) -> list[Waiting]:
        found = [] if objection(self.settings) else self.spool.waiting(self.settings.usage)
        return [it for it in found if it.name not in self._unreadable]

    def wake(self) -> bool:
        """Send in the background. False if no thread can start, as at interpreter shutdown or with no memory."""
        with self._state, suppress(RuntimeError):
            if not self._running:
                self._thread = Thread(self._run)
                self._running = True
            elif not self.is_down:
                self._wakeup.set()
        return self._running

    def flush(self, deadline: float) -> bool:
        """Try now, and wait until the spool is empty, an attempt has failed or `deadline` has passed."""
        earlier_attempts = self._attempts
        while waiting := self.waiting():
            is_too_late = min(it.wait_s for it in waiting) >= deadline - time.monotonic()
            if is_too_late or self._last_failed_attempt > earlier_attempts:
                return False
            self._wakeup.set()
            if not self.wake():
                self._attempt(deadline)
            Wakeup().wait(_POLL_S)
        return True

    def stop(self) -> None:
        self.settings = self.settings._replace(own_consent=False)
        self._wakeup.set()
        if self._thread:  # A request that is on its way ends before `shutdown` does, if the collector answers.
            self._thread.join(STOP_WAIT_S)

    def send(self, item: "Item", timeout_s: float = TIMEOUT_S) -> "Answer":
        """Send one item, whether it is spooled or not."""
        answer: Answer = load_transport().send(self.settings, item, timeout_s, partial(self._say_about, item))
        if answer.outcome in ("acknowledged", "refused"):
            self._failing.clear()
        elif answer.outcome == "deferred" and len(self._failing) < MAX_FAILING:
            self._failing.add(item.id)
        is_all_failing = len(self._failing) >= MAX_FAILING
        if pause_s := answer.pause_s or (min(answer.wait_s, MAX_UNASKED_PAUSE_S) if is_all_failing else 0):
            self.spool.pause(pause_s)
        self.is_down = is_all_failing or answer.outcome == "blocked" or pause_s > 0
        if answer.outcome == "acknowledged":
            reply = {name: it for name in ("fix", "fixed_in") if (it := getattr(answer.reply, name, None))}
            History(self.settings.home).mark_sent(item.id, reply)
        return answer

    def _say_about(self, item: "Item", text: str) -> None:
        entry = History(self.settings.home).get(item.id)
        self._say(text, entry.python if entry else None)

    def _run(self) -> None:
        backoff_s = 0.0
        while True:
            backoff_s = 0 if self._attempt() else min(max(2 * backoff_s, 1), MAX_BACKOFF_S)
            with self._state:
                self._running = False
                if not (waiting := self.waiting()):
                    return
                self._running = True
            jitter = 1 + os.urandom(1)[0] / 1024  # `random` is the host's, and may be seeded.
            asked_s = self.spool.pause_left_s() if self.is_down else min(it.wait_s for it in waiting)
            self._wakeup.wait(max(backoff_s * jitter, asked_s))

    def _attempt(self, deadline: float = float("inf")) -> bool:
        """Try each item that is due. False if it is time to back off."""
        self._attempts += 1
        self._wakeup.wait(0)
        with guarded("delivery"), self.spool.turn() as mine:
            if not mine:
                return False
            succeeded, due = True, [it.folder / it.name for it in self.waiting() if not it.wait_s]
            self.is_down &= bool(due)
            for path in due:
                if (left_s := deadline - time.monotonic()) > 0:
                    succeeded &= self._send_spooled(path, min(TIMEOUT_S, left_s))
                if self.is_down:
                    break
            if succeeded:
                return True
        self._last_failed_attempt = self._attempts
        return False

    def _send_spooled(self, path: Path, timeout_s: float) -> bool:
        """False if the item still waits."""
        load_transport()
        if (item := self.spool.read(path)) is None:
            self._unreadable.add(path.name)
            return True
        answer = self.send(item, timeout_s)
        if answer.outcome == "refused" and (item.type != "event" or History(self.settings.home).get(item.id)):
            self._say(f"tensortriage: A report was refused ({answer.problem}). `tensortriage events send` tries again.")
        elif answer.outcome != "acknowledged":  # A refused event stays here too, if this is the only copy.
            if answer.outcome != "blocked":
                self.spool.defer(path.name, MAX_WAIT_S if answer.outcome == "refused" else answer.wait_s)
            return False
        disk.delete(path)
        return True
