"""Builds the WSGI application: the collector's routes in front, then the API and the pages."""

from flask import Flask, g
from werkzeug.routing import IntegerConverter, Map

from tensortriage_collector.ingest.pipeline import Ingest
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store
from tensortriage_collector.store.checks import MAX_ID
from tensortriage_collector.web.routes import CollectorRoutes
from tensortriage_core.logs import MAX_LOG_BYTES
from tensortriage_dashboard import access, api, pages
from tensortriage_dashboard.admin import auth, fixes, manage
from tensortriage_dashboard.context import EXTENSION, Services
from tensortriage_dashboard.error_pages import handle_errors
from tensortriage_dashboard.markdown import render_markdown
from tensortriage_dashboard.repeats import Repeats
from tensortriage_dashboard.security import secure

MAX_REQUEST_BYTES = MAX_LOG_BYTES + 2**20  # a log, and the form around it


class _IdConverter(IntegerConverter):
    """A number that the database could hold as an id."""

    regex = "[0-9]{1,10}"

    def __init__(self, url_map: Map) -> None:
        super().__init__(url_map, max=MAX_ID)


def create_app(settings: Settings, store: Store | None = None, ingest: Ingest | None = None) -> Flask:
    store = store or Store(settings)
    ingest = ingest or Ingest(settings, store)
    app = Flask(__package__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.extensions[EXTENSION] = Services(settings, store, ingest)
    app.url_map.converters["id"] = _IdConverter

    secure(app, settings)
    handle_errors(app)
    app.before_request(access.limit_public_bodies)
    Repeats(app)
    app.before_request(access.guard)

    app.add_template_filter(render_markdown, "markdown")
    app.add_template_global(access.visible_projects)
    app.context_processor(lambda: {"actor": g.get("actor"), "project": g.get("project")})

    for blueprint in api.blueprint, auth.blueprint, manage.blueprint, fixes.blueprint, pages.blueprint:
        app.register_blueprint(blueprint)
    app.wsgi_app = CollectorRoutes(settings, store, ingest, fallback=app.wsgi_app)  # type: ignore[method-assign]
    return app
