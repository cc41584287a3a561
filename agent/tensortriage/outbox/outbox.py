"""What becomes of a finished event: the history first and then, with consent, the spool."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from tensortriage.outbox import disk
from tensortriage.outbox.consent import consented_destination, objection, publish_withdrawal
from tensortriage.outbox.destination import Destination, destination_of
from tensortriage.outbox.repeat_key import Key
from tensortriage.outbox.repeats import Repeats
from tensortriage.outbox.spool import Spool
from tensortriage.runtime.guard import guarded
from tensortriage.settings import Settings

if TYPE_CHECKING:
    from tensortriage.outbox.history import Entry
    from tensortriage.outbox.sender import Say, Sender
    from tensortriage.outbox.usage import Counts
    from tensortriage.runtime.run_folder import RunFolder
    from tensortriage_core.envelope import Item
    from tensortriage_core.evidence import Hardware

EXIT_WAIT_S = 1.4  # leaves room for the rest of the exit within the two seconds that we promise
RELEASE_INTERVAL_S = 60


class Outbox:
    def __init__(self, settings: Settings, say: Say, run_folder: RunFolder | None = None) -> None:
        self.settings, self._say, self._run_folder = settings, say, run_folder
        self._senders: dict[Destination, Sender] = {}
        self._repeats = Repeats(settings)
        self.count_repeat, self.count_stored_repeat = self._repeats.count, self._repeats.count_stored
        self._released_at = time.monotonic()

    def configure(self, settings: Settings) -> None:
        self._repeats.save(forget=True)
        for sender in self._senders.values():
            if sender.settings is self.settings:  # The others send for other processes.
                is_same = settings.dsn == self.settings.dsn
                sender.settings = settings if is_same else self.settings._replace(relayed_consent=False)
        self.settings = self._repeats.settings = settings
        publish_withdrawal(settings)

    def add(self, key: Key, entry: Entry, settings: Settings) -> bool:
        """Store an event and queue it. False if it is past the allowance, and is held to count the repeats to come."""
        _store(entry, settings)
        admitted, reason = self._repeats.admit(key, entry, settings), objection(settings)
        if settings.dsn and reason and settings.relayed_consent and settings is self.settings:
            self._say(f"tensortriage: This failure was not sent, because {reason}")
        elif settings.dsn and admitted and not reason:
            self.queue(settings.dsn, _item_of(entry))
        return admitted

    def add_usage(self, counts: Counts, hardware: Hardware, settings: Settings) -> None:
        """Nothing is counted where no install id can be kept: totals that belong to no install make no rate."""
        from tensortriage_core.usage import usage_item

        if (destination := consented_destination(settings)) and (install := destination.install_id()):
            self.queue(destination.dsn, usage_item(counts, install, hardware, settings.app, settings.release))

    def add_copy(self, entry: Entry, settings: Settings) -> None:
        """Store and queue an event for a plug-in's own destination."""
        _store(entry, settings)
        self.send_stored(entry, settings)

    def send_stored(self, entry: Entry, settings: Settings) -> None:
        if destination := consented_destination(settings):
            Spool(destination).add(_item_of(entry))
            self.deliver(settings)

    def resume(self, settings: Settings | None = None) -> None:
        """Send what earlier processes left for this host's destination, or for that of a plug-in's `settings`."""
        settings = settings or self.settings
        if destination := destination_of(settings):
            destination.register(settings.app)
        publish_withdrawal(settings)
        self._release_held()
        if destination and Spool(destination).waiting():
            self.deliver(settings)

    def deliver(self, settings: Settings) -> None:
        """Start sending a host's spool. Under `run` the supervisor does it, since it outlives what kills the host."""
        if destination := consented_destination(settings):
            from tensortriage.outbox.sender import Sender

            sender = self._senders.setdefault(destination, Sender(settings, self._say))
            sender.settings = settings
            if not (self._is_supervisors(sender) and self._run_folder and self._run_folder.ask_to_deliver(settings)):
                sender.wake()

    def tick(self) -> None:
        self._repeats.save()
        if time.monotonic() - self._released_at > RELEASE_INTERVAL_S:
            self._release_held()

    def flush(self, deadline: float) -> bool:
        self._release_held(with_own_loops=True)
        return all([sender.flush(deadline) for sender in list(self._senders.values())])  # noqa: C419

    def finish(self, deadline: float | None = None) -> None:
        """The last chance to send."""
        left_s = deadline - time.monotonic() if deadline else EXIT_WAIT_S
        self._release_held(with_own_loops=True)
        if senders := [it for it in list(self._senders.values()) if not self._is_supervisors(it) and it.waiting()]:
            with guarded("delivery"):  # On a busy machine this could use up all the time that a collector needs.
                from tensortriage.outbox.sender import load_transport

                load_transport()
        deadline = time.monotonic() + left_s
        for sender in senders:
            sender.flush(deadline)

    def stop(self) -> None:
        for sender in self._senders.values():
            sender.stop()

    def _is_supervisors(self, sender: Sender) -> bool:
        return bool(self._run_folder and self._run_folder.is_supervised() and disk.is_saved(sender.spool.folder))

    def _release_held(self, with_own_loops: bool = False) -> None:
        self._released_at = time.monotonic()
        for entry in self._repeats.release(with_own_loops):
            has_said_no = Destination(self.settings.home, entry.dsn or "").stored_consent() is False
            if entry.dsn and (not has_said_no or (entry.dsn == self.settings.dsn and self.settings.own_consent)):
                self.queue(entry.dsn, _item_of(entry))

    def queue(self, dsn: str, item: Item) -> None:
        """An item for another host's destination waits in its spool until that host runs."""
        destination = Destination(self.settings.home, dsn)
        Spool(destination).add(item)
        for settings in (*(it.settings for it in list(self._senders.values())), self.settings):
            if (consented := consented_destination(settings)) and consented.covers(destination):
                self.deliver(settings)
                break


def _store(entry: Entry, settings: Settings) -> None:
    from tensortriage.outbox.history import History

    History(settings.home).add(entry)


def _item_of(entry: Entry) -> Item:
    from tensortriage_core.envelope import event_item

    return event_item(entry.event)
