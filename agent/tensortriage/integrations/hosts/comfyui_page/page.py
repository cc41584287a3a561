"""Joins the agent to ComfyUI's page. All that a request needs is imported when it comes."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

from tensortriage.outbox.destination import destination_of

if TYPE_CHECKING:
    from tensortriage.integrations.hosts.adapter import Adapter
    from tensortriage.outbox.history import Entry

WEB_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "web")
MAX_NODES = 200


class Page:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._agent = adapter, adapter.agent
        self._nodes: dict[str, str] = {}  # where on the canvas each recent event happened
        self._has_usage_answer = False
        self.follow_usage_answer()

    def open(self, server: Any) -> None:
        """The plug-ins are loaded, and the server is about to take their routes and scripts."""
        from tensortriage.integrations.hosts.comfyui_page.routes import add_routes

        self.follow_usage_answer()
        add_routes(server.routes, self._answer)
        folders = sys.modules["nodes"].EXTENSION_WEB_DIRS
        if WEB_FOLDER not in folders.values():  # Under `run`, or inside another pack, no pack of ours has named it.
            folders["tensortriage-page"] = WEB_FOLDER

    def add_advice(self, message: dict[str, Any], entry: Entry | None) -> None:
        """Beside ComfyUI's own text, which its page puts whole into a search for issues."""
        if entry and not self._agent.settings.quiet:
            from tensortriage_core.records import dump

            missing = entry.event.evidence.missing_node and entry.event.evidence.software
            failed = self._adapter.plug_in_loads.failure_of(missing.node_package or "") if missing else None
            diagnoses = entry.local_diagnoses[:1] + (failed.entry.local_diagnoses[:1] if failed else ())
            message["tensortriage"] = {"id": entry.event.id, "diagnoses": dump(diagnoses)}

    def note_node(self, event_id: str, node_id: str) -> None:
        self._nodes = dict(list(self._nodes.items())[1 - MAX_NODES :]) | {event_id: node_id}

    def follow_usage_answer(self) -> None:
        """A yes to usage data that was given in the page holds for as long as the consent that it came with."""
        destination = destination_of(self._agent.settings)
        is_yes = bool(destination and destination.stored_usage())
        if is_yes != self._has_usage_answer:
            self._has_usage_answer = is_yes
            self._agent.configure({"usage": is_yes})

    def _answer(self, question: str, given: dict[str, Any]) -> object:
        from tensortriage.integrations.hosts.comfyui_page.panel import Panel

        try:
            return getattr(Panel(self._adapter, self._nodes), question)(given)
        finally:
            self.follow_usage_answer()
