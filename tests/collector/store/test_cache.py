"""The cache of counts equals plain SQL on the database, whatever happens to either."""

import random
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta, timezone

import duckdb
import pytest
from sqlalchemy import func, select, text

from tensortriage_collector import queries
from tensortriage_collector.counting import cache, file, loading, rollups
from tensortriage_collector.counting.cache import Cache
from tensortriage_collector.counting.errors import CatchingUp, NoCounts
from tensortriage_collector.counting.filters import Filter
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store, erasure, merging, triage
from tensortriage_collector.store.entries import install_key
from tensortriage_collector.store.projects import create_project, delete_project
from tensortriage_collector.store.schema import facts, groups
from tensortriage_collector.upkeep.copying import back_up
from tensortriage_collector.upkeep.retention import run_retention
from tests.support.events import sample_event

NOW = datetime.now(timezone.utc)
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

RECOUNT = text("""
    SELECT shown.id, sum(facts.count), count(DISTINCT install_key), min(time_s), max(time_s)
    FROM facts JOIN groups AS own ON own.id = group_id JOIN groups AS shown ON shown.id = coalesce(own.root_id, own.id)
    WHERE shown.status = 'open' AND time_s >= :since GROUP BY shown.id
""")


class Killed(BaseException):
    pass


def crashes(chance, count):
    return [
        sample_event(
            chance.choice("abcdefg"),
            install=f"install-{chance.randrange(12)}",
            facets={"gpu": chance.choice(["A100", "T4", "L4"])},
            count=chance.choice([1, 1, 40]),
            time=NOW - timedelta(hours=chance.randrange(600)),
        )
        for _ in range(count)
    ]


def change(store, project, chance):
    kind = chance.choice(["add", "add", "merge", "merge", "unmerge", "ignore", "reopen", "delete", "erase", "expire"])
    store.add_events(project, crashes(chance, 8 if kind == "add" else 2))
    if kind == "expire":
        run_retention(store, Settings(max_facts=25))
    with store.writing() as db:
        roots = db.scalars(select(groups.c.id).where(groups.c.root_id.is_(None)).order_by(groups.c.id)).all()
        merged = db.scalars(select(groups.c.id).where(groups.c.root_id.is_not(None)).order_by(groups.c.id)).all()
        if kind == "merge" and len(roots) > 1:
            merging.merge(db, project, chance.sample(roots, 2), "ada")
        elif kind == "unmerge" and merged:
            merging.unmerge(db, project, chance.choice(merged), "ada")
        elif kind in ("ignore", "reopen"):
            getattr(triage, kind)(db, project, [chance.choice(roots)], "ada")
        elif kind == "delete":
            erasure.delete_groups(db, project, [chance.choice(roots)])
        elif kind == "erase":
            erasure.erase_install(db, project, f"install-{chance.randrange(12)}")


def kill_soon(store, project, chance, where):
    """Stop a refresh at a random statement, and keep only what was on disk at that moment."""
    run, left, path = file.CacheFile.run, iter(range(chance.randrange(25))), None

    def dying(self, *arguments, **tables):
        nonlocal path
        if next(left, None) is None:
            path = self.path.parent
            shutil.copytree(path, path.parent.parent / "killed")
            raise Killed
        return run(self, *arguments, **tables)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file.CacheFile, "run", dying)
        try:
            queries.list_groups(store, project, where)
        except Killed:
            store.close()
            shutil.rmtree(path)
            (path.parent.parent / "killed").rename(path)


def events_of(store, project):
    return queries.list_groups(store, project).totals.events


def catch_up(store):
    while store.companion(Cache).follow():
        pass


def check_counts(store, project, where):
    with store.reading() as db:
        rows = db.execute(RECOUNT, {"since": int(where.since.timestamp())})
        expected = {root: tuple(counts) for root, *counts in rows}
    page = queries.list_groups(store, project, where)
    assert expected == {
        row.id: (row.events, row.installs, row.first_seen.timestamp(), row.last_seen.timestamp()) for row in page.groups
    }
    assert all(sum(row.trend) == sum(share.events for share in row.gpus) == row.events for row in page.groups)
    counts = queries.facet_counts(store, project, where)
    assert sum(share.events for share in counts.facets["gpu"]) == page.totals.events
    assert counts.statuses["open"] == len(expected)


def test_kept_rollups_equal_plain_sql_after_any_history_and_any_kill(store, project, monkeypatch):
    for module, name, value in (
        (rollups, "MIN_FACTS", 0),
        (rollups, "MAX_CHANGED_SHARE", 1),
        (rollups, "MAX_AT_ONCE", 15),
        (rollups, "MAX_UNWRITTEN", 5),
        (loading, "STEP", 9),
        (loading, "SORTED_RUN", 20),
        (cache, "CATCH_UP_S", 300),
    ):
        monkeypatch.setattr(module, name, value)
    chance = random.Random(store.is_sqlite)
    store.add_events(project, crashes(chance, 20))
    for _ in range(20):
        change(store, project, chance)
        where = Filter(status="open", since=NOW - timedelta(hours=chance.randrange(400, 620)))
        if chance.random() < 0.3:
            kill_soon(store, project, chance, where)
        check_counts(store, project, where)
        for _ in range(chance.randrange(3)):  # The same view again, with only a few events more.
            store.add_events(project, crashes(chance, 2))
            check_counts(store, project, where)
    with store.reading() as db:
        installs = db.scalar(select(func.count(facts.c.install_key.distinct())))
    with cache.reading(store, project) as (_, everything):
        everything.copy.update_latest()
        latest = Counter(code for (code,) in everything.rows("SELECT arg_max(gpu, number) FROM facts GROUP BY install"))
        assert +Counter(dict(everything.rows("SELECT code, installs FROM latest_values WHERE facet = 0"))) == latest
    assert latest.total() == installs


def test_the_counts_of_one_page_agree_while_events_arrive(store, open_store, project):
    store.add_events(project, [sample_event(facets={"gpu": "T4"})])
    with closing(open_store()) as other, queries.at_one_moment(store, project):
        listed = events_of(store, project)
        other.add_events(project, [sample_event(facets={"gpu": "T4"})])
        [share] = queries.facet_counts(store, project).facets["gpu"]
    assert listed == share.events == 1
    assert events_of(store, project) == 2


@on_sqlite
def test_an_erased_install_leaves_every_cache_file(store, open_store, project):
    store.add_events(project, [sample_event(install=f"install-{number}") for number in range(40)])
    with closing(open_store()) as stopped:
        assert events_of(store, project) == events_of(stopped, project) == 40
    key = install_key("install-7").to_bytes(8, "little", signed=True)

    def holders():
        return [path for path in store.settings.data_dir.glob("counts/*/*.duckdb*") if key in path.read_bytes()]

    assert len({path.parent for path in holders()}) == 2
    with store.writing() as db:
        erasure.erase_install(db, project, "install-7")
    catch_up(store)
    assert holders() == []
    assert events_of(store, project) == 39
    key = install_key("install-8").to_bytes(8, "little", signed=True)
    assert holders()
    with store.writing() as db:
        delete_project(db, project)
    catch_up(store)
    assert holders() == []


@on_sqlite
def test_the_cache_may_be_deleted_or_damaged_at_any_time(store, project):
    folder = store.settings.data_dir / "counts"
    store.add_events(project, [sample_event()])
    assert events_of(store, project) == 1
    shutil.rmtree(folder)
    store.add_events(project, [sample_event()])
    assert events_of(store, project) == 2
    store.close()
    (folder / "0" / "counts.duckdb").write_bytes(b"not a database" * 1000)
    assert events_of(store, project) == 2


@on_sqlite
def test_a_restored_database_is_not_counted_from_the_old_cache(store, project, tmp_path):
    store.add_events(project, [sample_event("kept")])
    back_up(store, tmp_path / "backup.db")
    store.add_events(project, [sample_event("kept", install="lost")])
    assert events_of(store, project) == 2
    store.close()
    with closing(Store(Settings(database_url=f"sqlite:///{tmp_path / 'backup.db'}"))) as restored:
        restored.add_events(project, [sample_event("kept", count=5), sample_event("kept")])
        assert events_of(restored, project) == 7


@on_sqlite
def test_another_process_on_the_same_folder_takes_its_own_file(store, project, database_url):
    store.add_events(project, [sample_event()])
    assert events_of(store, project) == 1
    script = (
        "import sys; from tensortriage_collector import queries, settings, store;"
        "print(queries.list_groups(store.Store(settings.Settings(database_url=sys.argv[1])), 1).totals.events)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, database_url], text=True) == "1\n"
    assert len(list(store.settings.data_dir.glob("counts/*/counts.duckdb"))) == 2


@on_sqlite
def test_a_long_load_shows_its_progress_and_projects_stay_apart(store, project, monkeypatch):
    monkeypatch.setattr(loading, "STEP", 10)
    monkeypatch.setattr(cache, "CATCH_UP_S", 0)
    monkeypatch.setattr(cache, "MAX_BACKLOG", 0)
    with store.writing() as db:
        other = create_project(db, "other").id
    store.add_events(project, [sample_event() for _ in range(25)])
    store.add_events(other, [sample_event()])
    with pytest.raises(CatchingUp, match=r"counted: [34]\d% done"):
        events_of(store, project)
    catch_up(store)
    assert (events_of(store, project), events_of(store, other)) == (25, 1)


@on_sqlite
def test_a_count_past_its_limits_is_explained_and_the_next_one_works(open_store, project):
    store = open_store(counting_timeout_s=0.2)
    store.add_events(project, [sample_event()])
    with pytest.raises(NoCounts, match=r"longer than 0\.2 seconds"), cache.reading(store, project) as (_, everything):
        everything.rows("SELECT sum(hash(range)) FROM range(1000000000000)")
    store.companion(Cache)._timeout_s = 60
    with pytest.raises(NoCounts, match="COUNTING_MEMORY_MIB"), cache.reading(store, project) as (_, everything):
        everything.copy.file.run("SET memory_limit = '8MiB'; SELECT len(list(range)) FROM range(10000000)")
    store.close()
    assert events_of(store, project) == 1


@on_sqlite
def test_a_full_disk_is_counted_in_memory(store, project, monkeypatch):
    monkeypatch.setattr(file, "MIN_FREE_MIB", 2**40)
    store.add_events(project, [sample_event()])
    assert events_of(store, project) == 1
    assert not list(store.settings.data_dir.glob("counts/*/*.duckdb*"))


@on_sqlite
def test_no_extension_is_fetched(store, project):
    with cache.reading(store, project) as (_, everything):
        assert everything.rows("SELECT current_setting('autoinstall_known_extensions')") == [(False,)]


@pytest.mark.parametrize(("count", "span"), [(0, 1), (3, 50), (200, 300), (200, 100_000)])
def test_a_list_of_numbers_selects_the_same_rows_in_each_of_its_forms(count, span):
    numbers = random.Random(span).sample(range(7, 7 + span), count)
    found = duckdb.sql(f"SELECT range FROM range(-5, {span + 50}) WHERE {file.among('range', numbers)} ORDER BY 1")
    assert [it for (it,) in found.fetchall()] == sorted(numbers)
