"""vLLM and SGLang, whose stand-in finds the agent through the entry points that pyproject.toml declares."""

import sys
from pathlib import Path

import pytest

from tests.support.hosts import CLI

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PROJECT = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
APPS = {"vllm": "vLLM", "sglang": "SGLang"}


@pytest.fixture(params=APPS)
def engine(request, stand_in):
    host = stand_in("engines")
    metadata = host.folder / "tensortriage-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: tensortriage\nVersion: 0\n")
    groups = (f"[{group}]\ntensortriage = {it['tensortriage']}\n" for group, it in PROJECT["entry-points"].items())
    (metadata / "entry_points.txt").write_text("".join(groups))
    host.name = request.param
    host.serve = lambda model, launcher=(), env=None: host.call(
        [*launcher, sys.executable, "serve.py", host.name, model], env=env
    )
    return host


@pytest.mark.parametrize("launcher", [(), (*CLI, "run", "--")], ids=["plug-in", "run"])
def test_two_ranks_and_the_parents_echo_are_one_event(engine, cli, launcher):
    engine.serve("org/missing-AWQ", launcher)
    cli("events", "list")  # It looks for processes that died.
    event = engine.only_event()
    assert event["exceptions"][0]["type"] == "KeyError"
    wanted = {"app": APPS[engine.name], "phase": "load", "model": "org/missing-AWQ", "loader": engine.name}
    assert event["facets"].items() >= wanted.items()


def test_a_failed_batch_is_sent_before_the_tree_is_killed(engine, collector):
    engine.serve("org/nan", env={"TENSORTRIAGE_DSN": collector.dsn, "TENSORTRIAGE_CONSENT": "1"})
    event = engine.only_event()
    assert event["facets"].items() >= {"format": "awq", "dtype": "float16", "architecture": "Qwen2ForCausalLM"}.items()
    assert event["evidence"]["sampling"]["settings"] == {"temperature": 0.5}
    assert {sent["event_id"] for sent in collector.events} == {event["id"]}


@pytest.mark.parametrize("engine", ["sglang"], indirect=True)
def test_a_scheduler_that_kills_its_process_group_leaves_one_event(engine, cli):
    engine.call([sys.executable, "serve.py", "sglang", "org/missing-group"], start_new_session=True)
    cli("events", "list")
    assert engine.only_event()["exceptions"][0]["type"] == "KeyError"


def test_a_killed_rank_is_reported_in_place_of_the_echo(engine, cli):
    engine.serve("org/huge")
    cli("events", "list")
    event = engine.only_event()
    assert (event["mechanism"], event["facets"]["phase"], event["facets"]["model"]) == ("death", "load", "org/huge")


@pytest.mark.parametrize("engine", ["vllm"], indirect=True)
def test_a_rank_that_crashes_past_faulthandler_is_a_crash_of_this_run(engine):
    done = engine.serve("org/faulty")
    event = engine.only_event()
    assert (event["facets"]["cause"], event["evidence"]["death"]["signal"]) == ("native-crash", "SIGSEGV")
    assert "A process died: Segmentation fault" in done.stderr


def test_being_installed_is_not_consent_and_each_start_is_its_own_incident(engine, collector):
    for _ in range(2):
        engine.serve("org/missing", env={"TENSORTRIAGE_DSN": collector.dsn})
    assert len(engine.events()) == 2
    assert not collector.requests
    assert not engine.spooled()


def test_a_clients_mistake_and_a_shutdown_give_no_event(engine, cli):
    engine.serve("org/fine")
    cli("events", "list")
    assert not engine.events()


AFTER_A_FAILURE = """
    import logging, multiprocessing, socket, tensortriage, {engine}
    tensortriage.init()
    ours, theirs = {pair}()
    theirs.close()
    for fail in (lambda: 1 / 0, lambda: {use}):
        try: fail()
        except Exception: logging.exception("failed")
"""


@pytest.mark.parametrize(
    ("pair", "use", "reported"),
    [
        ("socket.socketpair", "ours.send(b'x')", ["BrokenPipeError"]),
        ("socket.socketpair", "__import__('pickle').loads(b'')", ["EOFError"]),
        ("multiprocessing.Pipe", "ours.send(b'x')", []),
        ("multiprocessing.Pipe", "ours.recv()", []),
    ],
)
def test_only_a_channel_between_the_engines_processes_is_a_lost_peer(engine, pair, use, reported):
    engine.python(AFTER_A_FAILURE.format(engine=engine.name, pair=pair, use=use))
    assert [event["exceptions"][0]["type"] for event in engine.events()] == ["ZeroDivisionError", *reported]


def test_a_program_that_uses_the_engine_keeps_its_own_name(engine):
    engine.python(f"import tensortriage\ntensortriage.init()\nimport {engine.name}\ntensortriage.init(app='mine')\n1/0")
    facets = engine.only_event()["facets"]
    assert (facets["app"], facets.get("release")) == ("mine", None)
