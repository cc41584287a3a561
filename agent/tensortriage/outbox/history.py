"""This machine's recent events, sent or not."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tensortriage.outbox import disk
from tensortriage.runtime.python import Python

if TYPE_CHECKING:
    from tensortriage_core.event import Diagnosis, Event
else:  # A quoted type in a NamedTuple starts Python's compiler, which is slow.
    Diagnosis = Event = Any

MAX_EVENTS = 500

_NOTES = ("recoveries", "copy_of", "reply")


class Entry(NamedTuple):
    event: Event
    dsn: str | None  # where its host pointed
    sent: bool = False
    local_diagnoses: tuple[Diagnosis, ...] = ()  # for the user alone, since they may quote the error
    python: Python | None = None  # of the process that failed, for whichever process shows the collector's answer
    remedy: dict[str, Any] | None = None  # for `tensortriage fix`; it holds this machine's paths
    recoveries: tuple[dict[str, Any], ...] = ()  # what has been reported of later tries
    copy_of: str | None = None  # the id of the host's event, if this is the one for a plug-in's own destination
    reply: dict[str, str] | None = None  # the maintainers' `fix`, and the release that it is `fixed_in`


class History:
    def __init__(self, home: Path) -> None:
        self.folder = home / "events"

    def add(self, entry: Entry) -> None:
        disk.add(self.folder, entry.event.id, _record(entry), MAX_EVENTS)

    def update(self, entry: Entry) -> None:
        for path in self._paths(f"-{entry.event.id}.json"):
            disk.write(path, _record(entry))

    def mark_sent(self, event_id: str, reply: dict[str, str] | None = None) -> None:
        for path in self._paths(f"-{event_id}.json"):
            disk.write(path, disk.read(path) | {"sent": True} | ({"reply": reply} if reply else {}))

    def add_recovery(self, event_id: str, recovery: dict[str, Any]) -> None:
        if entry := self.get(event_id):
            self.update(entry._replace(recoveries=(*entry.recoveries, recovery)))

    def get(self, event_id: str) -> Entry | None:
        return next(map(_read, self._paths(f"-{event_id}.json")), None)

    def newest_first(self) -> Iterator[Entry]:
        return filter(None, map(_read, self._paths(".json")))

    def _paths(self, ending: str) -> Iterator[Path]:
        return (self.folder / name for name in reversed(disk.names(self.folder)) if name.endswith(ending))


def _record(entry: Entry) -> dict[str, Any]:
    from tensortriage_core.records import dump

    record: dict[str, Any] = {"dsn": entry.dsn, "sent": entry.sent, "event": entry.event.to_dict()}
    if entry.local_diagnoses != entry.event.diagnoses:
        record["local_diagnoses"] = dump(entry.local_diagnoses)
    if entry.dsn and entry.python:
        record["python"] = entry.python
    if entry.remedy:
        record["remedy"] = entry.remedy
    return record | {name: it for name in _NOTES if (it := getattr(entry, name))}


def _read(path: Path) -> Entry | None:
    from tensortriage_core.event import Diagnosis, Event
    from tensortriage_core.records import load

    record = disk.read(path)
    if not (event := load(Event, record.get("event"))) or not event.exceptions:
        return None
    local = tuple(filter(None, (load(Diagnosis, it) for it in record.get("local_diagnoses", ()))))
    dsn, python, remedy = map(record.get, ("dsn", "python", "remedy"))
    notes: dict[str, Any] = {name: record.get(name) for name in _NOTES}
    notes["recoveries"] = tuple(notes["recoveries"] or ())
    return Entry(event, dsn, bool(record.get("sent")), local or event.diagnoses, python, remedy, **notes)
