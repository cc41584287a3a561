import csv
import io
import json
import re
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from tensortriage_collector.store import StoreUnavailable
from tensortriage_core.event import ExceptionInfo
from tensortriage_dashboard.api import endpoint
from tests.support.events import sample_event
from tests.support.paths import FOUNDING_LOGS, ROOT

BASE = "/api/v1/projects/1"
LOG = (FOUNDING_LOGS / "gptq-cuda-oom.txt").read_bytes()
RULE = "[[fix]]\nid = 'ours'\nmessage = 'Failure'\nsummary = 'Update.'"

on_both_databases = pytest.mark.parametrize("settings", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def events(store, project):
    """Group 1 on two installs and cards; groups 2 and 3 on one, of an unknown card."""
    made = [
        sample_event("a", install="one", facets={"gpu": "RTX 3050", "format": "awq"}, cause="gpu-oom"),
        sample_event("a", install="two", facets={"gpu": "RTX 4090", "format": "gguf"}),
        sample_event("b", install="two"),
        sample_event("c", install="three"),
    ]
    for event in made:
        store.add_events(project.id, [event])
    return made


def group_ids(api, query=""):
    return sorted(group["id"] for group in api.get(f"{BASE}/groups?{query}").json["groups"])


def triage(api, action, *ids, **more):
    response = api.post(f"{BASE}/triage", json={"action": action, "group_ids": ids, **more})
    assert response.status_code == 200, response.json
    return response.json


def read_csv(response):
    return list(csv.DictReader(io.StringIO(response.data.decode("utf-8-sig"))))


def test_a_log_is_stored_once_and_can_be_read_back(api, project):
    assert api.get(f"{BASE}/groups").json == {
        "complete_from": None,
        "groups": [],
        "next": None,
        "totals": dict.fromkeys(("groups", "events", "installs"), 0),
    }
    [first] = api.post(f"{BASE}/logs", data=LOG, content_type="application/x-www-form-urlencoded").json["events"]
    assert api.post(f"{BASE}/logs", data=LOG.decode().encode("utf-16")).json["events"] == [first | {"duplicate": True}]
    event = api.get(f"{BASE}/events/{first['id']}").json
    assert (event["schema"], event["group_id"], event["facets"]["format"]) == (1, first["group_id"], "gptq")
    assert api.get(f"{BASE}/stats").json == {"events": 1, "groups": 1}


def test_a_log_uploaded_as_a_form_is_the_same_log(api, project):
    [first] = api.post(f"{BASE}/logs", data=LOG).json["events"]
    uploaded = api.post(f"{BASE}/logs", data={"log": (io.BytesIO(LOG), "crash.log")})
    assert uploaded.json["events"] == [first | {"duplicate": True}]


def test_several_reports_are_not_taken_for_one_log(api, project):
    issues = json.dumps([{"title": "Crash", "body": LOG.decode()}] * 2)
    for data in (issues, {"file": [(io.BytesIO(LOG), name) for name in ("a.log", "b.log")]}):
        response = api.post(f"{BASE}/logs", data=data)
        assert (response.status_code, "tensortriage import" in response.json["error"]) == (422, True)
    assert api.get(f"{BASE}/stats").json["events"] == 0


def test_a_group_comes_with_a_prefilled_issue_once_the_project_has_a_tracker(api, events):
    assert api.get(f"{BASE}/groups/2").json["new_issue_url"] is None
    api.put(BASE, json={"name": "sample", "issue_tracker": "https://github.com/o/r"})
    form = parse_qs(urlsplit(api.get(f"{BASE}/groups/2").json["new_issue_url"]).query)
    assert form["title"] == ["RuntimeError: Failure b"]
    report = api.get(f"{BASE}/events/{events[2].id}/report").json["markdown"]
    assert form["body"][0].endswith(report.partition("\n<details>")[0])


def test_an_empty_csv_still_names_its_columns(api, project):
    assert api.get(f"{BASE}/groups?output=csv").text.startswith("\ufeffid,title,")


@pytest.mark.parametrize("body", [b"", b"All is well.", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0"])
def test_a_log_without_a_failure_gets_a_422(api, project, body):
    response = api.post(f"{BASE}/logs", data=body)
    assert (response.status_code, list(response.json)) == (422, ["error"])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("gpu=&format=&limit=&cursor=", [1, 2, 3]),
        ("gpu=NVIDIA GeForce RTX 3050", [1]),
        ("gpu=RTX 3050&format=gguf", []),
        ("gpu=unknown", [2, 3]),
        ("gpu=unknown&gpu=RTX 4090", [1, 2, 3]),
        ("q=load_b", [2]),
        ("status=resolved", []),
        ("since=24h&until=2999-01-01", [1, 2, 3]),
        ("until=2020-01-01T10:00:00+02:00", []),
    ],
)
def test_filters(api, events, query, expected):
    assert group_ids(api, query) == expected


def test_a_cursor_leads_through_every_group_once(api, events):
    first = api.get(f"{BASE}/groups?limit=2").json
    second = api.get(f"{BASE}/groups?limit=2&cursor={first['next']}").json
    assert [group["id"] for group in first["groups"] + second["groups"]] == [1, 3, 2]
    assert second["next"] is None


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=many", "cursor=x", "sort=size", "status=done", "since=tuesday", "output=xml", "gpus=T4"]
)
def test_a_bad_argument_is_named(api, events, query):
    response = api.get(f"{BASE}/groups?{query}")
    assert (response.status_code, query.partition("=")[0] in response.json["error"]) == (400, True)


def test_triage_changes_groups_and_their_history(api, sign_in, events):
    sign_in("triager", "kim")
    triage(api, "resolve", 1, 2, release="1.4.0")
    triage(api, "ignore", 3)
    triage(api, "reopen", 2)
    assert [group_ids(api, f"status={status}") for status in ("resolved", "open", "ignored")] == [[1], [2], [3]]
    triage(api, "assign", 1, assignee="Kim")
    assert group_ids(api, "assignee=kim") == [1]
    triage(api, "note", 1, text="Seen on 6 GB cards.")
    triage(api, "link", 1, url="https://example.org/1")
    triage(api, "unlink", 1, url="https://example.org/1")
    history = api.get(f"{BASE}/groups/1/history").json["history"]
    assert [change["action"] for change in history] == ["unlinked", "linked", "noted", "assigned", "resolved"]
    assert {change["actor"] for change in history} == {"admin (token)"}


def test_merge_undo_delete_and_erase(api, events):
    assert triage(api, "merge", 2, 1)["merged_into"] == 1
    assert (group_ids(api), api.get(f"{BASE}/groups/2").json["group"]["events"]) == ([1, 3], 3)
    triage(api, "unmerge", 2)
    triage(api, "delete", 3)
    assert group_ids(api) == [1, 2]
    api.delete(f"{BASE}/installs/two")
    assert api.get(f"{BASE}/stats").json == {"events": 1, "groups": 1}


def test_a_bulk_action_with_one_unknown_group_changes_nothing(api, events):
    assert api.post(f"{BASE}/triage", json={"action": "ignore", "group_ids": [1, 99]}).status_code == 404
    assert group_ids(api, "status=ignored") == []


def test_no_file_of_a_running_store_holds_an_erased_installs_words(api, store, project, settings):
    def holders():
        return [path.name for path in settings.data_dir.glob("*.db*") if b"quokka" in path.read_bytes()]

    store.add_events(project.id, [sample_event("quokka", install="erased"), sample_event("other")])
    assert holders()
    api.delete(f"{BASE}/installs/erased")
    assert holders() == []


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "＝1"])
def test_csv_holds_no_formula(api, store, project, text):
    store.add_events(project.id, [replace(sample_event(install=text), exceptions=(ExceptionInfo(text),))])
    [event] = read_csv(api.get(f"{BASE}/groups/1/events?output=csv"))
    [group] = read_csv(api.get(f"{BASE}/groups?output=csv"))
    assert (event["install"], group["title"][0], group["events"]) == (f"'{text}", "'", "1")


def test_csv_holds_every_page_and_says_when_it_stops(monkeypatch, api, events):
    monkeypatch.setattr(endpoint, "MAX_LIMIT", 1)
    assert len(read_csv(api.get(f"{BASE}/groups?output=csv"))) == 3
    monkeypatch.setattr(endpoint, "MAX_CSV_ROWS", 2)
    cursor = api.get(f"{BASE}/groups?output=csv").headers["Next-Cursor"]
    assert [row["id"] for row in read_csv(api.get(f"{BASE}/groups?output=csv&cursor={cursor}"))] == ["2"]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/nowhere", 404), ("PATCH", "/projects", 405), ("GET", f"/projects/{10**30}", 404)],
)
def test_routing_errors_are_json(api, method, path, status):
    response = api.open(f"/api/v1{path}", method=method)
    assert (response.status_code, list(response.json)) == (status, ["error"])


def test_a_database_outage_is_a_503(monkeypatch, api, store):
    def refuse():
        raise StoreUnavailable("The database is unavailable.")

    monkeypatch.setattr(store, "reading", refuse)
    for url in "/api/v1/projects", "/projects/":
        response = api.get(url)
        assert (response.status_code, response.headers["Retry-After"]) == (503, "5")


@pytest.fixture
def document(api):
    return api.get("/api/v1/openapi.json").json


def operations(document):
    return {(method.upper(), path): found for path, item in document["paths"].items() for method, found in item.items()}


def test_the_document_is_valid_and_lists_exactly_the_routes(app, document):
    validate(document)
    served = {
        (method, re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule.removeprefix("/api/v1")))
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if rule.rule.startswith("/api/")
    }
    assert set(operations(document)) == served


def test_the_manual_lists_every_route(document):
    manual = (ROOT / "docs/api.md").read_text()
    for method, path in operations(document):
        assert f"`{method} {path.replace('/projects/{project_id}/', '…/')}`" in manual


BODIES = {
    "create_fix": {"group_id": 1, "text": "Update."},
    "preview_rule": {"text": RULE},
    "update_fix": {"text": RULE},
    "triage_groups": {"action": "note", "group_ids": [1], "text": "Seen."},
    "create_project": {"name": "second"},
    "update_project": {"name": "renamed", "issue_tracker": "https://example.org/repository"},
    "create_user": {"name": "kim"},
    "set_role": {"role": "viewer"},
    "create_token": {"name": "ci", "project_id": None},
}


def address(path, event_id):
    values = {"event_id": event_id, "install": "two", "token_id": "2"}
    return "/api/v1" + re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], "1"), path)


@on_both_databases
def test_every_operation_replies_as_the_document_says(api, events, document):
    def check(value, content):
        Draft202012Validator(content["application/json"]["schema"] | {"components": document["components"]}).validate(
            value
        )

    api.post(f"{BASE}/fixes", json={"text": RULE})
    order = ["POST", "GET", "PUT", "DELETE"]
    for (method, path), operation in sorted(
        operations(document).items(),
        key=lambda item: (order.index(item[0][0]), item[0][1].count("/") * (-1 if item[0][0] == "DELETE" else 1)),
    ):
        body = BODIES.get(operation["operationId"])
        if body:
            check(body, operation["requestBody"]["content"])
        url = address(path, events[0].id)
        response = api.open(url, method=method, **{"data": LOG} if path.endswith("/logs") else {"json": body})
        assert str(response.status_code) in operation["responses"], (path, response.text)
        content = operation["responses"][str(response.status_code)].get("content", {})
        if response.is_json:
            check(response.json, content)
        else:
            assert response.mimetype in content or not (content or response.data)
        if "text/csv" in content:
            assert read_csv(api.get(f"{url}?output=csv")), path


def test_events_from_real_logs_fit_the_document(api, project, document):
    validator = Draft202012Validator(
        {"$ref": "#/components/schemas/GroupedEvent", "components": document["components"]}
    )
    for log in sorted(FOUNDING_LOGS.glob("*.txt")):
        event = api.get(f"{BASE}/events/{api.post(f'{BASE}/logs', data=log.read_bytes()).json['events'][0]['id']}").json
        validator.validate(event)
        assert not validator.is_valid(event | {"exceptions": [{"type": 1}]})


ODD_TEXTS = ["\0", "%'\"\\", "9" * 30, "-1", "0001-01-01T00:00:00+23:00", "9999-12-31", "x" * 400]
ODD_VALUES = [None, True, -1, 2**70, "", "\0", "\ud800", "x" * 30_000, [], [2**70], {}]


@on_both_databases
def test_odd_arguments_never_get_a_500(api, events, document):
    for (method, path), operation in operations(document).items():
        url = address(path, events[0].id)
        names = {parameter["name"] for parameter in operation["parameters"]}
        names &= {"q", "assignee", "since", "until", "gpu", "vram", "release", "limit", "cursor", "rows"}
        requests = [{"path": url, "query_string": {name: text}} for name in names for text in ODD_TEXTS]
        if "{event_id}" in path or "{install}" in path:
            requests += [
                {"path": address(path, text).replace("/two", f"/{text}")} for text in ("%00", "%ff", "x" * 400)
            ]
        if body := BODIES.get(operation["operationId"]):
            requests += [{"path": url, "json": body | {name: value}} for name in body for value in ODD_VALUES]
            requests += [{"path": url, "data": data} for data in (b"", b"[]", b"\xff", b"[" * 100_000)]
        for request in requests:
            response = api.open(method=method, **request)
            assert response.status_code < 300 or (response.status_code < 500 and response.json["error"]), request
