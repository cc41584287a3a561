"""What the page may ask. Each public method is one route, and takes the request's JSON."""

import os
from collections.abc import Iterator, Mapping
from datetime import datetime, timezone
from itertools import islice, takewhile
from typing import Any

from tensortriage.evidence.environment.install import read_install
from tensortriage.evidence.environment.snapshot import last_good
from tensortriage.integrations.hosts.adapter import Adapter
from tensortriage.integrations.hosts.comfyui_page.failure import details_of, summary_of
from tensortriage.integrations.hosts.comfyui_page.routes import BadRequest
from tensortriage.outbox.consent import objection, store_answer
from tensortriage.outbox.destination import Destination
from tensortriage.outbox.history import Entry, History
from tensortriage.outbox.spool import Spool
from tensortriage.plug_in_reports import copy_for
from tensortriage.settings import Settings, switch
from tensortriage_core.payload import sentry_payload
from tensortriage_core.records import dump

MAX_FAILURES = 30
MAX_READ = 300  # events of the history, which other programs share
MAX_NEWEST = 10
MAX_CHANGES = 200
MAX_MODELS = 5000  # that are listed. All are checked.

_HOST = ""  # among the names of those who have a destination


class Panel:
    def __init__(self, adapter: Adapter, nodes: Mapping[str, str]) -> None:
        self._adapter, self._client, self._nodes = adapter, adapter.client, nodes
        self._settings = settings = adapter.client.settings
        self._history = History(settings.home)
        self._senders = ({_HOST: settings} if settings.dsn else {}) | self._client.plug_ins.settings(settings)

    def overview(self, given: Mapping[str, Any]) -> object:
        plug_ins = self._adapter.plug_in_loads.failures()
        return {
            "failures": [summary_of(it) for it in islice(filter(self._is_listed, self._recent()), MAX_FAILURES)],
            "plug_ins": [summary_of(it.entry) | {"name": it.name, "title": it.error} for it in plug_ins],
            "destinations": [_destination(name, it) for name, it in self._senders.items()],
        }

    def unannounced(self, given: Mapping[str, Any]) -> object:
        """The newest failures of which ComfyUI itself says nothing. The page asks after every workflow."""
        newest = () if self._settings.quiet else filter(self._is_listed, islice(self._recent(), MAX_NEWEST))
        events = (it.event for it in newest if it.event.mechanism in ("silent", "death"))
        return [{"id": it.id, "node_id": self._nodes.get(it.id)} for it in events]

    def failure(self, given: Mapping[str, Any]) -> object:
        waiting = self._waiting()  # First, since an event is marked as sent before it leaves the spool.
        entry = self._entry(given.get("id"))
        later = takewhile(lambda it: it.event.id != entry.event.id, self._recent())
        entries = [entry, *(it for it in later if it.copy_of == entry.event.id)]
        missing = entry.event.evidence.missing_node
        behind = self._history.get(missing.event) if missing and missing.event else None
        reports = [
            _destination(name, settings) | {"event": it.event.id, "sent": it.sent, "waiting": it.event.id in waiting}
            for name, settings in self._senders.items()
            for it in entries
            if _is_for(it, name, settings)
        ]
        return details_of(entries, behind) | {"reports": reports}

    def preview(self, given: Mapping[str, Any]) -> object:
        """Exactly what is sent for an event. Without one it is for the newest, or else for a made-up error."""
        name, settings = self._sender(given)
        entries = [self._entry(given["event"])] if given.get("event") else self._recent()
        if entry := next((it for it in entries if _is_for(it, name, settings)), None):
            return {"is_example": False, "payload": sentry_payload(entry.event)}
        entry = self._client.preview(RuntimeError())
        entry = entry if entry is None or name == _HOST else copy_for(settings, entry)
        return {"is_example": True, "payload": entry and sentry_payload(entry.event)}

    def consent(self, given: Mapping[str, Any]) -> object:
        """Store the user's answer. With a yes, `event` is one from before it that the user has seen and sends too."""
        name, settings = self._sender(given)
        if type(consent := given.get("consent")) is not bool:
            raise BadRequest("`consent` must be true or false.")
        waiting = self._waiting()
        entry = self._entry(given["event"]) if consent and given.get("event") else None
        if entry and not _is_for(entry, name, settings):
            raise BadRequest("That failure is not one for this destination.")
        try:
            store_answer(_place(settings), consent, consent and name == _HOST and given.get("usage") is True)
        except OSError as error:
            raise BadRequest(f"Your answer could not be kept in {settings.home}: {error.strerror}.") from error
        self._adapter.agent.record.describe(self._settings)  # or a death would be reported under the earlier answer
        if entry and not entry.sent and entry.event.id not in waiting:
            self._client.outbox.send_stored(entry, settings)
        return {}

    def changes(self, given: Mapping[str, Any]) -> object:
        from tensortriage.evidence.environment.changes import all_changes

        if (good := last_good(self._settings, phase="generate")) is None:
            return {"worked_at": None, "changes": [], "more": 0}
        found = all_changes(good, read_install(), self._adapter.app)
        worked_at = datetime.fromtimestamp(good.worked_at, timezone.utc).isoformat()
        return {"worked_at": worked_at, "changes": dump(tuple(found[:MAX_CHANGES])), "more": len(found[MAX_CHANGES:])}

    def models(self, given: Mapping[str, Any]) -> object:
        """What `tensortriage check` says. The models that have a problem come first."""
        from tensortriage.evidence.model_check import check_here
        from tensortriage.integrations.hosts.comfyui_models import model_roots
        from tensortriage_core.checking.reports import NO_MODEL

        rows = [
            {"name": os.path.relpath(it.path, os.path.dirname(root)), "what": it.description or it.format}
            | {"size_bytes": it.size_bytes, "fits": it.memory.fits, "problems": dump(it.problems)}
            for root in model_roots()
            for it in check_here([root])
            if not (it.problems and it.problems[0].summary == NO_MODEL)
        ]
        rows.sort(key=lambda row: not row["problems"])
        return {"models": rows[:MAX_MODELS], "more": len(rows[MAX_MODELS:])}

    def _is_listed(self, entry: Entry) -> bool:
        is_ours = entry.event.facets.get("app") == self._settings.app and not entry.copy_of
        return is_ours and entry.event.mechanism != "plug-in"

    def _waiting(self) -> set[str]:
        names = (it.name for settings in self._senders.values() for it in Spool(_place(settings)).waiting())
        return {it.removesuffix(".json").rpartition("-")[2] for it in names}

    def _recent(self) -> Iterator[Entry]:
        return islice(self._history.newest_first(), MAX_READ)

    def _entry(self, event_id: object) -> Entry:
        if not isinstance(event_id, str) or (entry := self._history.get(event_id)) is None:
            raise BadRequest("This failure is no longer in the history.")
        return entry

    def _sender(self, given: Mapping[str, Any]) -> tuple[str, Settings]:
        """A page that was open during a restart must not answer for an address that it never showed."""
        for name, settings in self._senders.items():
            if (name, _place(settings).address) == (given.get("plug_in"), given.get("address")):
                return name, settings
        raise BadRequest("ComfyUI no longer has this destination. Reload the page.")


def _place(settings: Settings) -> Destination:
    return Destination(settings.home, settings.dsn or "")


def _destination(name: str, settings: Settings) -> dict[str, Any]:
    place, is_on = _place(settings), objection(settings) is None
    is_fixed = settings.own_consent is not None
    return {
        "plug_in": name,
        "app": settings.app,
        "address": place.address,
        "is_on": is_on,
        "is_fixed": is_fixed,  # by a variable or by `run --dsn`, which are above an answer in the page
        "should_ask": not (is_on or is_fixed or settings.do_not_track) and place.stored_consent() is None,
        "has_usage": is_on and settings.usage,
        "offers_usage": name == _HOST and switch("TENSORTRIAGE_USAGE") is None and not settings.do_not_track,
    }


def _is_for(entry: Entry, name: str, settings: Settings) -> bool:
    is_same = entry.dsn is not None and _place(settings).covers(Destination(settings.home, entry.dsn))
    return is_same and entry.event.facets.get("app") == settings.app and (name == _HOST) == (entry.copy_of is None)
