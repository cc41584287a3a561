"""Crash loops. Past its allowance a failure is no longer reported: one held event counts it, and is sent later."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tensortriage.outbox import disk
from tensortriage.outbox.consent import consented_destination
from tensortriage.outbox.repeat_key import Key
from tensortriage.runtime.files import locked
from tensortriage.runtime.threads import RLock
from tensortriage.settings import Settings

if TYPE_CHECKING:
    from tensortriage.outbox.history import Entry, History

ALLOWANCE = 10  # events for one failure in one window, over every process
WINDOW_S = 600


class Repeats:
    """One tally for each recent failure: when its window opened, how often it came, and which event counts it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._folder = settings.home / "repeats"
        self._looping: dict[Key, tuple[str, Entry]] = {}  # the tally's name and its held event
        self._unsaved: Counter[Key] = Counter()
        self._saved: Counter[str] = Counter()  # by this process
        self._counting, self._saving = RLock(), RLock()

    @property
    def _history(self) -> History:
        from tensortriage.outbox.history import History

        return History(self._folder.parent)

    def count(self, key: Key) -> Entry | None:
        """If this process is looping on a failure, count it in memory and return the held event."""
        with self._counting:
            if looping := self._looping.get(key):
                self._unsaved[key] += 1
            return looping[1] if looping else None

    def count_stored(self, key: Key, settings: Settings | None = None) -> Entry | None:
        """The same if any process has taken it past its allowance. `settings` are another process's."""
        if entry := self._held(name := _tally_name(key, settings or self.settings)):
            self._add(name, entry, 1)
            if settings is None:
                self._looping[key] = name, entry
        return entry

    def admit(self, key: Key, entry: Entry, settings: Settings) -> bool:
        """Whether an event is within the allowance. If it is not, it becomes the held one."""
        with self._tally(name := _tally_name(key, settings)) as tally:
            tally["seen"] += 1
            # Two processes can pass the allowance together. The second must not displace the first's event.
            if tally["seen"] <= ALLOWANCE or self._held(name):
                return True
            tally["held"] = entry.event.id
            self._saved[name] += 1
            return False

    def save(self, forget: bool = False) -> None:
        """Write out what was counted in memory. With `forget`, or if consent has changed, each tally is read anew."""
        with self._saving:
            with self._counting:
                looping, unsaved, self._unsaved = self._looping, self._unsaved, Counter()
                if forget or any(looping[key][0] != _tally_name(key, self.settings) for key in unsaved):
                    self._looping = {}
            for key, count in unsaved.items():
                self._add(*looping[key], count)

    def release(self, with_own_loops: bool = False) -> Iterator[Entry]:
        """End the windows that are over, and give up their held events that may be sent.

        A loop inside this process can end sooner. One that restarts the process adds one repeat a time, and stays held.
        """
        self.save(forget=True)
        for name in [it for it in disk.names(self._folder) if it.endswith(".json")]:
            if (with_own_loops and self._saved[name] > 1) or _is_over(disk.read(self._folder / name)):
                with self._tally(name) as tally:
                    held, tally["held"] = self._held(name), None
                    del self._saved[name]
                if held and tally["consented"]:
                    yield held

    def _add(self, name: str, like: Entry, count: int) -> None:
        """Add to the held event, or to a copy of it if another process has released that meanwhile."""
        from dataclasses import replace

        with self._tally(name) as tally:
            self._saved[name] += count
            if held := self._held(name):
                self._history.update(held._replace(event=replace(held.event, count=held.event.count + count)))
            else:
                tally["held"] = os.urandom(16).hex()
                self._history.add(like._replace(event=replace(like.event, id=tally["held"], count=count)))

    def _held(self, name: str) -> Entry | None:
        entry = self._history.get(held) if (held := disk.read(self._folder / name).get("held")) else None
        return None if entry is None or entry.sent else entry

    @contextmanager
    def _tally(self, name: str) -> Iterator[dict[str, Any]]:
        with self._saving, locked(self._folder / "lock", wait_s=1):
            tally = {"since": time.time(), "seen": 0, "consented": "-" in name} | disk.read(self._folder / name)
            yield tally
            if _is_over(tally) and not tally.get("held"):
                disk.delete(self._folder / name)
            else:
                disk.write(self._folder / name, tally)


def _tally_name(key: Key, settings: Settings) -> str:
    """What is captured without consent is counted apart, so it is never sent and uses up nobody's allowance."""
    destination = consented_destination(settings)
    return f"{key.digest()}-{destination.folder.name}.json" if destination else f"{key.digest()}.json"


def _is_over(tally: dict[str, Any]) -> bool:
    return abs(time.time() - float(tally.get("since", 0))) > WINDOW_S
