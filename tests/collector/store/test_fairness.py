"""One sender cannot take what others need of any limit."""

import random
import time

import pytest
from sqlalchemy import func, select

from tensortriage_collector import queries
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.senders import address_key
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Stored
from tensortriage_collector.store.drops import recent_drops
from tensortriage_collector.store.schema import bodies, facts, projects, usage
from tensortriage_collector.upkeep.retention import run_retention
from tensortriage_core.event import ExceptionInfo, Frame
from tensortriage_core.wire import UsageCount, UsageReport
from tests.support.events import sample_event

HONEST = 20
HOSTILE_ADDRESS = 999

# The address of each honest install, and the install id of each of the hostile sender's requests.
DISGUISES = pytest.mark.parametrize(
    ("address_of", "id_of"),
    [(lambda n: n + 1, lambda n: f"new id {n}"), (lambda n: HOSTILE_ADDRESS, lambda n: "loop")],
    ids=["new ids at its own address", "one id at everybody's address"],
)


def honest(store, project, address_of):
    events = [sample_event(f"bug{n}", install=str(n), facets={"gpu": f"card {n}"}) for n in range(HONEST)]
    return events, [store.add_events(project, [one], address_key=address_of(n))[0] for n, one in enumerate(events)]


def hostile(store, project, id_of, count, fields=lambda n: {}):
    events = [sample_event(f"spam{n}", install=id_of(n), **fields(n)) for n in range(count)]
    return store.add_events(project, events, address_key=HOSTILE_ADDRESS)


def read(store, query):
    with store.reading() as connection:
        return set(connection.scalars(query))


def drops(store, project):
    with store.reading() as connection:
        return recent_drops(connection, project)


@DISGUISES
def test_new_groups_and_facet_values_are_left_for_others(open_store, project, address_of, id_of):
    store = open_store(new_groups_per_hour=120, max_facet_values=90)
    spam = hostile(store, project, id_of, 200, lambda n: {"facets": {"gpu": f"fake {n}"}})
    _, outcomes = honest(open_store(new_groups_per_hour=120, max_facet_values=90), project, address_of)
    assert all(isinstance(outcome, Stored) for outcome in outcomes)
    cells = queries.matrix(store, project, where=Filter(facets={"gpu": ["card 0", f"card {HONEST - 1}"]})).cells
    assert len(cells) == 2
    stored = sum(isinstance(outcome, Stored) for outcome in spam)
    assert drops(store, project) == {"new_groups": 200 - stored, "facet_values": stored // 4}


@DISGUISES
def test_the_size_limit_holds_against_bodies_that_each_show_a_group(open_store, project, address_of, id_of):
    def large(n):
        frames = tuple(Frame(chance.randbytes(140).hex(), "f") for _ in range(100))
        return {"exceptions": (ExceptionInfo("Error", "", frames),)}

    store, chance = open_store(rate_limit=False), random.Random(0)
    events, _ = honest(store, project, address_of)
    spam = hostile(store, project, id_of, 120, large)
    removed = run_retention(store, Settings(retention_mib=1))
    assert max(read(store, select(projects.c.stored_bytes))) <= 2**20
    assert read(store, select(facts.c.event_id).join(bodies)) >= {event.id for event in events}
    assert drops(store, project) == {"bodies": removed.bodies}
    assert queries.group_detail(store, project, spam[0].group_id).group.events == 1


@DISGUISES
@pytest.mark.parametrize("limit", ["max_facts", "max_groups"])
def test_older_facts_and_groups_outlast_a_flood(open_store, project, address_of, id_of, limit):
    store = open_store(rate_limit=False)
    events, _ = honest(store, project, address_of)
    hostile(store, project, id_of, 100)
    assert queries.summary(store, project).totals.events == 120
    run_retention(store, Settings(**{limit: 40}), time.time())
    assert read(store, select(facts.c.event_id)) >= {event.id for event in events}
    assert drops(store, project) == {limit.removeprefix("max_"): 82}
    assert queries.list_groups(store, project, Filter(facets={"os": [None]})).totals.events == 38


@DISGUISES
def test_usage_keeps_its_rate_and_its_room(store, project, address_of, id_of):
    for n in range(HONEST):
        counts = (UsageCount(phase="load", succeeded=19, failed=1),)
        store.add_usage(project, UsageReport(id="1", install=str(n), counts=counts), address_of(n))
    for n in range(10):
        counts = (UsageCount(phase="load", failed=10**6),) * 10
        store.add_usage(project, UsageReport(id=str(n), install=id_of(n), counts=counts), HOSTILE_ADDRESS)
    rate = queries.summary(store, project).rate
    assert (rate.failed, rate.attempts, rate.left_out) == (20 + 60, 400 + 60, 10**8 - 60)
    run_retention(store, Settings(max_facts=40))
    assert read(store, select(func.sum(usage.c.succeeded))) == {19 * HONEST}
    assert drops(store, project) == {"usage": 82}
    assert queries.summary(store, project).rate.left_out == 18 * 10**6 - 60


@pytest.mark.parametrize(
    ("installs", "failed", "attempts"),
    [
        ([(1, 5, 5000)], 5, 5000),
        ([(1, 1, 10), (2, 5, 30), (3, 0, 1)], 6, 41),
        ([(1, 1, 20), (2, 1000, 1000)], 61, 80),
        ([(1, 1, 20)] * 200 + [(2, 1000, 1000)], 260, 4060),
    ],
    ids=["alone", "ordinary", "one against one", "behind a proxy"],
)
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_only_an_outsize_sender_loses_weight(store, project, installs, failed, attempts):
    for number, (address, failures, total) in enumerate(installs):
        counts = (UsageCount(phase="load", succeeded=total - failures, failed=failures),)
        store.add_usage(project, UsageReport(id="r", install=str(number), counts=counts), address)
    rate = queries.summary(store, project).rate
    assert (rate.failed, rate.attempts) == (failed, attempts)


def test_an_address_key_depends_on_the_network_the_project_and_the_secret():
    same = [("s", 1, "2001:db8::1"), ("s", 1, "2001:db8::2")], [("s", 1, "192.0.2.1"), ("s", 1, "::ffff:192.0.2.1")]
    apart = [("s", 2, "192.0.2.1"), ("t", 1, "192.0.2.1"), ("s", 1, "192.0.2.2")]
    assert all(address_key(*one) == address_key(*other) for one, other in same)
    assert len({address_key(*asked) for asked in (*same[0], *same[1], *apart)}) == 5
