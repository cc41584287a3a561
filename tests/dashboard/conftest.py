import re
from contextlib import closing

import pytest
from flask.testing import FlaskClient

from tensortriage_collector.accounts import logins, tokens, users
from tensortriage_collector.accounts.project_keys import create_keyed_project
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store
from tensortriage_dashboard.app import create_app
from tests.support.browser import browser, open_page, report  # noqa: F401
from tests.support.stores import postgres_url  # noqa: F401


class Client(FlaskClient):
    def submit(self, url, /, **form):
        """Post a form with the session's CSRF token, as a page would."""
        token = re.search(r'name="csrf_token" value="([^"]+)"', self.get("/login").text)[1]
        return self.post(url, data={"csrf_token": token, **form})


@pytest.fixture
def settings(request, tmp_path):
    """On SQLite, unless a test parametrises this fixture with "postgresql"."""
    on_postgres = getattr(request, "param", None) == "postgresql"
    database_url = request.getfixturevalue("postgres_url") if on_postgres else None
    return Settings(data_dir=tmp_path / "server", database_url=database_url)


@pytest.fixture
def store(settings):
    with closing(Store(settings)) as opened:
        yield opened


@pytest.fixture
def app(settings, store):
    app = create_app(settings, store)
    app.testing = True
    app.test_client_class = Client
    return app


@pytest.fixture
def project(store):
    """An empty `Project` with a key."""
    with store.writing() as connection:
        return create_keyed_project(connection, "sample")[0]


@pytest.fixture
def client(app):
    return app.test_client()


@pytest.fixture
def sign_in(app, settings, store):
    """Makes a user, by default named as their role, and returns a client that is signed in as them."""

    def signed_in(role="admin", name=None):
        with store.writing() as connection:
            link = logins.new_link(connection, settings, users.create_user(connection, name or role, role).id)
        client = app.test_client()
        assert client.submit(link.removeprefix(settings.base_url)).status_code == 303
        client.get("/login")  # shows the welcome, so that it is on no later page
        return client

    return signed_in


@pytest.fixture
def with_token(app, store):
    """Makes a token, and returns a client that sends it."""

    def bearer(role="admin", project_id=None):
        with store.writing() as connection:
            secret = tokens.create_token(connection, role, role, project_id).secret
        client = app.test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {secret}"
        return client

    return bearer


@pytest.fixture
def api(with_token):
    return with_token("admin")
