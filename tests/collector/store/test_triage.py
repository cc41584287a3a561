from datetime import datetime, timedelta, timezone

import pytest
from sqlalchemy import select

from tensortriage_collector import queries
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.errors import Invalid, NotFound, Outdated
from tensortriage_collector.fixes.maintainer_fixes import create_fix, list_fixes
from tensortriage_collector.store import erasure, merging, projects, triage
from tensortriage_collector.store.codec import zstd
from tensortriage_collector.store.releases import holds_fix, in_order
from tensortriage_collector.store.schema import bodies, facet_values, metadata, parts
from tensortriage_collector.store.search.finding import find_groups
from tensortriage_core.evidence import Evidence, Hardware
from tensortriage_core.wire import UsageCount, UsageReport
from tests.support.events import sample_event

NOW = datetime.now(timezone.utc)


@pytest.fixture
def add(store, project):
    def add_one(name="a", release=None, **fields):
        event = sample_event(name, **({"facets": {"release": release}} if release else {}), **fields)
        return store.add_events(project, [event])[0]

    return add_one


@pytest.fixture
def do(open_store, project):
    """Runs a change as another process would, so that the first one's caches are put to the test."""
    other = open_store()

    def change(function, *arguments, **keywords):
        with other.writing() as connection:
            return function(connection, project, *arguments, **keywords)

    return change


@pytest.mark.parametrize(
    ("release", "resolved_in", "expected"),
    [
        ("1.10.0", "1.9.0", True),
        ("1.9", "1.9.0", True),
        ("1.9.0rc1", "1.9.0", False),
        ("v0.3.9", "0.3.10", False),
        ("my-ui@2.0.0", "v1.9", True),
        ("my-ui-1.8.0", "1.9", False),
        ("1.9.0-3-g1f2e3d4", "1.9.0", True),
        ("2.1.0+cu121", "2.1.0", True),
        ("b999", "b4500", False),
        ("1.10.0-3-g1f2e3d4", "1.10.0-9-gaaaaaaa", False),
        ("1.10.0-12-g0000000", "1.10.0-9-gaaaaaaa", True),
        ("1.10.0", "1.10.0-9-gaaaaaaa", False),
        ("2.0.0-nightly.20261101", "2.0.0", False),
        ("2.0.0-nightly.20261101", "2.0.0-nightly.20261030", True),
        ("2.0.0-beta.10", "2.0.0-beta.9", True),
        ("2.0.0-rc.1", "2.0.0-beta.9", True),
        ("2.0.0-portable", "2.0.0", True),
        ("2026-11-30", "2026-12-02", False),
        ("2026.12.2", "2026-12-02", True),
        ("nightly-20261130", "nightly-20261202", False),
        ("1." + "9" * 90, "1.0", True),
    ],
)
def test_versions_are_compared_as_versions(release, resolved_in, expected):
    assert holds_fix(release, resolved_in, NOW, {}) is expected


def test_other_names_are_compared_by_when_they_first_reported():
    seen = {"9999999": NOW - timedelta(days=2), "1f2e3d4": NOW - timedelta(days=1), "nightly": NOW + timedelta(days=1)}
    assert [holds_fix(release, "1f2e3d4", NOW, seen) for release in seen] == [False, True, True]
    assert [holds_fix(release, "unreleased", NOW, seen) for release in seen] == [False, False, True]
    assert in_order(["main", "1.10", "abc", "1.9"]) == ["1.9", "1.10", "main", "abc"]


def test_only_the_fixed_release_or_a_later_one_regresses(store, project, add, do):
    group = add(release="1.4.0").group_id
    do(triage.resolve, [group], "ada", "1.10.0")
    older, unknown = add(release="1.9.0"), add()
    assert (older.regression, older.fixed_in, unknown.regression, unknown.fixed_in) == (False, "1.10.0", False, None)
    assert queries.get_group(store, project, group).status == "resolved"
    assert [add(release="1.10.0").regression for _ in range(2)] == [True, False]
    [row] = queries.list_groups(store, project, Filter(status="regressed")).groups
    assert (row.status, row.regressed, row.resolved_in) == ("open", True, None)
    history = queries.group_detail(store, project, group).history
    assert [(line.actor, line.action, line.detail) for line in history] == [
        (None, "regressed", "1.10.0"),
        ("ada", "resolved", "1.10.0"),
    ]


def test_late_resent_and_ignored_events_do_not_regress(store, project, add, do):
    first = add(id="1" * 32)
    do(triage.resolve, [first.group_id], "ada")
    assert not add(time=NOW - timedelta(hours=1)).regression
    assert not add(id="1" * 32).regression
    assert add().regression
    do(triage.ignore, [first.group_id], "ada")
    assert not add().regression
    group = queries.get_group(store, project, first.group_id)
    assert (group.status, group.regressed) == ("ignored", False)


def test_each_change_is_in_the_history_once(store, project, add, do):
    ids = [add("a").group_id, add("b").group_id]
    for _ in range(2):
        do(triage.ignore, ids, "ada")
        do(triage.assign, ids[:1], "ada", "bo")
        do(triage.add_link, ids[0], "ada", "https://example.org/7", "Upstream")
    do(triage.reopen, ids, "bo")
    do(triage.add_note, ids[0], "bo", "Seen\r\non <b>two</b> cards\x00")
    detail = queries.group_detail(store, project, ids[0])
    assert [line.action for line in detail.history] == ["noted", "reopened", "linked", "assigned", "ignored"]
    assert detail.history[0].detail == "Seen\non <b>two</b> cards\ufffd"
    assert [(link.title, link.imported) for link in detail.links] == [("Upstream", False)]
    assert [row.id for row in queries.list_groups(store, project, Filter(assignee="bo")).groups] == ids[:1]
    do(triage.remove_link, ids[0], "ada", "https://example.org/7")
    assert queries.group_detail(store, project, ids[0]).links == ()


def test_a_bad_change_is_refused_whole(store, project, add, do):
    group = add().group_id
    refusals = [
        (NotFound, triage.resolve, [group, 999], "ada"),
        (NotFound, triage.resolve, [2**70], "ada"),
        (Invalid, triage.resolve, [], "ada"),
        (Invalid, triage.add_note, group, "ada", " "),
        (Invalid, triage.add_link, group, "ada", "javascript:alert(1)"),
        (Invalid, merging.merge, [group, group], "ada"),
        (Invalid, merging.unmerge, group, "ada"),
    ]
    for error, *change in refusals:
        with pytest.raises(error):
            do(*change)
    assert queries.group_detail(store, project, group).history == ()


def test_undoing_a_merge_returns_later_events_status_and_earlier_merges(store, project, add, do):
    a, b, c = (add(name, install="same", count=count).group_id for name, count in (("a", 1), ("b", 2), ("c", 9)))
    assert do(merging.merge, [a, b], "ada") == b
    do(triage.ignore, [a], "ada")
    assert do(merging.merge, [a, c], "ada") == c
    assert add("a", install="another").group_id == c
    detail = queries.group_detail(store, project, a)
    assert (detail.group.id, detail.group.status, detail.group.events, detail.group.installs) == (c, "open", 13, 2)
    assert [(part.id, part.events) for part in detail.merged] == [(b, 4)]
    do(merging.unmerge, b, "ada")
    assert add("a", install="same").group_id == b
    rows = queries.list_groups(store, project).groups
    assert [(row.id, row.status, row.events, row.installs) for row in rows] == [(b, "ignored", 5, 2), (c, "open", 9, 1)]


def standing(store, project, group_id):
    group = queries.get_group(store, project, group_id)
    return "regressed" if group.regressed else group.status


def test_an_event_from_before_the_resolution_regresses_no_release(add, do):
    do(triage.resolve, [add(release="1f2e3d4").group_id], "ada", "1f2e3d4")
    assert not add(release="aaaaaaa", time=NOW - timedelta(days=60)).regression


def test_a_merge_keeps_a_regression_and_its_undoing_takes_it_along(store, project, add, do):
    back, fixed = (add(name, time=NOW - timedelta(days=1)).group_id for name in "ab")
    do(triage.resolve, [back], "ada")
    add("a")
    do(triage.resolve, [fixed], "bo", "2.0")
    do(merging.merge, [back], "ada", fixed)
    assert standing(store, project, fixed) == "regressed"
    lines = queries.group_detail(store, project, fixed).history
    assert [(line.group_id, line.actor) for line in lines if line.action == "resolved"] == [
        (fixed, "bo"),
        (back, "ada"),
    ]
    do(merging.unmerge, back, "ada")
    assert [standing(store, project, it) for it in (back, fixed)] == ["regressed", "resolved"]
    assert queries.get_group(store, project, fixed).resolved_in == "2.0"


def test_a_regression_during_a_merge_leaves_with_its_own_group(store, project, add, do):
    back, fixed = (add(name, time=NOW - timedelta(days=1)).group_id for name in "ab")
    do(triage.resolve, [back, fixed], "ada")
    do(merging.merge, [back], "ada", fixed)
    assert add("a").regression
    do(merging.unmerge, back, "ada")
    assert [standing(store, project, it) for it in (back, fixed)] == ["regressed", "resolved"]


def test_deleting_a_group_that_was_merged_away_spares_the_survivor(store, project, add, do):
    gone, survivor = add("a").group_id, add("b").group_id
    do(merging.merge, [gone], "ada", survivor)
    with pytest.raises(Outdated, match=f"merged into group {survivor}"):
        do(erasure.delete_groups, [gone])
    assert queries.stats(store, project).events == 2


def test_no_table_holds_a_word_of_an_erased_install(store, project, add, do):
    erased = {"install": "goes", "facets": {"model": "zebra-7b", "release": "zebra"}}
    shared, alone, fixed, merged = (add(f"zebra{key}", keys=[key], **erased).group_id for key in "abcd")
    add("kept", keys=["a"], install="stays")
    do(merging.merge, [add("lender", install="stays").group_id], "ada", merged)
    do(create_fix, "ada", "Update.", fixed)
    do(triage.resolve, [shared], "ada")
    assert add("zebra", keys=["a", "e"], **erased).regression
    do(erasure.erase_install, "goes")
    with store.reading() as connection:
        rows = [connection.execute(select(table)).all() for table in metadata.sorted_tables]
        packed = [value for table in (bodies, parts) for value in connection.scalars(select(table.c.data))]
        assert "zebra" not in repr([rows, [zstd.decompress(data[1:]) for data in packed]])
        assert [find_groups(connection, project, word) for word in ("zebra", "kept")] == [[], [shared]]
        assert [fix.group_id for fix in list_fixes(connection, project)] == [fixed]
    assert {row.title for row in queries.list_groups(store, project).groups} == {
        "RuntimeError: Failure kept",
        "RuntimeError: Failure lender",
    }
    with pytest.raises(NotFound):
        queries.get_group(store, project, alone)
    assert add("again", keys=["c"]).group_id == fixed
    assert queries.get_group(store, project, fixed).title == "RuntimeError: Failure again"


def test_a_deleted_group_returns_under_a_new_id(store, project, add, do):
    first = add()
    do(erasure.delete_groups, [first.group_id])
    again = add()
    assert again.new_group
    assert again.group_id != first.group_id
    assert queries.get_event(store, project, again.event_id).event.exceptions[0].frames


def test_erasing_an_install_leaves_nothing_of_it(store, project, add, do):
    kept = add("shared", install="stays", cause="x")
    evidence = Evidence(hardware=Hardware(os="Linux"))
    erased = add("shared", install="goes", cause="x", evidence=evidence, facets={"model": "private-model"})
    add("alone", install="goes")
    store.add_usage(project, UsageReport(id="1", install="goes", counts=(UsageCount(phase="load", succeeded=1),)))
    assert queries.summary(store, project).rate.attempts == 1
    assert do(erasure.erase_install, "goes") == 2
    with pytest.raises(NotFound):
        queries.get_event(store, project, erased.event_id)
    assert [row.id for row in queries.list_groups(store, project).groups] == [kept.group_id]
    assert queries.group_detail(store, project, kept.group_id).causes[0].sample.id == kept.event_id
    assert queries.summary(store, project).rate is None
    with store.reading() as connection:
        assert connection.scalars(select(facet_values.c.value)).all() == ["x"]


def test_project_names_are_unique_and_trackers_are_web_addresses(store, project, do):
    with pytest.raises(Invalid, match="already exists"), store.writing() as connection:
        projects.create_project(connection, " sample ")
    with pytest.raises(Invalid, match="https://"):
        do(projects.update_project, name="sample", issue_tracker="ftp://example.org")
    changed = do(projects.update_project, name="renamed", issue_tracker="https://example.org/issues/new")
    with store.reading() as connection:
        assert projects.list_projects(connection) == [changed]
    assert changed.name == "renamed"
