import math
import random
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest

from tensortriage_collector import queries
from tensortriage_collector.counting import loading
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.errors import Invalid, NotFound
from tensortriage_collector.queries.contrast import fisher_p_value
from tensortriage_collector.store import merging, triage
from tensortriage_collector.store.results import Rate, Share
from tensortriage_core.event import Issue, Signature
from tensortriage_core.evidence import Evidence, Hardware
from tensortriage_core.wire import UsageCount, UsageReport
from tests.support.events import sample_event


def ago(**span):
    return datetime.now(timezone.utc) - timedelta(**span)


def names(page):
    return [row.title.split()[-1] for row in page.groups]


def test_an_empty_project_answers_every_query(store, project):
    assert queries.list_groups(store, project, Filter(facets={"gpu": ["A100"]}, search="x"), sort="recent").groups == ()
    assert set(queries.facet_counts(store, project).facets.values()) == {()}
    assert queries.matrix(store, project).cells == ()
    assert queries.summary(store, project).totals.events == queries.stats(store, project).events == 0
    assert queries.spikes(store, project) == list(queries.group_samples(store, project)) == []


def test_each_order_ranks_by_its_own_measure(store, project):
    events = [sample_event("wide", install=str(n), time=ago(days=10)) for n in range(5)]
    events += [sample_event("loud", install="1", count=50, time=ago(days=30))]
    events += [sample_event("rising", install=str(n), time=ago(days=1)) for n in range(3)]
    store.add_events(project, [*events, sample_event("latest", install="1")])
    assert {
        sort: names(queries.list_groups(store, project, sort=sort))
        for sort in ("installs", "events", "recent", "growth")
    } == {
        "installs": ["wide", "rising", "loud", "latest"],
        "events": ["loud", "wide", "rising", "latest"],
        "recent": ["latest", "rising", "wide", "loud"],
        "growth": ["rising", "latest", "loud", "wide"],
    }


@pytest.mark.parametrize("sort", ["installs", "growth"])
def test_paging_gives_each_group_once_while_new_ones_arrive(store, project, sort):
    store.add_events(project, [sample_event(f"n{n % 7}", install=str(n), time=ago(days=n)) for n in range(16)])
    expected, seen, cursor = names(queries.list_groups(store, project, sort=sort)), [], None
    while cursor or not seen:
        page = queries.list_groups(store, project, sort=sort, limit=2, cursor=cursor)
        seen, cursor = seen + names(page), page.next
        store.add_events(project, [sample_event(f"new{len(seen)}", install=str(n)) for n in range(9)])
    assert seen == expected


def test_filters_take_any_spelling_and_unknown(store, project):
    known = sample_event("known", facets={"gpu": "RTX 3050", "vram": "6 GB", "architecture": "LlamaForCausalLM"})
    store.add_events(project, [known, sample_event("bare", time=ago(days=3))])

    def found(**parts):
        return names(queries.list_groups(store, project, Filter(**parts)))

    assert found(facets={"gpu": ["NVIDIA GeForce RTX 3050"], "vram": ["6gb"], "os": []}) == ["known"]
    assert found(facets={"gpu": [None]}) == found(until=ago(days=1)) == ["bare"]
    assert found(facets={"gpu": ["rtx 3050"], "architecture": ["llamaforcausallm"]}) == ["known"]
    assert found(facets={"vram": ["lots"]}) == found(since=ago(days=-40_000)) == found(until=ago(days=40_000)) == []


def test_bad_arguments_are_named(store, project):
    for keywords in (
        {"where": Filter(facets={"colour": ["red"]})},
        {"where": Filter(status="closed")},
        {"where": Filter(search="x" * 200_001)},
        {"sort": "name"},
        {"limit": 0},
        {"cursor": "1_2"},
        {"cursor": "1_2_" + "9" * 30},
    ):
        with pytest.raises(Invalid):
            queries.list_groups(store, project, **keywords)
    with pytest.raises(Invalid):
        queries.matrix(store, project, "gpu", "gpu")
    for missing in (lambda: queries.list_groups(store, 2**70), lambda: queries.get_event(store, project, "\x00")):
        with pytest.raises(NotFound):
            missing()


def test_loading_in_many_steps_gives_the_same_counts(store, open_store, project, monkeypatch):
    events = [sample_event(f"n{n % 3}", install=str(n % 280), facets={"gpu": f"card {n % 270}"}) for n in range(300)]
    store.add_events(project, events)
    whole = queries.list_groups(store, project), queries.matrix(store, project)
    monkeypatch.setattr(loading, "STEP", 50)
    stepwise = open_store()
    assert (queries.list_groups(stepwise, project), queries.matrix(stepwise, project)) == whole
    assert (whole[0].totals.installs, len(whole[1].rows), whole[1].rows_left_out) == (280, 30, 240)


def test_a_group_shows_causes_releases_and_issues(store, project):
    rich = sample_event(cause="x/1", evidence=Evidence(hardware=Hardware()), facets={"release": "1.10"})
    issue = Issue("https://example.org/issues/7", "It crashes", 7)
    others = [
        sample_event(cause="x/1", facets={"release": "1.9"}),
        sample_event(cause="x/2", issue=issue, time=ago(days=1)),
        sample_event(count=5, issue=Issue("javascript:alert(1)")),
    ]
    group = store.add_events(project, [rich, *others])[0].group_id
    detail = queries.group_detail(store, project, group)
    assert [(cause.id, cause.events, cause.sample) for cause in detail.causes] == [
        (None, 5, others[2]),
        ("x/1", 2, rich),
        ("x/2", 1, others[1]),
    ]
    assert detail.group.cause == "x/1"
    assert detail.releases == (Share("1.9", 1), Share("1.10", 1), Share(None, 6))
    assert [(day.day, day.events) for day in detail.days[-2:]] == [(ago(days=1).date(), 1), (ago().date(), 7)]
    assert [(link.url, link.title, link.imported) for link in detail.links] == [(issue.url, issue.title, True)]
    assert detail.signatures == (rich.signature,)


def test_similar_groups_are_suggested_best_first(store, project):
    texts = [
        "KeyError: qweight missing from checkpoint | awq load",
        "KeyError: qweight missing from checkpoint | vllm fetch",
        "KeyError: qweight missing from checkpoint | awq fuse",
        "OSError: disk is full | awq load",
    ]
    events = [sample_event(signature=Signature(1, text, (text,))) for text in texts]
    ids = [stored.group_id for stored in store.add_events(project, events)]
    assert [similar.group.id for similar in queries.group_detail(store, project, ids[0]).similar] == [ids[2], ids[1]]
    with store.writing() as connection:
        merging.merge(connection, project, [ids[0], ids[2]], "ada")
    assert [similar.group.id for similar in queries.group_detail(store, project, ids[0]).similar] == [ids[1]]


def test_events_are_paged_and_linked_by_time(store, project):
    events = [sample_event(time=ago(hours=n), facets={"os": "Linux"} if n % 2 else {}) for n in range(7)]
    group = store.add_events(project, [*random.Random(0).sample(events, 7), sample_event("other")])[0].group_id
    first = queries.list_events(store, project, group, limit=4)
    second = queries.list_events(store, project, group, limit=3, cursor=first.next)
    assert ([*first.events, *second.events], second.next) == (events, None)
    assert list(queries.list_events(store, project, group, Filter(facets={"os": ["linux"]})).events) == events[1::2]
    sides = [queries.neighbours(store, project, events[n].id) for n in (0, 3, 6)]
    assert [(side.newer, side.older) for side in sides] == [
        (None, events[1].id),
        (events[2].id, events[4].id),
        (events[5].id, None),
    ]
    assert {found.id: event for found, event in queries.group_samples(store, project)}[group] == events[0]


def test_rates_come_from_usage_alone(store, project):
    store.add_events(project, [sample_event(facets={"gpu": "RTX 3050", "format": "awq"}, count=500)])
    failing = UsageCount(phase="load", gpu="NVIDIA GeForce RTX 3050", format="AWQ", succeeded=6, failed=2)
    healthy = UsageCount(phase="generate", gpu="A100", format="awq", succeeded=90, failed=-4)
    report = UsageReport(id="1", install="one", counts=(failing, healthy))
    sent = [report, report, replace(report, install="two", counts=(failing,))]
    assert [store.add_usage(project, each) for each in sent] == [True, False, True]
    found = queries.matrix(store, project, where=Filter(status="open"))
    assert [(cell.row, cell.events, cell.rate) for cell in found.cells] == [
        ("RTX 3050", 500, Rate(failed=4, attempts=16, installs=2)),
        ("A100", 0, Rate(failed=0, attempts=90, installs=1)),
    ]
    assert queries.summary(store, project, Filter(facets={"phase": ["generate"]})).rate.attempts == 90
    assert queries.matrix(store, project, "gpu", "os").rate is None
    assert queries.matrix(store, project, where=Filter(facets={"os": [None]})).rate is None


def contrasts_of(store, project, here, elsewhere):
    """Each dict of facets is one install."""
    events = [sample_event("here", install=f"h{n}", facets=facets) for n, facets in enumerate(here)]
    events += [sample_event("elsewhere", install=f"e{n}", facets=facets) for n, facets in enumerate(elsewhere)]
    return queries.group_detail(store, project, store.add_events(project, events)[0].group_id).contrasts


def card(name, size, **more):
    return {"gpu": name, "vram": f"{size} GB", **more}


def test_small_cards_are_one_trait_and_its_shadows_are_left_out(store, project):
    here = [card("GTX 1650", 4)] * 9 + [card("RTX 3050", 6)] * 11 + [card("RTX 4090", 24)] * 2 + [{}] * 9
    elsewhere = [card("GTX 1650", 4), card("RTX 3050", 6)] * 7 + [card("RTX 3060", 12), card("RTX 4090", 24)] * 43
    [found] = contrasts_of(store, project, here, elsewhere)
    assert (found.label, found.here, found.here_total, found.elsewhere, found.elsewhere_total) == (
        "6 GB or less",
        20,
        22,
        14,
        100,
    )


def test_independent_traits_are_both_reported(store, project):
    elsewhere = [{"os": os, "format": format} for os in ("Windows", "Linux") for format in ("awq", "gguf", "gptq")]
    found = contrasts_of(store, project, [{"os": "Windows", "format": "awq"}] * 30, elsewhere * 20)
    assert [contrast.label for contrast in found] == ["awq", "Windows"]


def test_chance_and_one_crash_loop_set_nothing_apart(store, project):
    chance = random.Random(0)
    machines = [
        {name: f"{name} {chance.randrange(4)}" for name in ("gpu", "os", "format", "torch", "driver")}
        for _ in range(220)
    ]
    store.add_events(project, [sample_event("here", install="loop", facets={"gpu": "A100"}) for _ in range(50)])
    assert contrasts_of(store, project, machines[:20], machines[20:]) == ()


@pytest.mark.parametrize(
    "table", [(3, 4, 1, 4), (10, 12, 14, 100), (5, 5, 0, 5), (0, 5, 3, 9), (700, 1000, 6500, 10_000)]
)
def test_the_exact_test_equals_its_definition(table):
    here, here_total, elsewhere, elsewhere_total = table
    holders = here + elsewhere
    ways = sum(
        math.comb(here_total, n) * math.comb(elsewhere_total, holders - n)
        for n in range(here, min(holders, here_total) + 1)
    )
    assert fisher_p_value(*table) == pytest.approx(ways / math.comb(here_total + elsewhere_total, holders))


def test_a_spike_is_far_above_its_own_usual_hour(store, project):
    def now(name, installs, count=1):
        return [sample_event(name, install=str(n), count=count) for n in range(installs)]

    events = [sample_event(name, time=ago(days=3)) for name in ("spread", "server", "ignored", "few")]
    events += [
        sample_event("steady", install=str(n), time=ago(hours=hour + 1.5)) for hour in range(5) for n in range(6)
    ]
    events += now("spread", 6) + now("server", 1, 500) + now("steady", 8) + now("new", 9) + now("few", 3)
    ignored = store.add_events(project, events + now("ignored", 9))[-1].group_id
    with store.writing() as connection:
        triage.ignore(connection, project, [ignored], "ada")
    assert [spike.group.title.split()[-1] for spike in queries.spikes(store, project)] == ["spread", "server"]


def test_the_heat_map_shows_a_rare_gpu_that_fails_most(store, project):
    counts = [UsageCount(phase="load", gpu=f"card {n}", succeeded=1000 - n, failed=n < 30) for n in range(50)]
    counts += [
        UsageCount(phase="load", gpu="worst", format="awq", succeeded=5, failed=35),
        UsageCount(phase="load", gpu="bad", succeeded=90, failed=10),
        UsageCount(phase="load", gpu="hardly tried", failed=2),
    ]
    for number, count in enumerate(counts):
        store.add_usage(project, UsageReport(id="r", install=f"install {number}", counts=(count,)))
    found = queries.matrix(store, project)
    assert (found.rows[30:], found.rows_left_out) == (("worst", "bad"), 21)
