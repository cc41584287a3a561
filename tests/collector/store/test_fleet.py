"""What a group's installs say of its cause and its cure."""

from contextlib import closing
from datetime import timedelta
from itertools import count

import pytest
from sqlalchemy import select

from tensortriage_collector.fixes.maintainer_fixes import create_fix
from tensortriage_collector.queries.fleet.report import fleet_report
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store, erasure, merging
from tensortriage_collector.store.projects import create_project
from tensortriage_collector.store.schema import trails, utc_now
from tests.support.events import sample_event
from tests.support.fleet import Fleet, failure, recovery, went

UP, BACK = went("brush", "1.0", "2.0"), went("brush", "2.0", "1.0")


class Installs:
    def __init__(self, store, project):
        self.store, self.project, self._numbers = store, project, count(1)

    def fail(self, times, *changes, group="a", address=None, tries=(), **fields):
        """Each of `tries` is the arguments of a recovery."""
        for _ in range(times):
            number = next(self._numbers)
            self.event = failure(group, f"install-{number}", changes, **fields)
            [self.stored] = self.store.add_events(self.project, [self.event], address_key=address or number)
            for arguments in tries:
                self.store.add_recovery(self.project, recovery(self.event, *arguments))

    def report(self, group_id=1):
        with self.store.reading() as connection:
            return fleet_report(connection, self.project, group_id)

    def breaks(self):
        return [(it.text, it.installs, it.of_installs) for it in self.report().broke_after]

    def cures(self):
        return [(it.text, it.installs, it.in_vain) for it in self.report().cures]


@pytest.fixture
def installs(store, project):
    return Installs(store, project)


def test_nothing_is_shown_below_three_installs_however_many_events_they_send(installs):
    installs.fail(2, UP, address=1, tries=[([BACK],)])
    installs.store.add_events(installs.project, [failure("a", "install-1", [UP]) for _ in range(9)])
    assert (installs.breaks(), installs.cures(), installs.stored.others) == ([], [], None)
    installs.fail(1, UP, address=1, tries=[([BACK],)])
    assert (installs.breaks(), installs.cures()) == ([("brush went to 2.0", 3, 3)], [("brush went to 1.0", 3, 0)])
    installs.fail(1)
    assert installs.stored.others == 3


@pytest.mark.parametrize(
    ("kind", "versions", "expected"),
    [
        ("package", "5.0>5.10 5.1>5.2 4.9>5.3 5.1>5.9", ("x went to 5.2 or later", "5.1")),
        ("package", "3.1>2.0 3.0>2.3 3.2>1.9 3.1>2.2", ("x went to 2.3 or earlier", "3.0")),
        ("package", "1> 2> 1> 1>", ("x was removed", "1")),
        (
            "driver",
            "550.1>580.65.06 570.2>580.95 535.1>581.15 570.2>590.1",
            ("the GPU's driver went to 580.65.06 or later", "570.2"),
        ),
        (
            "host",
            "0.3+ffffffff>0.4+ffff0000 0.2>0.4+0000ffff 0.3>0.5 0.3>0.6",
            ("x went to 0.4 or later", "0.3+ffffffff"),
        ),
        (
            "plug-in",
            "11111111>22222222 11111111>33333333 11111111>44444444 55555555>66666666",
            ("the plug-in x changed", "11111111"),
        ),
    ],
)
def test_varying_versions_are_summed_up_by_their_boundary(installs, kind, versions, expected):
    for pair in versions.split():
        installs.fail(1, went("x", *(it or None for it in pair.split(">")), kind))
    [found] = installs.report().broke_after
    assert (found.text, found.before, found.installs) == (*expected, 4)


def test_an_update_that_everyone_made_in_those_days_is_not_blamed(installs):
    common = went("numpy", "2.0", "2.1")
    installs.fail(5, common, UP)
    installs.fail(40, UP, group="earlier", time=utc_now() - timedelta(days=9))
    installs.fail(6, common, group="b")
    assert installs.breaks() == [("brush went to 2.0", 5, 5)]


def test_installs_that_never_worked_do_not_count_against_a_change(installs):
    installs.fail(3, UP)
    installs.store.add_events(installs.project, [sample_event(install=f"fresh-{it}") for it in range(9)])
    assert installs.breaks() == [("brush went to 2.0", 3, 3)]


def test_one_address_cannot_outvote_the_others_or_excuse_a_change(installs):
    installs.fail(6, UP, tries=[([BACK],)])
    installs.fail(30, went("scapegoat", "1", "2"), address=999, tries=[([went("snake-oil", None, "1")],)])
    installs.fail(30, UP, group="b", address=999)
    installs.fail(20, group="b")
    report = installs.report()
    assert [(it.name, it.installs, it.addresses) for it in (*report.broke_after, *report.cures)] == [
        ("brush", 6, 6)
    ] * 2


def test_a_change_after_which_the_failure_returned_counts_against_it(installs):
    onward = went("easel", "1.0", "1.1")
    installs.fail(4, tries=[([onward],)])
    installs.fail(3, tries=[([onward],), ([onward], "returned")])
    installs.fail(3, tries=[([onward], "returned"), ([BACK, went("kettle", "1", "2")],)])
    assert installs.cures() == [("brush went to 1.0", 3, 0), ("easel went to 1.1", 4, 6)]


def test_a_flaky_failure_says_so_and_credits_no_chance_update(installs):
    installs.fail(6, tries=[([],), ([], "returned")])
    installs.fail(1, tries=[([], "returned")])
    installs.fail(3, tries=[([went("kettle", "1", "2")],)])
    assert installs.cures() == [("the same was tried again, with nothing changed", 6, 1)]


def test_a_maintainers_fix_is_counted_by_the_change_that_it_names(installs):
    installs.fail(3, tries=[([went("my-brush", "2.0", "1.0")],)])
    installs.fail(1, tries=[([went("my-brush", "2.0", "1.0")], "returned")])
    installs.fail(2, tries=[([went("my-brush", "2.0", "1.0.1"), BACK], "returned")])
    with installs.store.writing() as connection:
        create_fix(connection, installs.project, "admin", "Run `pip install my_brush==1.0`.", 1)
    assert [(it.installs, it.in_vain) for it in installs.report().fix_records] == [(3, 1)]


def test_a_recovery_needs_its_installs_failure_and_plain_names(installs, store, project):
    installs.fail(1)
    stranger = failure("a", "stranger", id=installs.event.id)
    assert not store.add_recovery(project, recovery(stranger, [BACK]))
    assert not store.add_recovery(project, recovery(installs.event, [went("`x` https://example.com", "1", "2")]))
    unsent = failure("a", installs.event.install)
    assert [store.add_recovery(project, recovery(unsent, [BACK], keys=("a",))) for _ in range(2)] == [True, False]


def test_merged_groups_count_an_install_once_and_an_erased_one_is_gone(installs, store, project):
    installs.fail(2, UP, tries=[([BACK],)])
    installs.fail(1, UP, group="b", tries=[([BACK],)])
    store.add_events(project, [failure("b", "install-1", [UP])])
    with store.writing() as connection:
        merging.merge(connection, project, [1, 2], "admin", into=1)
    assert (installs.breaks(), installs.cures()) == ([("brush went to 2.0", 3, 3)], [("brush went to 1.0", 3, 0)])
    with store.writing() as connection:
        erasure.erase_install(connection, project, "install-1")
        assert len(connection.execute(select(trails)).all()) == 2
    assert (installs.breaks(), installs.cures()) == ([], [])


def test_planted_regressions_are_found_in_a_simulated_fleet(tmp_path):
    with closing(Store(Settings(data_dir=tmp_path, rate_limit=False))) as store:
        with store.writing() as connection:
            project = create_project(connection, "fleet").id
        score = Fleet(store, project, seed=1).run()
    assert score.causes_first >= 9
    assert score.blamed <= score.plain_groups / 20
