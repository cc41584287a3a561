"""What a release stored opens whole in this version, and the names that it offered are still there."""

import inspect
import json
import shutil

import pytest

import tensortriage
from tensortriage.sentry import TensorTriageIntegration
from tensortriage_core.event import Event
from tensortriage_core.signature import signature_for
from tests.support.hosts import INIT, Hosts
from tests.support.release import RELEASED, call
from tests.support.server import running_server

# A later version may add names, and arguments after these.
PUBLIC = {
    "capture_exception": "error",
    "flush": "timeout_s",
    "generating": "model settings loader",
    "init": "dsn app release consent usage quiet model_names replay libraries otel ignore before_send",
    "loading": "model loader",
    "shutdown": "",
}


@pytest.fixture(params=sorted(RELEASED.iterdir()), ids=lambda folder: folder.name)
def release(request, tmp_path):
    """What the release said about its own data, which is now in this test's home and data folder."""
    shutil.copytree(request.param / "home", tmp_path / "home")
    (tmp_path / "data").mkdir()
    shutil.copy(request.param / "tensortriage.db", tmp_path / "data")
    return json.loads((request.param / "expected.json").read_text())


@pytest.fixture
def server(release, tmp_path):
    # The samples only get older.
    with running_server(tmp_path / "data", retention_days=36_500, facts_retention_days=36_500) as server:
        yield server


def within(now, then):
    """`now` without the keys that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: within(now[key], then[key]) for key in then.keys() & now.keys()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(within, now, then))
    return now


def test_the_database_opens_with_its_events_triage_and_tokens(release, server):
    for path, then in release["api"].items():
        assert within(call(server, release["token"], "GET", path), then) == then
    assert within(call(server, release["token"], "GET", "groups")["groups"], release["groups"]) == release["groups"]


def test_a_released_failure_still_finds_its_group(release):
    events = [Event.from_dict(reply) for path, reply in release["api"].items() if path.startswith("events/")]
    assert events
    for event in events:
        assert event.signature.keys[0] in signature_for(event).keys


def test_local_events_open_and_the_spool_is_sent(release, server, tmp_path):
    hosts, events = Hosts(tmp_path), release["local_events"][::-1]
    assert within(json.loads(hosts.cli("events", "list", "--json").stdout), events) == events

    variables = {"TENSORTRIAGE_DSN": release["dsn"], "http_proxy": server.url, "no_proxy": ""}
    hosts.python(INIT, "tensortriage.flush(60)", env=variables | {"TENSORTRIAGE_USAGE": "1"})
    assert not hosts.spooled()
    for then in events:
        stored = call(server, release["token"], "GET", f"events/{then['id']}")
        assert (stored["exceptions"], stored["install"]) == (then["exceptions"], then["install"])


def test_the_public_names_and_their_arguments_stay():
    assert set(tensortriage.__all__) == set(PUBLIC)
    for name, arguments in PUBLIC.items():
        now = list(inspect.signature(getattr(tensortriage, name)).parameters)
        assert now[: len(arguments.split())] == arguments.split()
    assert TensorTriageIntegration.identifier == "tensortriage"
