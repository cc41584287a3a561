import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import delete, exc, func, select, text

from tensortriage_collector import queries
from tensortriage_collector.settings import Settings
from tensortriage_collector.store import Store, StoreError, StoreUnavailable, database
from tensortriage_collector.store.projects import create_project, revise
from tensortriage_collector.store.schema import metadata, projects
from tensortriage_migrations import HEAD
from tests.support.events import sample_event
from tests.support.stores import Cluster


def test_the_migrations_make_exactly_the_tables(store):
    with store.reading() as connection:
        ours = {"include_name": lambda name, *_: not (name or "").startswith("word_index")}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours), metadata) == []


def test_head_names_the_last_migration():
    config = Config()
    config.set_main_option("script_location", "tensortriage_migrations:.")
    assert ScriptDirectory.from_config(config).get_heads() == [HEAD]


def test_processes_that_start_together_migrate_once(database_url):
    script = (
        "import sys; from tensortriage_collector.settings import Settings;"
        "from tensortriage_collector.store import Store;"
        "print(flush=True); sys.stdin.read(); Store(Settings(database_url=sys.argv[1])).check_health();"
        "assert 'duckdb' not in sys.modules"
    )
    command = [sys.executable, "-c", script, database_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as two:
        for process in one, two:
            process.stdout.readline()
        for process in one, two:
            process.stdin.close()
    assert (one.returncode, two.returncode) == (0, 0)


def test_a_newer_database_is_refused(store, open_store):
    with store.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer tensortriage"):
        open_store()


@pytest.mark.parametrize("url", ["nonsense", "mysql://me:secret@db/x", "sqlite://", "postgresql://me:secret@db:port/x"])
def test_an_unusable_url_is_refused_without_its_password(url):
    with pytest.raises(StoreError, match="must be sqlite") as raised:
        Store(Settings(database_url=url))
    assert "secret" not in str(raised.value)


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("These are my notes. " * 100)
    with pytest.raises(StoreError, match="not a database"):
        Store(Settings(database_url=f"sqlite:///{path}"))
    assert path.read_text() == "These are my notes. " * 100


def test_reading_sees_one_snapshot_and_cannot_write(store, project):
    count = select(func.count()).select_from(projects)
    with store.reading() as reader:
        assert reader.scalar(count) == 1
        with store.writing() as writer:
            create_project(writer, "second")
        assert reader.scalar(count) == 1
    with pytest.raises((StoreError, exc.DBAPIError)), store.reading() as reader:
        reader.execute(delete(projects))


def test_a_held_lock_times_out_and_service_resumes(store, open_store, project, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT_S", 0.1)
    impatient, event = open_store(), sample_event()
    with store.writing() as connection:
        revise(connection, project)
        with pytest.raises(StoreUnavailable):
            impatient.add_events(project, [event])
        assert queries.stats(impatient, project).events == 0
    assert impatient.add_events(project, [event])[0].new_group


def test_a_fault_of_the_database_is_not_blamed_on_the_event(store, project):
    with store.writing() as connection:
        connection.execute(text("ALTER TABLE bodies RENAME TO elsewhere"))
    with pytest.raises(StoreUnavailable):
        store.add_events(project, [sample_event()])


def test_a_full_disk_loses_nothing_and_service_resumes():
    store = Store(Settings())
    with store.writing() as connection:
        project = create_project(connection, "sample").id
        connection.exec_driver_sql("PRAGMA max_page_count = 1")  # the file may not grow
    events = [sample_event(f"n{number}", facets={"gpu": f"card {number}"}) for number in range(60)]
    with pytest.raises(StoreUnavailable, match="full"):
        store.add_events(project, events)
    with store.writing() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 100000")
    assert all(stored.new_group for stored in store.add_events(project, events))
    assert len(queries.facet_counts(store, project).facets["gpu"]) == 60
    store.close()


def test_service_resumes_after_postgresql_restarts():
    cluster = Cluster()
    store = Store(Settings(database_url=cluster.url))
    with store.writing() as connection:
        project = create_project(connection, "sample").id
    store.add_events(project, [sample_event()])
    assert queries.list_groups(store, project).totals.events == 1
    cluster.stop()
    start = threading.Barrier(4)

    def send(_):
        start.wait()
        with pytest.raises(StoreUnavailable):
            store.add_events(project, [sample_event()])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(4)))
    with pytest.raises(StoreUnavailable):
        store.check_health()
    cluster.start()
    store.add_events(project, [sample_event()])
    assert queries.list_groups(store, project).totals.events == 2
    store.close()
    cluster.remove()
