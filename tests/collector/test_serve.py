"""The `serve`, `backup` and `move` commands: what they print, and how they refuse."""

import logging
import socket
import sqlite3
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from tensortriage_collector import queries
from tensortriage_collector.accounts import first_start
from tensortriage_collector.settings import SQLITE_FILE, Settings
from tensortriage_collector.store import Store, erasure, merging
from tensortriage_collector.store.projects import create_project
from tensortriage_collector.store.schema import metadata
from tensortriage_collector.upkeep import background
from tensortriage_collector.web import logbook
from tensortriage_core.logs import read_log
from tensortriage_dashboard.commands import serve
from tests.support.paths import FOUNDING_LOGS, ROOT
from tests.support.server import run, running_server
from tests.support.stores import postgres_url  # noqa: F401


@pytest.fixture(autouse=True)
def own_logging(monkeypatch):
    monkeypatch.setattr(serve, "start_logging", lambda level: None)


def refusal(*arguments, **settings):
    result = run(*arguments, **settings)
    assert result.exit_code != 0
    return result.output


def test_the_first_start_prints_the_way_in(tmp_path):
    with running_server(tmp_path) as server:
        assert f"Dashboard:     {server.url}/\n" in server.log
        assert server.dsn == f"http://{server.key}@127.0.0.1:{server.port}/1"
        assert server.request("GET", server.login_url.removeprefix(server.url)).status in (200, 302, 303)
        assert server.request("GET", "/healthz").status == 200
        assert server.stop() == 0
    assert (tmp_path / "secret_key").stat().st_mode & 0o077 == 0


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in refusal("serve", "--port", taken.getsockname()[1])


@pytest.mark.parametrize(
    ("setting", "value", "complaint"),
    [
        ("database_url", "mysql://ada:hunter2@127.0.0.1/db", "must be sqlite:///PATH or postgresql://"),
        ("database_url", "hunter2", "must be sqlite:///PATH or postgresql://"),
        ("public_url", "crashes.example.org", "TENSORTRIAGE_PUBLIC_URL"),
        ("trusted_proxies", "my-proxy", "TENSORTRIAGE_TRUSTED_PROXIES"),
        ("secret_key", "hunter2", "TENSORTRIAGE_SECRET_KEY"),
        ("retention_days", "0", "TENSORTRIAGE_RETENTION_DAYS"),
        ("data_dir", __file__, "TENSORTRIAGE_DATA_DIR"),
    ],
    ids=range(7),
)
def test_a_bad_setting_is_named_and_no_secret_is_shown(setting, value, complaint):
    output = refusal("serve", "--port", 0, **{setting: value})
    assert complaint in output
    assert "hunter2" not in output


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "tensortriage[postgres]" in refusal("serve", "--port", 0, database_url="postgresql://127.0.0.1:1/db")


@pytest.mark.parametrize("revision", ["9999", "0000a1b2c3d4"])
def test_a_database_from_a_newer_version_is_refused(revision):
    settings = Settings()
    Store(settings).close()
    with closing(sqlite3.connect(settings.data_dir / SQLITE_FILE)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", [revision])
    assert "newer tensortriage" in refusal("serve", "--port", 0)


@pytest.fixture
def filled():
    """The default store, with a group merged into a later one and its newest group deleted."""
    settings = Settings()
    with closing(Store(settings)) as store:
        first_start.set_up(store, settings)
        events = [read_log(path.read_bytes())[0] for path in sorted(FOUNDING_LOGS.glob("*.txt"))]
        ids = [stored.group_id for stored in store.add_events(1, events)]
        with store.writing() as connection:
            merging.merge(connection, 1, ids[:2], "admin", into=ids[1])
            erasure.delete_groups(connection, 1, ids[-1:])
        yield SimpleNamespace(store=store, deleted_event=events[-1], deleted_group=ids[-1])


def rows(store):
    with store.reading() as connection:
        return {name: sorted(connection.execute(select(table)), key=repr) for name, table in metadata.tables.items()}


def test_move_copies_every_row_and_gives_no_id_out_twice(filled, postgres_url):  # noqa: F811
    assert "is in use. Stop its server" in refusal("move", "--to", postgres_url)
    filled.store.close()  # it opens again on use
    assert "Copied 4 events" in run("move", "--to", postgres_url).output
    with closing(Store(Settings(database_url=postgres_url))) as moved:
        assert rows(moved) == rows(filled.store)
        assert queries.list_groups(moved, 1) == queries.list_groups(filled.store, 1)
        assert moved.add_events(1, [filled.deleted_event])[0].group_id > filled.deleted_group
        with moved.writing() as connection:
            assert create_project(connection, "second").id == 2
    filled.store.close()
    assert "already holds data" in refusal("move", database_url=postgres_url)


def test_backup_and_move_refuse_to_lose_anything(filled, tmp_path):
    backup = tmp_path / "backup.db"
    assert run("backup", backup).exit_code == 0
    assert backup.stat().st_mode & 0o077 == 0
    assert "already exists" in refusal("backup", backup)
    assert "Cannot write" in refusal("backup", tmp_path / "absent" / "backup.db")
    assert "holds no project" in refusal("backup", tmp_path / "new.db", data_dir=tmp_path / "mistyped")
    assert "already holds data" in refusal("move", backup)
    assert "Say where to" in refusal("move")
    assert "cannot be read as a database" in refusal("move", __file__, data_dir=tmp_path / "other")


def test_retention_runs_in_the_background_and_outlives_a_failure(monkeypatch, filled):
    outcomes, again = [OSError("No space left")], threading.Event()

    def fail_once(store, settings):
        if outcomes:
            raise outcomes.pop()
        again.set()
        return real(store, settings)

    real = background.run_retention
    monkeypatch.setattr(background, "run_retention", fail_once)
    monkeypatch.setattr(background, "INTERVAL_S", 0.01)
    with background.running(Settings(), filled.store):
        assert again.wait(30)


def test_a_sender_can_neither_forge_nor_flood_the_log(capsys):
    log = logging.Logger("test")
    log.addHandler(logbook.plain_handler())
    for _ in range(100):
        log.warning("Refused %s", "x\n2026-01-01T00:00:00Z INFO Stopped\x1b[2J\r")
    lines = capsys.readouterr().err.splitlines()
    assert "\x1b" not in "".join(lines)
    assert all(line.startswith(" ") for line in lines if "Stopped" in line)
    assert logbook.MAX_REPEATS <= sum("WARNING Refused" in line for line in lines) <= 2 * logbook.MAX_REPEATS


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "operations.md").read_text()
    assert [name for name in Settings.model_fields if f"`TENSORTRIAGE_{name.upper()}`" not in page] == []
