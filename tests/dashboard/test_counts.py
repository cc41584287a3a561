"""What the pages say when their counts are cut short, or not ready."""

import time
from datetime import datetime, timedelta, timezone

from tensortriage_collector.counting import cache, loading
from tensortriage_collector.settings import FACT_BYTES, Settings
from tensortriage_collector.upkeep.retention import run_retention
from tests.support.events import sample_event

NOW = datetime.now(timezone.utc).replace(microsecond=0)


def test_pages_say_from_when_they_are_complete(store, project, with_token):
    events = [sample_event(time=NOW - timedelta(days=days), facets={"gpu": "A100"}) for days in range(40, 0, -1)]
    group = store.add_events(project.id, events)[0].group_id
    client, base = with_token(), f"/projects/{project.id}/"
    assert "complete from" not in client.get(base).text
    run_retention(store, Settings(max_facts=20), time.time())
    for page in "", "?since=30d", "matrix", f"groups/{group}", "facets/gpu/A100":
        assert "complete from" in client.get(base + page).text, page
    assert "complete from" not in client.get(base + "?since=7d").text
    listed = client.get(f"/api/v1{base}groups").json
    assert listed["totals"]["events"] == 40
    since = datetime.fromisoformat(listed["complete_from"].replace("Z", "+00:00"))
    later = client.get(f"/api/v1{base}groups", query_string={"since": since.isoformat()}).json
    assert (later["totals"]["events"], later["complete_from"]) == (sum(it.time >= since for it in events), None)
    assert "19 facts" in client.get(base + "settings").text


def test_the_disk_budget_bounds_the_facts():
    assert Settings(facts_mib=1).most_facts == 2**20 // FACT_BYTES
    assert Settings().most_facts > 100_000_000


def test_a_page_shows_the_progress_of_a_rebuild_and_reloads_itself(store, project, with_token, monkeypatch):
    monkeypatch.setattr(loading, "STEP", 10)
    monkeypatch.setattr(cache, "CATCH_UP_S", 0)
    store.add_events(project.id, [sample_event() for _ in range(25)])
    answer = with_token().get(f"/projects/{project.id}/")
    assert (answer.status_code, answer.headers["Refresh"]) == (503, "5")
    assert "% done" in answer.text
