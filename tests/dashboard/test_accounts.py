import html
import re
import stat
from datetime import timedelta

import pytest

from tensortriage_collector.accounts import first_start, logins, users
from tensortriage_collector.settings import Settings
from tensortriage_collector.store.schema import utc_now
from tensortriage_dashboard.app import create_app
from tests.support.envelopes import envelope, sentry_event

PASSWORD = "correct horse battery"

on_both_databases = pytest.mark.parametrize("settings", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr(logins.generate_password_hash, "__defaults__", ("scrypt:1024:8:1", 16))


@pytest.fixture
def link(api):
    return api.post("/api/v1/users", json={"name": "Guest", "role": "viewer"}).json["login_url"].partition("8300")[2]


@pytest.fixture
def admin(sign_in):
    client = sign_in()
    assert client.submit("/account", password=PASSWORD).status_code == 303
    return client


def is_signed_in(client):
    return client.get("/account").status_code == 200


def copy_of(client):
    copy = client.application.test_client()
    copy.set_cookie("tensortriage", client.get_cookie("tensortriage").value)
    return copy


def test_a_link_survives_previews_and_then_works_once(app, client, link):
    for preview in client.get, client.head:
        assert preview(link).status_code == 200
    assert not is_signed_in(client)
    client.submit(link)
    assert is_signed_in(client)
    again = app.test_client().submit(link)
    assert again.status_code == 404
    assert "tensortriage user link" in again.text


def test_a_link_that_is_clicked_twice_signs_in_that_browser_alone(app, client, link):
    form = dict(re.findall(r'name="(csrf_token|form_id)" value="([^"]+)"', client.get(link).text))
    before = client.get_cookie("tensortriage").value
    assert [client.post(link, data=form).status_code for _ in range(2)] == [303, 303]
    client.set_cookie("tensortriage", before)  # as when the browser has dropped the first answer
    client.post(link, data=form)
    assert "guest" in client.get("/account").text
    assert app.test_client().post(link, data=form).status_code == 400


def test_a_new_link_replaces_the_old_one(api, client, link):
    api.post("/api/v1/users/1/link")
    assert client.submit(link).status_code == 404


@pytest.mark.parametrize(("hours", "status"), [(23, 303), (25, 404)])
def test_a_link_lasts_a_day(monkeypatch, client, link, hours, status):
    monkeypatch.setattr(logins, "utc_now", lambda: utc_now() + timedelta(hours=hours))
    assert client.submit(link).status_code == status


def test_a_session_expires(monkeypatch, admin):
    monkeypatch.setattr(logins, "utc_now", lambda: utc_now() + timedelta(days=31))
    assert not is_signed_in(admin)


def test_no_secret_is_stored_as_it_is(settings, api, admin, link):
    with admin.session_transaction() as session:
        secrets = [PASSWORD, link.rpartition("/")[2], session["login"], api.environ_base["HTTP_AUTHORIZATION"][-40:]]
    stored = b"".join(path.read_bytes() for path in settings.data_dir.iterdir())
    assert b"guest" in stored
    assert [secret for secret in secrets if secret.encode() in stored] == []
    assert stat.S_IMODE((settings.data_dir / "secret_key").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("name", "password", "works"),
    [("admin", PASSWORD, True), (" Admin ", PASSWORD, True), ("admin", "wrong", False), ("no\0body", PASSWORD, False)],
)
def test_logging_in_with_a_password(admin, client, name, password, works):
    client.submit("/login", name=name, password=password)
    assert is_signed_in(client) == works


def test_a_user_without_a_password_cannot_log_in_with_an_empty_one(client, link):
    assert client.submit("/login", name="guest", password="").status_code == 401


def test_guessing_is_throttled_but_locks_nobody_out(app, admin, api, client):
    statuses = [client.submit("/login", name="admin", password=f"guess {n}").status_code for n in range(6)]
    assert statuses == [401] * 5 + [429]
    refused = client.submit("/login", name="ADMIN", password=PASSWORD)
    assert (refused.status_code, int(refused.headers["Retry-After"]) > 0) == (429, True)
    elsewhere = app.test_client()
    elsewhere.environ_base["REMOTE_ADDR"] = "127.0.0.2"
    assert elsewhere.submit("/login", name="admin", password=PASSWORD).status_code == 303
    client.submit(api.post("/api/v1/users/1/link").json["login_url"].partition("8300")[2])
    assert is_signed_in(client)


@pytest.mark.parametrize(
    "target", ["//example.org", "/\\example.org", "https://example.org", "/\t/example.org", "javascript:x", "/a\n"]
)
def test_login_never_leads_to_another_site(admin, client, target):
    assert client.submit("/login", name="admin", password=PASSWORD, next=target).location == "/"


def test_login_returns_to_the_page_that_was_asked_for(admin, client, project):
    page = client.get("/projects/1/?gpu=RTX+3050&q=%C3%A9", follow_redirects=True).text
    target = html.unescape(re.search('name="next" value="([^"]*)"', page)[1])
    response = client.submit("/login", name="admin", password=PASSWORD, next=target)
    assert response.location == "/projects/1/?gpu=RTX+3050&q=%C3%A9"


def test_logging_out_ends_a_copied_cookie_too(admin):
    copy = copy_of(admin)
    assert is_signed_in(copy)
    admin.submit("/logout")
    assert not is_signed_in(copy)


@on_both_databases
def test_changing_a_password_takes_the_old_one_and_ends_other_sessions(admin, client):
    client.submit("/login", name="admin", password=PASSWORD)
    copy = copy_of(admin)
    assert admin.submit("/account", password="another long one").status_code == 400
    assert admin.submit("/account", old_password=PASSWORD, password="short").status_code == 400
    assert admin.submit("/account", old_password=PASSWORD, password="another long one").status_code == 303
    assert [is_signed_in(each) for each in (admin, client, copy)] == [True, False, False]


def test_a_link_resets_a_forgotten_password(admin, api, client):
    client.submit(api.post("/api/v1/users/1/link").json["login_url"].partition("8300")[2])
    assert client.submit("/account", password="another long one").status_code == 303


def test_a_change_of_role_or_a_removal_holds_at_once(sign_in):
    first, second = sign_in(), sign_in("admin", "second")
    first.submit("/users/2/role", role="viewer")
    assert second.get("/users").status_code == 403
    first.submit("/users/2/remove")
    assert not is_signed_in(second)


def test_the_last_admin_stays(admin, api):
    for response in api.delete("/api/v1/users/1"), api.put("/api/v1/users/1", json={"role": "viewer"}):
        assert (response.status_code, "last admin" in response.json["error"]) == (400, True)
    assert admin.submit("/users/1/remove", next="/users").location == "/users"
    assert "last admin" in admin.get("/users").text


def test_a_token_is_shown_once_and_stops_when_revoked(admin, client):
    made = admin.submit("/tokens", name="ci", role="viewer", project_id="")
    secret = re.search("ttk_[0-9a-f]{48}", admin.get(made.location).text)[0]
    headers = {"Authorization": f"Bearer {secret}"}
    assert secret not in admin.get("/tokens").text
    assert client.get("/api/v1/me", headers=headers).json["role"] == "viewer"
    admin.submit("/tokens/1/revoke")
    assert client.get("/api/v1/me", headers=headers).status_code == 401


def test_an_old_key_works_until_it_is_revoked(admin, api, client, project):
    def status(key):
        url = f"/api/1/envelope/?sentry_key={key['key']}"
        return client.post(url, data=envelope(sentry_event())).status_code

    assert api.delete("/api/v1/projects/1/keys/1").status_code == 400
    admin.submit("/projects/1/keys")
    new, old = api.get("/api/v1/projects/1/keys").json["keys"]
    assert new["dsn"] in admin.get("/projects/1/settings").text
    assert (status(new), status(old)) == (200, 200)
    admin.submit(f"/projects/1/keys/{old['id']}/revoke")
    assert (status(new), status(old)) == (200, 403)


def test_deleting_a_project_takes_its_name(admin, api, project):
    admin.submit("/projects/1/delete", name="wrong")
    assert api.get("/api/v1/projects/1").status_code == 200
    admin.submit("/projects/1/delete", name=project.name)
    assert api.get("/api/v1/projects/1").status_code == 404


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_cookie_flags_follow_the_public_address(settings, store, scheme):
    app = create_app(Settings(data_dir=settings.data_dir, public_url=f"{scheme}://crashes.test"), store)
    headers = app.test_client().get("/login").headers
    flags = set(headers["Set-Cookie"].split("; "))
    assert {"HttpOnly", "SameSite=Lax"} <= flags
    assert ("Secure" in flags) == ("Strict-Transport-Security" in headers) == (scheme == "https")


@on_both_databases
def test_a_token_has_no_more_rights_than_its_maker_and_goes_with_them(app, api, sign_in):
    maker, _ = sign_in("admin", "maker"), sign_in("admin", "other")
    page = maker.get(maker.submit("/tokens", name="ci", role="admin").location).text
    own = {"Authorization": f"Bearer {re.search('ttk_[0-9a-f]{48}', page)[0]}"}
    made = app.test_client().post("/api/v1/tokens", json={"name": "next", "role": "admin"}, headers=own).json["secret"]

    def statuses():
        tokens = own, {"Authorization": f"Bearer {made}"}
        return [app.test_client().get("/api/v1/users", headers=token).status_code for token in tokens]

    assert statuses() == [200, 200]
    api.put("/api/v1/users/1", json={"role": "viewer"})
    assert statuses() == [403, 403]
    api.delete("/api/v1/users/1")
    assert statuses() == [401, 401]


def test_each_start_offers_a_link_until_an_admin_has_used_one(settings, store, app):
    first, second = first_start.set_up(store, settings), first_start.set_up(store, settings)
    assert re.fullmatch(r"http://[0-9a-f]{32}@127.0.0.1:8300/1", first.dsn)
    assert second.dsn is None
    used, spare = (start.login_url.removeprefix(settings.base_url) for start in (first, second))
    assert [app.test_client().submit(link).status_code for link in (used, spare)] == [303, 404]
    assert first_start.set_up(store, settings) == first_start.FirstStart()
    with store.reading() as connection:
        assert [(user.name, user.role) for user in users.list_users(connection)] == [("admin", "admin")]
