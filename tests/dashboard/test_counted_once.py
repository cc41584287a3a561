"""What arrives late, or twice in two shapes, counts once and reopens nothing."""

from datetime import datetime, timedelta, timezone

import pytest

from tests.support.envelopes import envelope, sentry_event
from tests.support.paths import FOUNDING_LOGS

BASE = "/api/v1/projects/1"
LOG = """\
Traceback (most recent call last):
  File "C:\\Users\\{user}\\app\\main.py", line 3, in <module>
    load()
  File "C:\\Users\\{user}\\app\\venv\\Lib\\site-packages\\awq\\models\\base.py", line 8, in load
    raise RuntimeError(problem)
RuntimeError: The weights are missing
"""


@pytest.fixture
def paste(api, project):
    return lambda text: api.post(f"{BASE}/logs", data=text.encode()).json["events"][0]


def resolve(api, group_id):
    api.post(f"{BASE}/triage", json={"action": "resolve", "group_ids": [group_id]})


def test_an_old_event_keeps_its_time_and_reopens_nothing(api, client, project):
    url = f"/api/1/envelope/?sentry_key={api.get(f'{BASE}/keys').json['keys'][0]['key']}"
    client.post(url, data=envelope(sentry_event()))
    resolve(api, 1)
    then = datetime.now(timezone.utc) - timedelta(days=200)
    late = client.post(url, data=envelope(sentry_event(timestamp=then.timestamp()))).json["id"]
    assert api.get(f"{BASE}/events/{late}").json["time"].startswith(then.date().isoformat())
    assert [(group["status"], group["events"]) for group in api.get(f"{BASE}/groups").json["groups"]] == [
        ("resolved", 2)
    ]


@pytest.mark.parametrize("path", sorted(FOUNDING_LOGS.glob("*.txt")), ids=lambda path: path.stem)
def test_a_log_that_is_pasted_a_little_differently_counts_once(api, paste, path):
    log = path.read_text(encoding="utf-8")
    first = paste(log)
    resolve(api, first["group_id"])
    for again in (
        f"It crashed again:\n```\n{log}\n```\nAny idea?",
        log.replace("\n", "  \r\n"),
        f"{log}\nPress any key",
    ):
        assert paste(again) == first | {"duplicate": True}
    assert api.get(f"{BASE}/groups/{first['group_id']}").json["group"]["status"] == "resolved"


def test_another_users_log_or_a_later_run_counts_again(paste):
    ada, bo = LOG.format(user="ada"), LOG.format(user="bo")
    logs = [f"2026-11-01 10:00:00 Starting\n{ada}", bo, f"2026-11-02 09:00:00 Starting\n{ada}", ada]
    assert [paste(log)["duplicate"] for log in logs] == [False, False, False, True]
