import json
import re

import pytest
from click.testing import CliRunner

from tensortriage.cli import main
from tensortriage_collector.ingest.pipeline import Ingest
from tensortriage_collector.store.projects import get_project
from tensortriage_dashboard.markdown import render_markdown
from tests.support.envelopes import envelope, sentry_event

BASE = "/api/v1/projects/1"
RULE = """\
[[fix]]
id = "ours/weights"
message = 'weights are (?P<state>.+)'
summary = "The weights are {state}."
steps = ["Run `repair`."]
"""
LOG = """\
Traceback (most recent call last):
  File "/srv/venv/lib/python3.11/site-packages/awq/models/base.py", line 8, in load
RuntimeError: The weights are missing
"""


@pytest.fixture
def crash(api, client, project):
    """Sends an event as an SDK does, and returns the collector's reply."""
    [key] = api.get(f"{BASE}/keys").json["keys"]
    url = f"/api/1/envelope/?sentry_key={key['key']}"
    return lambda *arguments: client.post(url, data=envelope(sentry_event(*arguments))).json


def shown(api, group_id):
    return [fix["markdown"] for fix in api.get(f"{BASE}/groups/{group_id}").json["fixes"]]


def test_a_groups_fix_goes_to_the_next_user_until_it_is_deleted(api, sign_in, crash):
    triager = sign_in("triager")
    assert "fix" not in crash()
    assert triager.submit("/projects/1/fixes/new?group=1", text="Download it **again**.").status_code == 303
    assert crash()["fix"] == "Download it again."
    assert "fix" not in crash("other", "Something else")
    assert "<strong>again</strong>" in triager.get("/projects/1/groups/1").text
    assert triager.get("/projects/1/fixes/new?group=1").location == "/projects/1/fixes/1"
    triager.submit("/projects/1/fixes/1", text="Update.")
    assert crash()["fix"] == "Update."
    triager.submit("/projects/1/fixes/1/delete")
    assert "fix" not in crash()


def test_the_console_gets_the_fix_and_the_rule_as_plain_text(api, crash):
    crash()
    text = (
        "## Update\n\n1. Run `pip install my_ui`\n2. See [the guide](https://example.org/a)\n\n```sh\nui --fix *\n```"
    )
    api.post(f"{BASE}/fixes", json={"group_id": 1, "text": text})
    api.post(f"{BASE}/fixes", json={"text": RULE})
    assert crash()["fix"] == (
        "Update\n\n1. Run pip install my_ui\n2. See the guide (https://example.org/a)\n\n    ui --fix *\n\n"
        "The weights are missing.\n\n1. Run `repair`."
    )


def test_a_groups_fix_follows_a_merge_and_its_undoing(api, crash):
    crash(), crash("other", "Something else")
    api.post(f"{BASE}/fixes", json={"group_id": 2, "text": "Update."})
    api.post(f"{BASE}/triage", json={"action": "merge", "group_ids": [1, 2], "into": 1})
    assert (crash()["fix"], shown(api, 1)) == ("Update.", ["Update."])
    api.post(f"{BASE}/triage", json={"action": "unmerge", "group_ids": [2]})
    assert (shown(api, 1), shown(api, 2)) == ([], ["Update."])


def test_a_rule_is_previewed_then_covers_old_groups_and_new_events(api, crash):
    crash(), crash("other", "Something else")
    preview = api.post(f"{BASE}/fixes/preview", json={"text": RULE}).json
    assert (preview["tried"], [match["group"]["id"] for match in preview["matches"]]) == (2, [1])
    assert shown(api, 1) == []
    api.post(f"{BASE}/fixes", json={"text": RULE})
    assert (shown(api, 1), shown(api, 2)) == (["The weights are missing.\n\n1. Run `repair`."], [])
    assert crash("save", "The weights are stale")["fix"] == "The weights are stale.\n\n1. Run `repair`."


def test_the_editor_previews_without_saving_and_keeps_a_refused_text(api, crash):
    crash()
    assert "Matches 1 group" in api.post("/projects/1/fixes/new", data={"text": RULE, "preview": "1"}).text
    refused = api.post("/projects/1/fixes/new", data={"text": RULE.replace("steps", "stepps")})
    assert refused.status_code == 400
    assert "line 5" in refused.text
    assert "stepps = [" in refused.text
    assert api.get(f"{BASE}/fixes").json == {"fixes": []}


@pytest.mark.parametrize(
    ("text", "problem"),
    [(RULE, "Another rule"), (RULE.replace("(?P<state>", "(?=x)(?P<state>"), "RE2"), ("# nothing", "one `[[fix]]`")],
)
def test_a_rule_that_cannot_be_used_says_why(api, project, text, problem):
    api.post(f"{BASE}/fixes", json={"text": RULE})
    assert problem in api.post(f"{BASE}/fixes", json={"text": text}).json["error"]


def test_a_pattern_that_would_backtrack_for_ever_does_not_hold_up_ingest(api, crash):
    assert (
        api.post(
            f"{BASE}/fixes", json={"text": RULE.replace("weights are (?P<state>.+)", "(?P<state>(x+x+)+y)")}
        ).status_code
        == 201
    )
    assert list(crash("load", "x" * 100)) == ["id"]


def test_what_a_rule_quotes_from_a_sender_stays_text(api, crash):
    api.post(f"{BASE}/fixes", json={"text": RULE})
    crash("load", "The weights are [here](https://example.org) <b>or</b> **there**")
    assert set(re.findall(r"<(\w+)", render_markdown(shown(api, 1)[0]))) == {"p", "ol", "li", "code"}


def test_another_process_learns_of_a_change(settings, store, api, project):
    other = Ingest(settings, store)

    def rules():
        with store.reading() as connection:
            return [rule.fix.id for rule in other.fixes.catalogue(get_project(connection, 1)).rules]

    assert rules() == []
    api.post(f"{BASE}/fixes", json={"text": RULE})
    assert rules() == ["ours/weights"]


def test_diagnose_loads_the_export(tmp_path, api, project):
    api.post(f"{BASE}/logs", data=LOG)
    api.post(f"{BASE}/fixes", json={"text": RULE})
    api.post(f"{BASE}/fixes", json={"group_id": 1, "text": 'Set {path} to "C:\\models".\r\n\r\n- one\n- two'})
    (tmp_path / "fixes.toml").write_bytes(api.get(f"{BASE}/fixes/export").data)
    result = CliRunner().invoke(main, ["diagnose", "--json", "--fixes", str(tmp_path), "-"], input=LOG)
    ours, rule = json.loads(result.stdout)["events"][0]["diagnoses"]
    assert (ours["summary"], ours["steps"]) == ('Set {path} to "C:\\models".', ["- one\n- two"])
    assert rule["id"] == "ours/weights"


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "<img src=x onerror=alert(1)>",
        "[a](javascript:alert(1))",
        "[a](JaVa&#83;cript:alert(1))",
        "<javascript:alert(1)>",
        "[a](data:text/html,x)",
        "[a](//example.org)",
        "![a](data:image/png;base64,AA)",
    ],
)
def test_markdown_allows_no_html_and_no_script_link(text):
    assert re.findall(r"<(\w+)", render_markdown(text)) == ["p"]


def test_markdown_keeps_web_links_and_fetches_nothing():
    page = render_markdown("![a](https://example.org/a.png)\n\n| a |\n|--:|\n| b |")
    assert '<a href="https://example.org/a.png">' in page
    assert "<td>b</td>" in page
    assert "<img" not in page


def test_a_deleted_rule_is_no_longer_advice_on_old_events(api, crash):
    api.post(f"{BASE}/fixes", json={"text": RULE})
    event = f"events/{crash()['id']}"
    paths = [f"{root}/{path}" for root in (BASE, "/projects/1") for path in (event, "groups/1")]
    paths += [f"{BASE}/{event}/report", f"{BASE}/groups/1/events", "/projects/1/groups/1?since=7d"]
    assert [path for path in paths if "repair" not in api.get(path).text] == []
    api.delete(f"{BASE}/fixes/1")
    assert [path for path in paths if "repair" in api.get(path).text] == []
