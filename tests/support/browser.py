"""Real Chromium against a real server, and the steps that tests take in it."""

import re
import shutil
import threading
import uuid
from dataclasses import replace
from datetime import datetime, timezone

import pytest
from playwright.sync_api import expect, sync_playwright
from werkzeug.serving import make_server

from tensortriage_collector.accounts import logins, users
from tensortriage_core.logs import read_log
from tests.support.paths import FOUNDING_LOGS

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


def log(name):
    return (FOUNDING_LOGS / f"{name}.txt").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture
def open_page(browser, app, settings, store, project):
    """Opens the project's list as a signed-in admin, with the given options for the browser."""
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    contexts, errors = [], []

    def signed_in(**options):
        with store.writing() as connection:
            link = logins.new_link(connection, settings, users.create_user(connection, "admin", "admin").id)
        contexts.append(browser.new_context(base_url=f"http://127.0.0.1:{server.port}", **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        page.goto(link.removeprefix(settings.base_url))
        press(page, "Sign in")
        page.wait_for_url(lambda url: "/login" not in url)
        page.goto(f"/projects/{project.id}/")
        return page

    expect.set_options(timeout=20_000)
    yield signed_in
    for context in contexts:
        context.close()
    server.shutdown()
    server.server_close()
    assert [error for error in errors if "status of 409" not in str(error)] == []  # a conflict is a page of ours


@pytest.fixture
def report(store, project):
    """Stores a sample log's failure as if a new install had just sent it."""

    def send(name, evidence=None, **facets):
        event = read_log(log(name))[0]
        event = replace(
            event,
            id=uuid.uuid4().hex,
            time=datetime.now(timezone.utc),
            install=uuid.uuid4().hex,
            facets=event.facets | facets,
            evidence=evidence or event.evidence,
        )
        return store.add_events(project.id, [event])[0]

    return send


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def open_menu(page, label):
    page.locator(".menu > summary").filter(has_text=re.compile(rf"^{label}$")).click()


def choose(page, menu, value):
    open_menu(page, menu)
    page.locator(".menu[open] a").filter(has_text=value).click()
