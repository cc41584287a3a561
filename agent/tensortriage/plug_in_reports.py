"""Plug-ins that call `init` for themselves. Each is sent the failures that it owns, and no others."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tensortriage.runtime.guard import suppress
from tensortriage.runtime.ignore import is_ignored, is_ignored_name
from tensortriage.runtime.threads import running_frames
from tensortriage.settings import Settings, merge_options, plug_in_settings

if TYPE_CHECKING:
    from tensortriage.outbox.history import Entry
    from tensortriage_core.event import Event


class PlugInReports:
    def __init__(self) -> None:
        self._options: dict[str, dict[str, Any]] = {}  # by the name of the plug-in's folder

    def configure(self, name: str, options: Mapping[str, Any]) -> None:
        self._options[name] = merge_options(self._options.get(name, {}), options)

    def settings(self, host: Settings) -> dict[str, Settings]:
        """Of those that have a destination."""
        found = {name: plug_in_settings(name, it, host) for name, it in list(self._options.items())}
        return {name: it for name, it in found.items() if it.dsn}

    def of_owner(self, event: Event, chain: Sequence[BaseException], host: Settings) -> Settings | None:
        """The settings of the plug-in whose code is at fault, if it wants to hear of this failure."""
        found = event.evidence.environment
        settings = self.settings(host).get(found.owner or "") if found and found.owner_kind == "plug-in" else None
        if settings is None:
            return None
        rules = settings.ignore
        is_unwanted = is_ignored(chain[-1], rules) if chain else is_ignored_name(event.exceptions[-1].type, rules)
        return None if is_unwanted else settings


def copy_for(settings: Settings, entry: Entry) -> Entry | None:
    """An event under the plug-in's name and release, with ids that no other destination sees."""
    from dataclasses import replace

    from tensortriage.evidence.local_event import labelled
    from tensortriage.privacy.host_event import HostEvent
    from tensortriage_core.event import Event
    from tensortriage_core.evidence import Software
    from tensortriage_core.facets import facets_for
    from tensortriage_core.scrub import scrub
    from tensortriage_core.size import fit

    event, software = entry.event, entry.event.evidence.software or Software()
    host = {software.app.lower(): software.release} if software.app and software.release else {}
    evidence = replace(event.evidence, software=replace(software, release=None, packages=software.packages | host))
    facets = {name: it for name, it in event.facets.items() if name not in ("app", "release")}
    event = scrub(labelled(replace(event, id=os.urandom(16).hex(), facets=facets, evidence=evidence), settings))
    event = replace(event, facets=facets | facets_for(event))
    if settings.before_send:
        if (changed := settings.before_send(HostEvent.of(event, event.diagnoses))) is None:
            return None
        event = scrub(Event.from_dict(changed.to_dict()))
    return entry._replace(event=fit(event), dsn=settings.dsn)


def calling_plug_in() -> str | None:
    """The ComfyUI node pack whose code is running. Our own pack speaks for the whole host, and so is none."""
    parents: list[str] = []
    with suppress(AttributeError, KeyError):
        parents += sys.modules["folder_paths"].get_folder_paths("custom_nodes")
    for frame in running_frames() if parents else ():
        path = os.path.abspath(frame.f_code.co_filename)
        for parent in (os.path.join(os.path.abspath(it), "") for it in parents):
            if os.path.normcase(path).startswith(os.path.normcase(parent)):
                name = path[len(parent) :].partition(os.sep)[0]
                is_ours = os.path.exists(os.path.join(parent, name, "borrowed", "tensortriage.py"))
                return None if is_ours else name.removesuffix(".py")
    return None
