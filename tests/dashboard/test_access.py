"""Walks the URL map, so that a new route is held to these rules without a new test."""

import re

import pytest

from tensortriage_collector.accounts.project_keys import create_keyed_project, list_keys
from tensortriage_dashboard.access import access_of
from tests.support.events import sample_event

PUBLIC = {"static", "auth.login", "auth.login_link"}
OWN_ACCOUNT = {"auth.logout", "auth.account"}


def routes(app, project_id=1):
    """Each route's endpoint, method and an address that it answers."""
    for rule in app.url_map.iter_rules():
        url = re.sub(r"<id:\w+>", "1", rule.rule.replace("<id:project_id>", str(project_id)))
        url = re.sub(r"<[^>]+>", "gpu", url)
        for method in rule.methods - {"HEAD", "OPTIONS"}:
            if rule.endpoint not in PUBLIC:
                yield rule.endpoint, method, url


def send(client, method, url):
    token = re.search(r'name="csrf_token" value="([^"]+)"', client.get("/login").text)[1]
    return client.open(url, method=method, headers={"X-CSRFToken": token})


def test_every_route_declares_a_role_and_only_logging_in_is_public(app):
    with app.app_context():
        declared = {endpoint: access_of(endpoint) for endpoint in app.view_functions}
    assert None not in declared.values()
    assert {endpoint for endpoint, access in declared.items() if access == "public"} == PUBLIC


def test_a_route_that_declares_nothing_is_closed(app, api):
    app.add_url_rule("/forgotten", view_func=lambda: "open")
    assert api.get("/forgotten").status_code == 403


def test_every_route_needs_a_login_or_a_token(app, client, project):
    walked = list(routes(app))
    assert len(walked) > 60
    for endpoint, method, url in walked:
        response = send(client, method, url)
        if url.startswith("/api/"):
            assert (response.status_code, list(response.json)) == (401, ["error"]), endpoint
        else:
            assert (response.status_code, response.location.partition("?")[0]) == (302, "/login"), endpoint


def test_a_project_key_opens_no_route(app, client, store, project):
    with store.reading() as connection:
        [key] = list_keys(connection, project.id)
    for endpoint, method, url in routes(app):
        assert (
            client.open(url, method=method, auth=None, headers={"Authorization": f"Bearer {key.key}"}).status_code
            == 401
        ), endpoint


def test_a_viewer_cannot_write(app, sign_in, with_token, project):
    for viewer in sign_in("viewer"), with_token("viewer"):
        for endpoint, method, url in routes(app):
            if method != "GET" and endpoint not in {*OWN_ACCOUNT, "pages.search"}:
                response = send(viewer, method, url)
                assert response.status_code == 403, endpoint
                assert "role" in response.text, endpoint


def test_a_triager_cannot_manage(app, with_token, project):
    triager = with_token("triager")
    managing = re.compile(r"/(users|tokens|keys/|settings|projects(/1)?/?$|projects/1/delete)")
    for endpoint, method, url in routes(app):
        if re.search("/(users|tokens)", url) or (method != "GET" and (managing.search(url) or url.endswith("/keys"))):
            assert triager.open(url, method=method).status_code == 403, endpoint


def test_every_write_with_a_cookie_needs_a_csrf_token(app, sign_in, project):
    admin = sign_in()
    writes = [(method, url) for _, method, url in routes(app) if method != "GET"]
    for method, url in [*writes, ("POST", "/login"), ("POST", "/login/secret")]:
        response = admin.open(url, method=method)
        assert (response.status_code, "out of date" in response.text) == (400, True), url


def test_a_projects_token_reaches_nothing_outside_it(app, store, with_token, project):
    with store.writing() as connection:
        other, _ = create_keyed_project(connection, "other")
    admin = with_token("admin", other.id)
    for endpoint, method, url in routes(app, project.id):
        if f"/projects/{project.id}" in url:
            assert admin.open(url, method=method).status_code == 404, endpoint
        elif re.search("/(users|tokens)", url) or (method, url.rstrip("/")[-9:]) == ("POST", "/projects"):
            assert admin.open(url, method=method).status_code == 403, endpoint
    assert [found["name"] for found in admin.get("/api/v1/projects").json["projects"]] == ["other"]
    assert project.name not in admin.get("/projects/").text


def test_an_id_from_another_project_is_not_found(store, api, project):
    [stored] = store.add_events(project.id, [sample_event()])
    api.post("/api/v1/projects/1/fixes", json={"group_id": stored.group_id, "text": "Update."})
    base = f"/api/v1/projects/{api.post('/api/v1/projects', json={'name': 'other'}).json['id']}"
    responses = [
        *(
            api.get(f"{base}/{path}")
            for path in ("groups/1", "groups/1/events", f"events/{stored.event_id}", "fixes/1")
        ),
        api.post(f"{base}/triage", json={"action": "delete", "group_ids": [1]}),
        api.post(f"{base}/fixes", json={"group_id": 1, "text": "Mine now."}),
        api.put(f"{base}/fixes/1", json={"text": "Mine now."}),
        api.delete(f"{base}/fixes/1"),
        api.delete(f"{base}/keys/1"),
    ]
    assert {response.status_code for response in responses} == {404}


def test_a_viewer_is_shown_no_key(store, sign_in, project):
    with store.reading() as connection:
        [key] = list_keys(connection, project.id)
    viewer, triager = sign_in("viewer"), sign_in("triager")
    for url in "/projects/1/", "/projects/1/settings", "/api/v1/projects/1/keys":
        assert key.key not in viewer.get(url).text
        assert key.key in triager.get(url).text


@pytest.mark.parametrize(
    "url", ["/login", "/nowhere", "/users", "/tokens", "/projects/1/settings", "/projects/1/fixes/new"]
)
def test_pages_forbid_inline_code_and_hold_none(api, project, url):
    response = api.get(url)
    policy = response.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy
    assert response.headers["Cache-Control"] == "no-store"
    assert not re.search(r"<style|<script(?! src=)| style=| on[a-z]+=", response.text)
