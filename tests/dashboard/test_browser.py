"""A maintainer's day, in real Chromium against a real server. Any console error fails a test."""

import re

from playwright.sync_api import expect

from tensortriage_core.facets import FACETS
from tensortriage_dashboard.pages.pasting import MAX_FIELD_BYTES
from tests.support.browser import choose, log, open_menu, press
from tests.support.evidence import FULL_EVIDENCE

DROP_FILE = """(zone, text) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], "console.log"));
  zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def test_the_triage_day(open_page, report):
    report("awq-meta-tensor", gpu="RTX 3050", format="awq", release="1.3.0")
    report("wan-gguf-meta-tensor", gpu="RTX 3050", format="gguf", release="1.3.0")
    report("nan-probabilities", gpu="RTX 4090", format="awq")
    page = open_page()
    rows, history = page.locator("[data-row]"), page.locator("#history")

    choose(page, "GPU", "RTX 3050")
    expect(rows).to_have_count(2)
    choose(page, "Format", "awq")
    expect(page).to_have_url(re.compile(r"\?gpu=RTX\+3050&format=awq$"))
    rows.get_by_role("link").click()
    page.get_by_label("Remove the filter GPU").first.click()
    page.get_by_label("Remove the filter Format").first.click()
    expect(page.locator(".remedy")).to_contain_text(re.compile(r"Suggested fix\s+meta-tensor/offloaded"))
    expect(page.locator(".frame.responsible")).to_contain_text("awq/modules/fused/block.py")

    press(page, "Merge here")
    expect(page.locator("#causes")).to_contain_text("meta-tensor/never-loaded")
    press(page, "Undo merge")
    expect(history).to_contain_text("undid the merge")
    expect(page.locator("#causes")).not_to_contain_text("meta-tensor/never-loaded")

    page.get_by_label("Note", exact=True).fill("Seen with **fusing** on")
    press(page, "Add note")
    expect(history.locator("strong")).to_have_text("fusing")
    open_menu(page, "Resolve in release")
    page.locator("[name=release]").fill("1.4.0")
    page.keyboard.press("Enter")
    expect(page.locator(".page-head")).to_contain_text("Resolved in 1.4.0")

    assert report("awq-meta-tensor", release="1.3.0").fixed_in == "1.4.0"
    report("awq-meta-tensor", release="1.4.1")
    page.get_by_label("Project").get_by_role("link", name="Groups").click()
    page.get_by_role("link", name="Regressed 1").click()
    expect(rows).to_have_count(1)
    rows.get_by_role("link").click()
    expect(page.locator("main")).to_contain_text("came back in release 1.4.1")

    page.get_by_role("link", name="Paste a log").click()
    page.get_by_label("Log", exact=True).fill(log("gptq-cuda-oom"))
    press(page, "Diagnose")
    expect(page.locator(".result")).to_contain_text("gpu-oom")
    page.wait_for_load_state()
    page.locator("[data-drop]").evaluate(DROP_FILE, log("nan-probabilities"))
    expect(page.locator(".result")).to_contain_text("Joined 1 other event")


def test_the_keyboard_searches_selects_and_acts(open_page, report):
    for name in ("awq-meta-tensor", "wan-gguf-meta-tensor", "nan-probabilities"):
        report(name)
    page = open_page(permissions=["clipboard-read", "clipboard-write"])
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_focused()
    page.keyboard.type("/meta tensor\n")
    expect(page.locator("[data-row]")).to_have_count(2)
    page.wait_for_load_state()
    page.keyboard.type("jxjx")
    expect(page.locator("[data-chosen]")).to_have_text("2 selected")
    press(page, "Merge")
    expect(page.locator("[data-row]")).to_have_count(1)
    page.wait_for_load_state()
    page.keyboard.type("j\n")
    page.wait_for_url("**/groups/*")
    press(page, "Copy report")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert "Cannot copy out of meta tensor" in page.evaluate("navigator.clipboard.readText()")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Resolve")
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    expect(page.locator(".page-head")).to_contain_text("Resolved")


def test_an_empty_project_shows_its_first_event_by_itself(open_page, report):
    page = open_page()
    expect(page.get_by_role("heading", level=1)).to_have_text("Waiting for the first event")
    report("awq-meta-tensor")
    expect(page.locator("[data-row]")).to_have_count(1)


def test_a_paste_too_long_for_a_form_goes_as_a_file(open_page):
    page = open_page()
    page.keyboard.press("p")
    text = ("." * 3999 + "\n") * (MAX_FIELD_BYTES // 4000 + 1) + log("gptq-cuda-oom")
    page.get_by_label("Log", exact=True).evaluate("(area, text) => { area.hidden = true; area.value = text; }", text)
    press(page, "Diagnose")
    expect(page.locator(".result")).to_contain_text("When memory ran out")


def test_filters_and_bulk_actions_work_without_javascript(open_page, report):
    report("awq-meta-tensor", gpu="RTX 3050")
    report("nan-probabilities", gpu="RTX 4090")
    page = open_page(java_script_enabled=False)
    choose(page, "GPU", "RTX 4090")
    expect(page.locator("[data-row]")).to_have_count(1)
    page.locator("[name=group_ids]").check()
    press(page, "Ignore")
    expect(page.locator("main")).to_contain_text("No open groups match")


def test_no_page_is_wider_than_a_phone(open_page, report, project):
    long_name = "x" * 100
    stored = report("awq-meta-tensor", FULL_EVIDENCE, **dict.fromkeys(FACETS, long_name))
    report("gptq-cuda-oom")
    page = open_page(viewport={"width": 390, "height": 800}, color_scheme="dark")
    pages = ("", f"?gpu={long_name}", "matrix", "paste", "settings", "fixes/new", f"facets/gpu/{long_name}")
    for path in (*pages, f"groups/{stored.group_id}?os={long_name}", f"events/{stored.event_id}"):
        page.goto(f"/projects/{project.id}/{path}")
        page.evaluate("document.querySelectorAll('.fold').forEach((fold) => (fold.open = true))")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
