import random
import time
from datetime import datetime, timedelta, timezone

import pytest
from sqlalchemy import select

from tensortriage_collector import queries
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.errors import NotFound
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import triage
from tensortriage_collector.store.schema import projects
from tensortriage_collector.upkeep import retention
from tensortriage_collector.upkeep.retention import Removed, run_retention
from tensortriage_core.event import ExceptionInfo
from tensortriage_core.evidence import Evidence, Hardware
from tensortriage_core.wire import UsageCount, UsageReport
from tests.support.events import sample_event

NOON = datetime.now(timezone.utc).replace(hour=12) - timedelta(days=1)


def after_days(store, days, **settings):
    return run_retention(store, Settings(**settings), time.time() + days * 86_400)


def stored_ids(store, project, group):
    return [event.id for event in queries.list_events(store, project, group, limit=1000).events][::-1]


@pytest.fixture
def history(store, project):
    """Forty events of one group, from forty installs, of which three are special."""
    special = {
        7: {"facets": {"gpu": "A100"}},
        20: {"cause": "x"},
        21: {"cause": "x", "evidence": Evidence(hardware=Hardware())},
    }
    events = [sample_event(install=str(n), time=NOON + timedelta(seconds=n), **special.get(n, {})) for n in range(40)]
    return store.add_events(project, events)[0].group_id, events


def test_nothing_goes_before_its_time(store, history):
    assert after_days(store, 89) == Removed()


def test_old_bodies_go_but_not_the_first_latest_varied_or_samples(store, project, history):
    group, events = history
    before = queries.group_detail(store, project, group)
    assert after_days(store, 91) == Removed(bodies=36)
    assert stored_ids(store, project, group) == [events[n].id for n in (0, 7, 21, 39)]
    assert queries.group_detail(store, project, group) == before
    assert queries.neighbours(store, project, events[7].id).newer == events[21].id
    with pytest.raises(NotFound, match=f"expired. It still counts in group {group}"):
        queries.get_event(store, project, events[1].id)
    assert store.add_events(project, [events[1]])[0].duplicate
    assert after_days(store, 91) == Removed()


def test_totals_outlive_the_facts(store, project, history):
    store.add_usage(project, UsageReport(id="1", install="a", counts=(UsageCount(phase="load", succeeded=1),)))
    assert queries.summary(store, project).rate
    assert after_days(store, 402) == Removed(bodies=36, facts=36)
    [row] = queries.list_groups(store, project).groups
    assert (row.events, row.installs, queries.stats(store, project).events) == (40, 4, 40)
    assert queries.list_groups(store, project, Filter(facets={"gpu": [None]})).totals.events == 3
    assert queries.summary(store, project).rate is None
    assert after_days(store, 402) == Removed()


def test_facts_past_the_limit_go_oldest_first(store, project, history):
    group, events = history
    assert after_days(store, 0, max_facts=40) == Removed()
    after_days(store, 0, max_facts=20)
    assert stored_ids(store, project, group) == [event.id for event in (events[0], events[7], events[21], *events[24:])]
    assert after_days(store, 0, max_facts=20) == Removed()


def test_only_so_many_events_are_kept_for_their_variety(store, project):
    events = [sample_event(facets={"gpu": f"card {n}"}, time=NOON) for n in range(30)]
    group = store.add_events(project, events)[0].group_id
    after_days(store, 91)
    assert len(stored_ids(store, project, group)) == retention.MAX_SETUP_SAMPLES + 2


def test_the_oldest_bodies_go_until_the_project_fits(store, project):
    chance = random.Random(0)
    noise = [(ExceptionInfo("Error", chance.randbytes(2000).hex()),) for _ in range(1700)]
    events = [sample_event(exceptions=exceptions, time=NOON) for exceptions in noise]
    group = store.add_events(project, events)[0].group_id
    removed = after_days(store, 0, retention_mib=1)
    with store.reading() as connection:
        assert 0.94 < connection.scalar(select(projects.c.stored_bytes)) / 2**20 <= 0.95
    assert removed.bodies > 1000
    assert stored_ids(store, project, group) == [event.id for event in (events[0], *events[removed.bodies + 1 :])]
    assert queries.stats(store, project).events == 1700


def test_past_the_limit_silent_groups_go_unless_triaged(store, project):
    events = [sample_event(f"n{n}", time=NOON + timedelta(seconds=n)) for n in range(6)]
    ids = [stored.group_id for stored in store.add_events(project, events)]
    with store.writing() as connection:
        triage.add_note(connection, project, ids[0], "ada", "Keep this.")
    assert after_days(store, 0, max_groups=3).groups == 3
    assert {row.id for row in queries.list_groups(store, project).groups} == {ids[0], *ids[4:]}
