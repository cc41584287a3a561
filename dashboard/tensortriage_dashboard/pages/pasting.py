"""Paste a log or drop a file, and see its diagnosis and group."""

from flask import render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import UnprocessableEntity

from tensortriage_collector import queries
from tensortriage_collector.errors import Invalid
from tensortriage_collector.fixes import maintainer_fixes
from tensortriage_core.logs import LogTooLarge, NotText
from tensortriage_dashboard.access import requires
from tensortriage_dashboard.context import services
from tensortriage_dashboard.uploads import attached_file, store_log

MAX_FIELD_BYTES = 3_000_000  # A field is held in memory, so the page sends a longer text as a file.


def allow_large_logs(endpoint: str | None, _values: object) -> None:
    """Lift the limit on forms for this page alone, before the CSRF check reads the form."""
    if endpoint == "pages.paste":
        request.max_form_memory_size = MAX_FIELD_BYTES


@requires("triager")
def paste(project_id: int) -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("paste.html")
    store, text = services().store, request.form.get("text", "")
    try:
        receipts = store_log(attached_file() or text)
    except UnprocessableEntity as error:
        return render_template("paste.html", text=text, problem=error.description), 422
    except (Invalid, LogTooLarge, NotText) as error:
        return render_template("paste.html", text=text, problem=str(error)), 400
    groups = [queries.get_group(store, project_id, receipt.group_id) for receipt in receipts]
    with store.reading() as db:
        fixes = [maintainer_fixes.fixes_for_group(db, project_id, r.group_id, r.event) for r in receipts]
    return render_template("paste.html", results=list(zip(receipts, groups, fixes, strict=True)))
