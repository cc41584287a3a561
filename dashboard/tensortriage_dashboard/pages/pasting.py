"""Paste a log or drop a file, and see its diagnosis and group."""

from collections.abc import Iterator

from flask import flash, redirect, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import UnprocessableEntity

from tensortriage_collector import queries
from tensortriage_collector.errors import Invalid, NotFound
from tensortriage_collector.fixes.maintainer_fixes import Advice, fixes_for_group
from tensortriage_collector.store.results import Group
from tensortriage_core.event import Event
from tensortriage_core.logs import LogTooLarge, NotText
from tensortriage_dashboard.access import requires
from tensortriage_dashboard.context import services
from tensortriage_dashboard.group_report import as_of_now
from tensortriage_dashboard.pages import links
from tensortriage_dashboard.uploads import attached_file, store_log

MAX_FIELD_BYTES = 3_000_000  # A field is held in memory, so the page sends a longer text as a file.

_MAX_SHOWN = 100


def allow_large_logs(endpoint: str | None, _values: object) -> None:
    """Lift the limit on forms for this page alone, before the CSRF check reads the form."""
    if endpoint == "pages.paste":
        request.max_form_memory_size = MAX_FIELD_BYTES


@requires("triager")
def paste(project_id: int) -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("paste.html", results=list(_results(project_id)))
    text = request.form.get("text", "")
    try:
        file = attached_file()
        if file is not None and text.strip():
            raise Invalid("You sent both text and a file. Send this text, or clear it and choose the file again.")
        receipts = store_log(file or text)
    except UnprocessableEntity as error:
        return render_template("paste.html", text=text, problem=error.description), 422
    except (Invalid, LogTooLarge, NotText) as error:
        return render_template("paste.html", text=text, problem=str(error)), 400
    shown = links.here(
        event=[it.event.id for it in receipts],
        known=[it.event.id for it in receipts if it.duplicate],
        outdated=[it.event.id for it in receipts if it.fixed_in],
    )
    return redirect(shown, 303)


def _results(project_id: int) -> Iterator[tuple[Event, Group, list[Advice]]]:
    """The result has an address of its own, so that a reload or Back sends nothing."""
    store = services().store
    for event_id in request.args.getlist("event")[:_MAX_SHOWN]:
        try:
            stored = queries.get_event(store, project_id, event_id)
        except NotFound as error:
            flash(str(error), "error")
            continue
        event = as_of_now(stored.event)
        with store.reading() as db:
            fixes = fixes_for_group(db, project_id, stored.group_id, event)
        yield event, queries.get_group(store, project_id, stored.group_id), fixes
