"""One event, as pictures."""

from flask import render_template

from tensortriage_collector import queries
from tensortriage_collector.fixes import maintainer_fixes
from tensortriage_core.signature import title_for
from tensortriage_dashboard.access import requires
from tensortriage_dashboard.context import services
from tensortriage_dashboard.group_report import as_of_now


@requires("viewer")
def event(project_id: int, event_id: str) -> str:
    store = services().store
    stored = queries.get_event(store, project_id, event_id)
    event = as_of_now(stored.event)
    with store.reading() as db:
        fixes = maintainer_fixes.fixes_for_group(db, project_id, stored.group_id, event)
    return render_template(
        "event.html",
        event=event,
        title=title_for(stored.event),
        fixes=fixes,
        group=queries.get_group(store, project_id, stored.group_id),
        neighbours=queries.neighbours(store, project_id, stored.event.id),
    )
