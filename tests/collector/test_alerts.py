import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tensortriage_collector.settings import Settings, SettingsError
from tensortriage_collector.store import triage
from tensortriage_collector.store.schema import utc_now
from tensortriage_collector.upkeep import alerts
from tensortriage_collector.upkeep.alerts import Alerter
from tensortriage_core.event import ExceptionInfo, Issue
from tests.support.events import sample_event
from tests.support.fleet import failure, went
from tests.support.stores import database_url, open_store, postgres_url, project, store  # noqa: F401

# ruff: noqa: F811


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.messages.append(message)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.messages, server.status = [], 200
        server.settings = lambda **more: Settings(alert_urls=f"json://127.0.0.1:{server.server_port}", **more)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def titles(hook):
    return [message["title"].removeprefix("tensortriage: ") for message in hook.messages]


def test_a_new_group_and_its_regression_are_each_told_once(hook, store, project):
    alerter = Alerter(hook.settings(), store)
    for _ in range(2):
        store.add_events(project, [sample_event()])
        alerter.send_due()
    with store.writing() as connection:
        triage.resolve(connection, project, [1], "admin", "1.0")
    for _ in range(2):
        store.add_events(project, [sample_event(facets={"release": "1.1"})])
        alerter.send_due()
    assert titles(hook) == ["New group in sample", "Regression in sample"]
    assert hook.messages[0]["message"].endswith("Failure a (in awq)\nhttp://127.0.0.1:8300/projects/1/groups/1")


def test_a_spike_is_told_once(hook, store, project):
    alerter = Alerter(hook.settings(), store)
    store.add_events(project, [sample_event(time=utc_now() - timedelta(days=3))])
    alerter.send_due()
    for round_ in range(2):
        store.add_events(project, [sample_event(install=f"{round_}-{n}") for n in range(20)])
        alerter.send_due()
    assert titles(hook) == ["New group in sample", "Spike in sample"]


def test_of_several_collectors_one_sends(hook, open_store, store, project):
    store.add_events(project, [sample_event()])
    with ThreadPoolExecutor() as pool:
        list(pool.map(Alerter.send_due, [Alerter(hook.settings(), open_store()) for _ in range(4)]))
    assert titles(hook) == ["New group in sample"]


def test_past_the_hourly_limit_alerts_wait_and_go_out_together(monkeypatch, hook, store, project):
    alerter = Alerter(hook.settings(alerts_per_hour=1), store)
    for number in range(13):
        store.add_events(project, [sample_event(f"n{number}")])
        alerter.send_due(with_spikes=False)
    assert len(hook.messages) == 1
    monkeypatch.setattr(alerts, "utc_now", lambda: utc_now() + timedelta(minutes=61))
    alerter.send_due()
    assert titles(hook)[1:] == ["12 alerts"]
    assert "And 2 more" in hook.messages[1]["message"]


def test_an_alert_that_nobody_took_is_sent_again(hook, store, project):
    alerter = Alerter(hook.settings(), store)
    store.add_events(project, [sample_event()])
    for hook.status in 500, 200:
        alerter.send_due()
    assert titles(hook) == ["New group in sample"]


def test_a_sender_can_neither_mention_nor_link_and_old_issues_are_no_news(hook, store, project):
    hostile = ExceptionInfo("@everyone <!channel> [a](https://example.org)")
    imported = sample_event("b", issue=Issue("https://example.org/1"))
    store.add_events(project, [replace(sample_event(), exceptions=(hostile,)), imported])
    Alerter(hook.settings(), store).send_due()
    [message] = hook.messages
    line, _ = message["message"].split("\n")
    assert "everyone" in line
    assert not any(mark in line for mark in ("@", "<", "[", "://"))


def test_the_server_sends_in_the_background(monkeypatch, hook, store, project):
    monkeypatch.setattr(alerts, "INTERVAL_S", 0.02)
    with alerts.running(hook.settings(), store):
        store.add_events(project, [sample_event()])
        deadline = time.monotonic() + 30
        while not hook.messages and time.monotonic() < deadline:
            time.sleep(0.02)
    assert titles(hook) == ["New group in sample"]


def test_an_unknown_destination_is_refused_without_showing_it():
    with pytest.raises(SettingsError, match="ALERT_URLS: address 1") as refusal:
        Alerter(Settings(alert_urls="nonsense://hunter2"), None)
    assert "hunter2" not in str(refusal.value)


def test_apprise_is_not_loaded_without_a_destination():
    code = """
import sys
from tensortriage_collector import settings
from tensortriage_collector.upkeep import alerts
with alerts.running(settings.Settings(), None):
    sys.exit("apprise" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("address", [1, 2], ids=["same address", "another address"])
def test_one_sender_neither_uses_up_the_messages_nor_fills_one(hook, store, project, address):
    alerter = Alerter(hook.settings(alerts_per_hour=6), store)
    for number in range(20):
        store.add_events(project, [sample_event(f"spam{number}", install="loop", count=99)], address_key=1)
        alerter.send_due(with_spikes=False)
    assert len(hook.messages) == 3
    store.add_events(project, [sample_event("real", install="honest")], address_key=address)
    alerter.send_due(with_spikes=False)
    assert "Failure real" in hook.messages[3]["message"]


@pytest.mark.parametrize(("at_first", "expected"), [(3, ["New group"]), (1, ["New group", "Shared change"])])
def test_the_change_that_a_new_groups_installs_share_is_told_once(hook, store, project, at_first, expected):
    alerter = Alerter(hook.settings(), store)
    events = [failure("a", f"install-{it}", [went("brush", "1.0", "2.0")]) for it in range(4)]
    for batch in (events[:at_first], events[at_first:3], events[3:]):
        store.add_events(project, batch)
        alerter.send_due()
    assert titles(hook) == [f"{it} in sample" for it in expected]
    assert "It followed when brush went to 2.0 (3 of 3 installs, at 1 address)." in hook.messages[-1]["message"]
