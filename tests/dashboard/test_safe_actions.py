"""Stale pages, second clicks and two people at once, in real Chromium."""

import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tensortriage_collector import queries
from tensortriage_collector.accounts import tokens
from tensortriage_collector.store import merging, triage
from tensortriage_core.evidence import Evidence, Software
from tests.support.browser import log, open_menu, press
from tests.support.events import sample_event

BASE = "/api/v1/projects/1"
CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}


@pytest.fixture
def add(store, project):
    return lambda *arguments, **fields: store.add_events(project.id, [sample_event(*arguments, **fields)])[0]


def ask_to_delete(page):
    open_menu(page, "More")
    press(page, "Delete this group…")


def test_a_deletion_names_what_goes_and_takes_no_more(open_page, add, api, store, project):
    for name, gpu in ("a", "RTX 3050"), ("a", "RTX 4090"), ("a", "RTX 4090"), ("b", "T4"), ("c", "T4"):
        add(name, facets={"gpu": gpu})
    page = open_page(java_script_enabled=False)
    main = page.locator("main")
    page.goto("/projects/1/groups/2")
    with store.writing() as connection:
        merging.merge(connection, project.id, [2], "ada", 3)
    ask_to_delete(page)
    expect(main).to_contain_text("Group 2 has been merged into group 3, so nothing was changed")

    page.goto("/projects/1/?gpu=RTX+3050")
    page.locator("[name=group_ids]").check()
    press(page, "Delete…")
    expect(main).to_contain_text("That includes 2 events outside your filter")
    api.post(f"{BASE}/fixes", json={"group_id": 1, "text": "Update the driver."})
    press(page, "Delete for good")
    expect(main).to_contain_text(re.compile("nothing was deleted.*Update the driver", re.S))
    press(page, "Delete for good")
    expect(main).to_contain_text("Deleted 1 group, with 1 of the maintainers' fixes")
    assert api.get(f"{BASE}/stats").json == {"events": 2, "groups": 1}


def test_an_erasure_names_its_groups_and_keeps_a_fix(open_page, add, api):
    erased = add("fixed", install="a" * 32)
    add("alone", install="a" * 32), add("other")
    api.post(f"{BASE}/fixes", json={"group_id": 1, "text": "Update the driver."})
    page = open_page()
    page.goto(f"/projects/1/events/{erased.event_id}")
    page.get_by_role("link", name="Delete this install's data").click()
    expect(page.locator("tbody tr")).to_contain_text(["to keep its maintainer's fix", "is deleted with its history"])
    api.post(f"{BASE}/triage", json={"action": "note", "group_ids": [2], "text": "Bisected it."})
    press(page, "Delete for good")
    expect(page.locator("main")).to_contain_text(re.compile("nothing was deleted.*hold 1 note", re.S))
    press(page, "Delete for good")
    expect(page.locator("[data-row]")).to_have_count(1)
    page.goto("/projects/1/groups/1")
    expect(page.locator("main")).to_contain_text(re.compile("Its events were erased.*Update the driver", re.S))


def test_two_editors_of_a_fix_lose_no_text(open_page, add, api):
    add()
    page = open_page()
    page.goto("/projects/1/fixes/new?group=1")
    editor = page.locator("textarea")
    for method, path, body in ("POST", "", {"group_id": 1, "text": "First"}), ("PUT", "/1", {"text": "Second"}):
        editor.fill("Mine")
        api.open(f"{BASE}/fixes{path}", method=method, json=body)
        press(page, "Save")
        expect(page.locator("#theirs")).to_contain_text(body["text"])
        expect(editor).to_have_value("Mine")
    assert api.put(f"{BASE}/fixes/1", json={"text": "Blind", "version": "old"}).status_code == 409
    api.delete(f"{BASE}/fixes/1")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("has been deleted")
    press(page, "Save")
    expect(page.locator(".maintainer")).to_contain_text("Mine")


@pytest.mark.parametrize("scripted", [True, False])
def test_a_second_click_or_a_reload_repeats_nothing(open_page, add, store, scripted):
    add()
    page = open_page(java_script_enabled=scripted)
    page.goto("/projects/1/groups/1")
    page.get_by_label("Note", exact=True).fill("Once")
    page.get_by_role("button", name="Add note").dblclick(delay=10)
    expect(page.get_by_role("status")).to_contain_text("Added the note")
    page.goto("/tokens")
    page.get_by_label("Name").fill("ci")
    page.get_by_role("button", name="Create token").dblclick(delay=10)
    expect(page.locator("main")).to_contain_text(re.compile("ttk_[0-9a-f]{48}"))
    page.reload()
    assert len(queries.group_detail(store, 1, 1).history) == 1
    with store.reading() as connection:
        assert len(tokens.list_tokens(connection)) == 1


def test_the_paste_page_takes_the_latest_log_and_survives_back(open_page, store):
    page = open_page()
    page.goto("/projects/1/paste")
    file = {"name": "console.log", "mimeType": "text/plain", "buffer": log("gptq-cuda-oom").encode()}
    page.get_by_label("Log file").set_input_files(file)
    expect(page.locator(".result")).to_contain_text("gpu-oom")
    page.go_back()
    page.get_by_label("Log", exact=True).fill(log("nan-probabilities"))
    press(page, "Diagnose")
    expect(page.locator(".result")).to_contain_text("nan-probabilities")
    page.get_by_role("link", name="Open the group").click()
    page.wait_for_url("**/groups/*")
    page.go_back()
    expect(page.locator(".result")).to_contain_text("Started group")
    assert queries.stats(store, 1).events == 2


def test_a_pasted_traceback_or_error_finds_its_group_whatever_its_status(open_page, report, store):
    wanted = report("gptq-cuda-oom", gpu="RTX 3050").group_id
    report("nan-probabilities")
    with store.writing() as connection:
        triage.resolve(connection, 1, [wanted], "ada")
    page = open_page(**CLIPBOARD)
    page.evaluate("(text) => navigator.clipboard.writeText(text)", log("gptq-cuda-oom"))
    page.keyboard.press("/")
    page.keyboard.press("Control+V")
    page.wait_for_url(f"**/groups/{wanted}")
    error = re.sub(r"\d", "7", re.findall(r".*CUDA out of memory.*", log("gptq-cuda-oom"))[-1])
    for text in error, "3050", log("gptq-cuda-oom").replace("\n", " ")[-3000:]:
        page.goto("/projects/1/")
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(re.compile(f"Resolved\\s+#{wanted}|#{wanted}\\s+\\S*OutOfMemory"))


def test_a_filter_a_report_and_an_issue_follow_to_a_groups_page(open_page, add, api):
    software = Software(python="3.12.7", backend="cuda", backend_version="12.4", packages={"torch": "2.6.0.dev1+cu124"})
    add(facets={"gpu": "RTX 3050", "torch": "2.6.0", "python": "3.12"}, evidence=Evidence(software=software))
    add(facets={"gpu": "RTX 4090"})
    api.post(f"{BASE}/fixes", json={"group_id": 1, "text": "Update the driver."})
    page = open_page(**CLIPBOARD)
    tracker = page.url.replace("127.0.0.1", "localhost").replace("projects/1/", "acme/app")
    page.route(f"{tracker}/**", lambda route: route.fulfill(body="The tracker"))
    assert api.put(BASE, json={"name": "sample", "issue_tracker": tracker}).status_code == 200
    page.goto("/projects/1/?gpu=RTX+3050")
    page.locator("[data-row] a").click()
    expect(page.locator("#filter")).to_contain_text("GPU: RTX 3050")
    expect(page.locator(".figures")).to_contain_text(re.compile(r"Events\s*1 of 2"))
    press(page, "Copy report")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()").splitlines()
    assert {"torch: 2.6.0.dev1+cu124", "Python: 3.12.7", "CUDA: 12.4", "Update the driver."} <= set(copied)
    press(page, "Open an issue")
    page.wait_for_url(re.compile("/acme/app/issues/new.title=RuntimeError"))
    page.go_back()
    expect(page.locator("#history")).to_contain_text("began an issue for it")


def test_each_snippet_of_an_empty_project_sends_an_event(open_page, api, settings, tmp_path):
    page = open_page()
    address = page.url.split("/")[2]
    command, program = (text.replace("127.0.0.1:8300", address) for text in page.locator("pre").all_inner_texts()[:2])
    environment = {"PATH": os.defpath, "TENSORTRIAGE_HOME": str(tmp_path / "home")}
    subprocess.run(command, shell=True, env=environment, cwd=tmp_path, capture_output=True, timeout=120)
    expect(page.locator("[data-row]")).to_have_count(1)
    subprocess.run([sys.executable, "-c", program], env=environment, cwd=tmp_path, capture_output=True, timeout=120)
    assert api.get(f"{BASE}/stats").json == {"events": 2, "groups": 2}
