import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timezone
from itertools import islice

import pytest
from sqlalchemy import event as engine_events
from sqlalchemy import func, select
from sqlalchemy.engine import Engine

from tensortriage_collector import queries
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.errors import NotFound
from tensortriage_collector.store import Failed, Stored, StoreUnavailable, erasure, merging, triage
from tensortriage_collector.store.projects import create_project, delete_project
from tensortriage_collector.store.schema import group_keys, metadata, parts
from tensortriage_collector.store.writing import grouping, writer
from tensortriage_collector.store.writing.batch import Batch
from tensortriage_core.event import Issue
from tensortriage_core.evidence import Evidence, Sampling, Software, StepRange
from tensortriage_core.logs import read_log
from tests.support.events import sample_event
from tests.support.paths import FOUNDING_LOGS


def add(store, project, *arguments, **fields):
    return store.add_events(project, [sample_event(*arguments, **fields)])[0]


def rows_in(store, table):
    with store.reading() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_real_events_come_back_as_they_went_in(store, project):
    events = [read_log(path.read_bytes())[0] for path in sorted(FOUNDING_LOGS.glob("*.txt"))]
    outcomes = store.add_events(project, events)
    assert len({stored.group_id for stored in outcomes}) == 5
    assert [queries.get_event(store, project, event.id).event for event in events] == events


def test_nan_infinity_and_settings_keep_their_values(store, project):
    settings = {"do_sample": True, "top_k": 1, "temperature": 1.0, "sampler": "euler"}
    sampling = Sampling(settings=settings, steps=(StepRange(step=1, min=-math.inf, max=math.nan),))
    event = sample_event(evidence=Evidence(sampling=sampling, software=Software(packages={"torch": "2.4.0"})))
    store.add_events(project, [event])
    assert repr(queries.get_event(store, project, event.id).event) == repr(event)


def test_a_resent_event_counts_once(store, open_store, project):
    event = sample_event(count=7)
    first, again = store.add_events(project, [event, event])
    [elsewhere] = open_store().add_events(project, [event])
    assert first == Stored(event_id=event.id, group_id=first.group_id, new_group=True)
    assert again == elsewhere == Stored(event_id=event.id, group_id=first.group_id, duplicate=True)
    assert queries.stats(store, project).events == 7


def test_an_event_joins_its_first_known_key_and_never_merges(store, project):
    one, two = add(store, project, keys=["one"]), add(store, project, keys=["two"])
    assert add(store, project, keys=["new", "two", "one"]).group_id == two.group_id
    assert add(store, project, keys=["new"]).group_id == two.group_id
    assert add(store, project, keys=["one"]).group_id == one.group_id != two.group_id


def test_a_later_signature_version_keeps_groups_status_and_merges(store, project):
    old, other = add(store, project, keys=["v1-a"]), add(store, project, keys=["v1-b"])
    with store.writing() as connection:
        merging.merge(connection, project, [other.group_id], "ada", into=old.group_id)
        triage.ignore(connection, project, [old.group_id], "ada")
    event = sample_event(keys=["v2-b", "v1-b"])
    store.add_events(project, [replace(event, signature=replace(event.signature, version=2))])
    assert add(store, project, keys=["v2-b"]).group_id == old.group_id
    detail = queries.group_detail(store, project, old.group_id)
    assert (detail.group.status, detail.group.events) == ("ignored", 4)
    assert [signature.version for signature in detail.signatures] == [1, 1, 2]


def test_a_group_learns_only_so_many_keys(store, project, monkeypatch):
    monkeypatch.setattr(grouping, "MAX_KEYS", 3)
    outcomes = store.add_events(project, [sample_event(keys=[f"own-{n}", "shared"]) for n in range(9)])
    assert len({stored.group_id for stored in outcomes}) == 1
    assert rows_in(store, group_keys) == 3


def test_events_share_their_stack_and_packages(store, project):
    evidence = Evidence(software=Software(packages={"torch": "2.4.0"}))
    store.add_events(project, [sample_event(evidence=evidence) for _ in range(5)])
    assert rows_in(store, parts) == 2


@pytest.mark.parametrize(
    "fault",
    [{"signature": None}, {"install": "\ud800"}, {"facets": {"gpu": ["no text"]}}, {"id": object()}],
    ids=lambda fault: next(iter(fault)),
)
def test_one_bad_event_fails_alone(store, project, fault):
    events = [sample_event("a"), sample_event("b"), replace(sample_event("c"), **fault), sample_event("b")]
    outcomes = store.add_events(project, events)
    assert [type(outcome) for outcome in outcomes] == [Stored, Stored, Failed, Stored]
    assert [row.events for row in queries.list_groups(store, project, sort="events").groups] == [2, 1]


def test_wild_clocks_and_counts_are_held_in_range(store, project):
    add(store, project, time=datetime(9999, 1, 1, tzinfo=timezone.utc), count=2**62)
    add(store, project, time=datetime(1, 1, 2, tzinfo=timezone.utc), count=-5)
    [row] = queries.list_groups(store, project).groups
    assert row.events == 1_000_001
    assert row.first_seen.year == 1970
    assert row.last_seen <= datetime.now(timezone.utc)


def test_reports_and_senders_without_an_id_count_as_installs(store, project):
    issue = Issue("https://example.org/issues/1")
    events = [sample_event("pasted", source="log") for _ in range(3)]
    events += [sample_event("issue", source="log", issue=issue) for _ in range(3)]
    events += [sample_event("sdk", source="sentry", facets={"os": os}) for os in ("Linux", "Linux", "Windows")]
    store.add_events(project, events)
    installs = {row.title.split()[-1]: row.installs for row in queries.list_groups(store, project).groups}
    assert installs == {"pasted": 3, "issue": 1, "sdk": 2}


def test_a_sender_without_an_install_id_leaves_new_groups_for_others(open_store, project):
    store = open_store(new_groups_per_hour=20)
    noisy = store.add_events(project, [sample_event(f"noisy{n}", install=None) for n in range(30)])
    assert sum(isinstance(outcome, Stored) for outcome in noisy) == 10
    assert add(store, project, "other", install="quiet").new_group


def test_a_frozen_database_holds_only_the_thread_that_writes(store, project, monkeypatch):
    entered, thawed, write = threading.Event(), threading.Event(), Batch.write

    def write_once_thawed(batch, entries):
        entered.set()
        thawed.wait(60)
        return write(batch, entries)

    monkeypatch.setattr(Batch, "write", write_once_thawed)
    monkeypatch.setattr(writer, "STUCK_S", 0.05)
    late = sample_event("late")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(add, store, project, "first")
        assert entered.wait(60)
        with pytest.raises(StoreUnavailable):
            store.add_events(project, [late])
        thawed.set()
    assert first.result().new_group
    assert store.add_events(project, [late])[0].new_group


def test_new_groups_have_an_hourly_quota(open_store, project):
    store = open_store(new_groups_per_hour=20)
    noisy = store.add_events(project, [sample_event(f"noisy{n}", install="noisy") for n in range(30)])
    others = store.add_events(project, [sample_event(f"other{n}", install=str(n)) for n in range(30)])
    assert [sum(isinstance(outcome, Stored) for outcome in batch) for batch in (noisy, others)] == [2, 18]
    assert others[-1].retry_after_s == 60
    assert isinstance(add(store, project, "other0"), Stored)
    assert store.add_events(project, [sample_event("pasted")], quota=False)[0].new_group
    assert add(open_store(new_groups_per_hour=20, rate_limit=False), project, "lifted").new_group


def test_values_past_the_limit_count_as_other_until_room_is_freed(open_store, project):
    one, two = open_store(max_facet_values=3), open_store(max_facet_values=3)
    spam = [add((one, two)[n % 2], project, "spam", install=str(n), facets={"gpu": f"card {n}"}) for n in range(6)]
    gpus = queries.facet_counts(one, project).facets["gpu"]
    assert {share.value: share.events for share in gpus} == {"card 0": 1, "card 1": 1, "card 2": 1, "(other)": 3}
    with two.writing() as connection:
        erasure.delete_groups(connection, project, [spam[0].group_id])
    add(one, project, facets={"gpu": "A100"})
    assert queries.list_groups(one, project, Filter(facets={"gpu": ["A100"]})).totals.events == 1


def test_projects_share_nothing(store, project):
    with store.writing() as connection:
        other = create_project(connection, "other").id
    event = sample_event(facets={"gpu": "A100"}, cause="x", issue=Issue("https://example.org/1"))
    [ours], [theirs] = store.add_events(project, [event]), store.add_events(other, [event])
    assert theirs.new_group
    with pytest.raises(NotFound):
        queries.group_detail(store, other, ours.group_id)
    with store.writing() as connection:
        delete_project(connection, project)
    assert queries.get_event(store, other, event.id).group_id == theirs.group_id
    with pytest.raises(NotFound):
        store.add_events(project, [event])
    with store.writing() as connection:
        delete_project(connection, other)
    assert [table.name for table in metadata.sorted_tables if rows_in(store, table)] == []


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("size", [1, 6, 40])
def test_the_work_of_a_write_does_not_grow_with_the_store(store, project, size):
    serial, steps = iter(range(10_000)), []

    def instructions_for(count):
        events = [
            sample_event(f"n{n % 3}", facets={"gpu": str(n % 40), "os": str(n // 40)}) for n in islice(serial, count)
        ]
        steps.clear()
        store.add_events(project, events)
        return len(steps)

    instructions_for(80)
    with store.writing() as connection:
        connection.connection.set_progress_handler(lambda: steps.append(1), 10)
    few, _, many = instructions_for(size), instructions_for(600), instructions_for(size)
    assert 0 < many < 1.3 * few


def test_waiting_requests_share_a_commit(store, project):
    commits, arrived = [], threading.Semaphore(0)

    def count_commit(connection):
        commits.append(connection)

    def send(_):
        arrived.release()
        return add(store, project)

    engine_events.listen(Engine, "commit", count_commit)
    try:
        with ThreadPoolExecutor(16) as pool:
            with store.writing() as connection:
                erasure.erase_install(connection, project, "nobody")  # holds the project while the requests gather
                outcomes = pool.map(send, range(16))
                for _ in range(16):
                    arrived.acquire()
                threading.Event().wait(0.2)
            assert sum(stored.new_group for stored in outcomes) == 1
    finally:
        engine_events.remove(Engine, "commit", count_commit)
    assert len(commits) < 8
    assert queries.stats(store, project).events == 16


def test_racing_collectors_make_each_group_once_with_exact_counts(store, open_store, project):
    stores, start = [store, open_store(), open_store()], threading.Barrier(6)
    shared = [sample_event("shared") for _ in range(10)]

    def send(worker):
        start.wait()
        outcomes = []
        for step in range(10):
            names = [f"race{step}", f"race{9 - step}"][:: 1 if worker % 2 else -1]
            events = [sample_event(name, install=str(worker), facets={"gpu": name}) for name in names]
            outcomes += stores[worker % 3].add_events(project, [*events, shared[step]])
            queries.list_groups(store, project)
        return outcomes

    with ThreadPoolExecutor(6) as pool:
        outcomes = [outcome for batch in pool.map(send, range(6)) for outcome in batch]
    assert (sum(stored.new_group for stored in outcomes), sum(stored.duplicate for stored in outcomes)) == (11, 50)
    rows = queries.list_groups(store, project).groups
    assert [(row.events, row.installs) for row in rows] == [(12, 6)] * 10 + [(10, 1)]
