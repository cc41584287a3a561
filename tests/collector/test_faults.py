"""Real servers are killed, stopped, starved of disk and cut off from their database, and lose nothing."""

import http.client
import random
import resource
import signal
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from sqlalchemy import select

from tensortriage_collector import queries
from tensortriage_collector.accounts import first_start
from tensortriage_collector.settings import SQLITE_FILE, Settings
from tensortriage_collector.store import Store, StoreUnavailable, erasure, schema
from tensortriage_core.event import ExceptionInfo
from tests.support.envelopes import envelope, otlp_span, otlp_traces, sentry_event
from tests.support.events import sample_event
from tests.support.server import Server, run, running_server
from tests.support.stores import Cluster, database_url, postgres_url  # noqa: F401

SENDERS = 6


def contents(**where):
    """The stored ids, and what the counts say."""
    with closing(Store(Settings(**where))) as store:
        with store.reading() as connection:
            ids = set(connection.scalars(select(schema.facts.c.event_id)))
        return ids, queries.stats(store, 1)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def under_load(server):
    """Yields the events sent and those acknowledged, which grow until the block ends or the server goes."""
    sent, acknowledged, going = [], [], [True]

    def keep_sending():
        with suppress(OSError, http.client.HTTPException):
            while going:
                sent.append(event := sentry_event(function=f"load_{'abc'[len(sent) % 3]}"))
                assert server.send(envelope(event)).status == 200
                acknowledged.append(event["event_id"])

    with ThreadPoolExecutor(SENDERS) as pool:
        senders = [pool.submit(keep_sending) for _ in range(SENDERS)]
        try:
            wait_for(lambda: len(acknowledged) >= 40 or any(sender.done() for sender in senders))
            yield sent, acknowledged
        finally:
            going.clear()
    for sender in senders:
        sender.result()


def test_what_was_acknowledged_survives_sigkill_and_counts_once_when_resent(tmp_path, database_url):  # noqa: F811
    with running_server(tmp_path, "--no-rate-limit", database_url=database_url) as server:
        with under_load(server) as (sent, acknowledged):
            server.stop(signal.SIGKILL)
        assert contents(database_url=database_url)[0] >= set(acknowledged)
        server.start()
        assert {server.send(envelope(event)).status for event in sent} == {200}
    ids, stats = contents(database_url=database_url)
    assert (len(ids), stats.events, stats.groups) == (len(sent), len(sent), 3)


def test_sigterm_finishes_the_requests_that_have_begun(tmp_path):
    with running_server(tmp_path) as server, closing(server.connect()) as slow, closing(server.connect()) as idle:
        idle.connect()
        body = envelope(late := sentry_event())
        slow.putrequest("POST", f"/api/1/envelope/?sentry_key={server.key}")
        slow.putheader("Content-Length", len(body))
        with under_load(server) as (_, acknowledged):
            slow.endheaders(body[:10])
            assert server.request("GET", "/healthz").status == 200
            server.process.terminate()
            assert idle.sock.recv(1) == b""
            slow.send(body[10:])
        assert slow.getresponse().status == 200
        assert server.process.wait(30) == 0
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", server.port))
    assert contents(data_dir=tmp_path)[0] == {*acknowledged, late["event_id"]}


def assert_unavailable(server, event):
    otlp = {"Authorization": f"Bearer {server.key}", "Content-Type": "application/json"}
    for answer in server.send(envelope(event)), server.request("POST", "/v1/traces", otlp_traces(otlp_span()), otlp):
        assert (answer.status, answer.headers["Retry-After"].isdigit()) == (503, True)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="a running process's file size is limited on Linux only")
def test_a_full_disk_gives_503_until_there_is_room(tmp_path):
    before, during = sentry_event(), sentry_event(function="save")
    with running_server(tmp_path) as server:
        assert server.send(envelope(before)).status == 200
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
        assert_unavailable(server, during)
        assert_unavailable(server, during | {"extra": "x" * 500_000})  # its body waits in a file
        assert server.request("GET", "/healthz").status == 503
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        assert server.request("GET", "/healthz").status == 200
        assert server.send(envelope(during)).status == 200
    ids, stats = contents(data_dir=tmp_path)
    assert (ids, stats.events, stats.groups) == ({before["event_id"], during["event_id"]}, 2, 2)


def test_on_a_full_disk_the_store_opens_and_a_deletion_makes_room(tmp_path, monkeypatch):
    disk = SimpleNamespace(total=8 * 2**20, free=2**21)
    monkeypatch.setattr("shutil.disk_usage", lambda _: disk)  # benchmarks/full_disk.py fills a real one
    chance, kept = random.Random(0), tmp_path / f"{SQLITE_FILE}-reserve"
    with closing(Store(Settings(data_dir=tmp_path))) as store:
        first_start.set_up(store, Settings())
        noise = [(ExceptionInfo("Error", chance.randbytes(2000).hex()),) for _ in range(200)]
        group_id = store.add_events(1, [replace(sample_event(), exceptions=one) for one in noise])[0].group_id
        store.reserve.keep()
        assert kept.stat().st_size == 2**20
        disk.free = 0
        with pytest.raises(StoreUnavailable, match="disk is full"):
            store.check_health()
    with closing(Store(Settings(data_dir=tmp_path))) as store:
        assert kept.stat().st_size == 0
        disk.free = 2**20
        store.reserve.keep()
        for refused in store.check_health, lambda: store.add_events(1, [sample_event()]):
            with pytest.raises(StoreUnavailable, match="disk is full"):
                refused()
        with store.writing() as connection:
            erasure.delete_groups(connection, 1, [group_id])
        store.check_health()
        assert store.add_events(1, [sample_event()])[0].new_group


def test_a_frozen_postgresql_gives_503_until_it_thaws(tmp_path):
    before, during = sentry_event(), sentry_event()
    with ExitStack() as stack:
        stack.callback((cluster := Cluster()).remove)
        server = stack.enter_context(running_server(tmp_path, database_url=cluster.url))
        assert server.send(envelope(before)).status == 200
        with ExitStack() as frozen, ThreadPoolExecutor(3) as pool:
            for process in psutil.Process(cluster.pid), *psutil.Process(cluster.pid).children():
                process.suspend()
                frozen.callback(process.resume)
            page = {"Authorization": "Bearer any"}
            answers = [pool.submit(server.request, "GET", path, None, page) for path in ("/healthz", "/projects/1/")]
            assert_unavailable(server, during)
            assert [answer.result().status for answer in answers] == [503, 503]
        wait_for(lambda: server.request("GET", "/healthz").status == 200)
        assert server.send(envelope(during)).status == 200
        assert contents(database_url=cluster.url)[0] == {before["event_id"], during["event_id"]}


def test_a_postgresql_outage_gives_503_until_it_is_over(tmp_path):
    before, during = sentry_event(), sentry_event()
    with ExitStack() as stack:
        stack.callback((cluster := Cluster()).remove)
        server = stack.enter_context(running_server(tmp_path, database_url=cluster.url))
        assert server.send(envelope(before)).status == 200
        cluster.stop()
        assert_unavailable(server, during)
        assert server.request("GET", "/healthz").status == 503
        cluster.start()
        assert server.send(envelope(during)).status == 200
        assert server.request("GET", "/healthz").status == 200
        assert contents(database_url=cluster.url)[0] == {before["event_id"], during["event_id"]}


def test_two_collectors_start_together_and_agree_on_one_new_group(tmp_path, postgres_url):  # noqa: F811
    with ExitStack() as stack:
        both = [Server(tmp_path, *flags, database_url=postgres_url) for flags in ([], ["--ingest-only"])]
        for server in both:
            stack.enter_context(closing(server)).start(wait=False)
        full, bare = (server.wait() for server in both)
        bare.dsn = full.dsn
        bodies = [envelope(sentry_event()) for _ in range(30)]
        with ThreadPoolExecutor(8) as pool:
            answers = [pool.submit(server.send, body) for body in bodies for server in both]
        assert {answer.result().status for answer in answers} == {200}
        assert bare.request("GET", "/").status == bare.request("GET", "/api/v1/projects/1/stats").status == 404
    _, stats = contents(database_url=postgres_url)
    assert (stats.events, stats.groups) == (30, 1)


def test_a_backup_taken_under_load_restores(tmp_path, database_url):  # noqa: F811
    backup, restored = tmp_path / "backup.db", Server(tmp_path / "restored", "--ingest-only")
    with (
        running_server(tmp_path / "data", "--no-rate-limit", database_url=database_url) as server,
        under_load(server) as (_, acknowledged),
    ):
        before = set(acknowledged)
        assert run("backup", backup, database_url=database_url).exit_code == 0
    with closing(sqlite3.connect(backup)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []
    with closing(restored):
        assert run("move", backup, data_dir=tmp_path / "restored").exit_code == 0
        ids, stats = contents(data_dir=tmp_path / "restored")
        assert ids >= before
        assert stats.events == len(ids)
        restored.start().dsn = server.dsn
        assert restored.send(envelope(sentry_event(function="new"))).status == 200
    assert contents(data_dir=tmp_path / "restored")[1].groups == 4
