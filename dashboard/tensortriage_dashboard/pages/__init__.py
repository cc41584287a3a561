"""The pages that a maintainer triages on. A view reads its arguments, calls the store's queries and renders."""

from flask import Blueprint

from tensortriage_core.facets import FACETS
from tensortriage_core.fixes.questions import open_question
from tensortriage_core.wording import describe_change, describe_unmet, format_bytes
from tensortriage_dashboard import wording
from tensortriage_dashboard.charts import pictures, trend
from tensortriage_dashboard.group_report import as_report
from tensortriage_dashboard.pages import actions, deleting, events, groups, links, overview, pasting, stacks

blueprint = Blueprint("pages", __name__, url_prefix="/projects/<id:project_id>")

blueprint.get("/")(groups.groups)
blueprint.get("/groups/<id:group_id>")(groups.group)
blueprint.get("/groups/<id:group_id>/issue")(groups.new_issue)
blueprint.post("/groups/<id:group_id>/issue")(actions.draft_issue)
blueprint.post("/search")(groups.search)
blueprint.get("/events/<event_id>")(events.event)
blueprint.get("/matrix")(overview.matrix)
blueprint.get("/facets/<facet>/<path:value>")(overview.facet_value)
blueprint.route("/paste", methods=["GET", "POST"])(pasting.paste)
blueprint.post("/triage")(actions.triage)
blueprint.route("/groups/delete", methods=["GET", "POST"])(deleting.delete_groups)
blueprint.route("/erase-install", methods=["GET", "POST"])(deleting.erase_install)
blueprint.url_value_preprocessor(pasting.allow_large_logs)

for _filter in (*wording.FILTERS, format_bytes, describe_change, describe_unmet, as_report, open_question):
    blueprint.add_app_template_filter(_filter)

blueprint.record_once(
    lambda state: state.app.jinja_env.globals.update(
        FACETS=FACETS,
        links=links,
        sparkline=trend.sparkline,
        pictures_of=pictures.pictures_of,
        fold_stack=stacks.fold_stack,
    )
)
