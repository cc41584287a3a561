"""What is written and sent as a whole, the host's own filters, and the page that lists every field."""

import json
import os
import random
import re
import string
import sys
from dataclasses import fields, is_dataclass, replace
from typing import get_args, get_type_hints

import pytest

import tensortriage
from tensortriage.runtime.guard import FAILURES
from tensortriage_core.analysis import analyze
from tensortriage_core.event import Event, ExceptionInfo, Frame
from tensortriage_core.evidence import Evidence, Placement, Tensors
from tensortriage_core.payload import sentry_payload
from tensortriage_core.size import MAX_EVENT_BYTES, fit
from tensortriage_core.wire import Recovery, UsageReport, to_contexts
from tests.support.hosts import CLI, INIT
from tests.support.paths import ROOT


def canary():
    return "".join(random.SystemRandom().choices(string.ascii_lowercase, k=12))


@pytest.mark.posix
def test_nothing_private_is_written_or_sent(hosts, collector, tmp_path):
    prompt, user, machine, secret, option, variable, argument, folder = canaries = [canary() for _ in range(8)]
    ids = [random.SystemRandom().randrange(10**8, 10**9) for _ in range(12)]
    home = tmp_path / folder / user
    home.mkdir(parents=True)
    script = hosts.script(
        """
        import json, logging, os, sys, tensortriage, types
        text, ids, machine = json.load(sys.stdin)
        os.uname = lambda real=os.uname(): os.uname_result((real[0], machine, *real[2:]))
        def reply(prompt, input_ids):
            path = os.path.expanduser("~/weights.bin")
            who = f"{os.environ['USER']} on {machine} with {os.environ['SERVICE_TOKEN']} and {sys.argv[2]}"
            raise ValueError(f"Cannot encode {prompt!r} as {input_ids} from {path} for {who}")
        with tensortriage.generating(os.path.expanduser("~"), {"prompt": text, "stop": [text], "top_k": 4}):
            try:
                reply(text, ids)
            except ValueError:
                logging.exception("Failed on %s", text)
        os.abort()
        """,
        name=home / "host.py",
    )
    hosts.call(
        [*CLI, "run", "--dsn", collector.dsn, sys.executable, script, "--api-key", option, argument],
        input=json.dumps([f"Dear diary, {prompt} is\nprivate", ids, machine]),
        env={"HOME": str(home), "USER": user, "SERVICE_TOKEN": secret, "OTHER": variable, "TENSORTRIAGE_USAGE": "1"},
    )
    assert len(collector.events) == 2
    assert "Cannot encode" in collector.text
    public = json.dumps(hosts.events()) + collector.text
    assert [word for word in canaries if word in public] == []
    everything = hosts.written() + collector.text  # The home also keeps the paths of the host's Python.
    assert [word for word in (*canaries, *map(str, ids), "Dear diary") if word in everything] in ([], [user, folder])


@pytest.mark.posix
def test_a_prompt_that_only_a_pools_worker_held_is_removed(hosts):
    hosts.python(
        INIT,
        """
        import multiprocessing, os
        def work():
            prompt = os.urandom(8).hex()
            raise ValueError(f"Cannot answer {prompt}")
        multiprocessing.get_context("fork").Pool(1).apply(work)
        """,
    )
    assert {it["message"] for it in hosts.only_event()["exceptions"]} == {"Cannot answer <text>"}


def test_a_name_is_a_models_if_the_host_is_loading_it(init):
    init()
    with tensortriage.loading(path := os.path.join("private", "Wan2.2 14B.gguf")):
        event = tensortriage.capture_exception(OSError(f"Cannot map {path}"))
    assert event.exceptions[0].message == f"Cannot map <text>{os.sep}Wan2.2 14B.gguf"


@pytest.mark.parametrize(
    "message",
    [
        "Cannot load {name}-AWQ",
        "No such file: '/srv/models/{name} v2/{name} final.safetensors'",
        "Error while reading D:\\models\\Lora\\{other}.ckpt",
        "{other}/{other}-7B is not a valid model identifier listed on 'https://huggingface.co/models'",
        "404 for url https://huggingface.co/{other}/{other}/resolve/main/config.json",
        "No config in /cache/hub/models--{other}--{other}/snapshots/abc/config.json",
    ],
)
def test_model_names_can_be_turned_off(init, hosts, monkeypatch, message):
    name, other = canary(), canary()
    monkeypatch.setenv("TENSORTRIAGE_MODEL_NAMES", "0")
    init(model_names=True)
    with tensortriage.loading(f"someone/{name}-AWQ"):
        event = tensortriage.capture_exception(OSError(message.format(name=name, other=other)))
        written = hosts.written()
    assert (name in written, other in written) == (False, False)
    assert event.facets["format"] == "awq"


def test_what_before_send_returns_is_scrubbed_again(init, hosts):
    def annotate(event):
        return replace(event, exceptions=(replace(event.exceptions[0], message="see /home/alice/notes.txt"),))

    init(before_send=annotate)
    assert tensortriage.capture_exception(ValueError()).exceptions[0].message == "see ~/notes.txt"
    assert "alice" not in hosts.written()


def test_before_send_drops_an_event_by_returning_none_or_by_failing(init, hosts):
    init(before_send=lambda event: None)
    assert tensortriage.capture_exception(ValueError()) is None
    init(before_send=lambda event: 1 / 0)
    assert tensortriage.capture_exception(ValueError()) is None
    assert FAILURES.pop().startswith("before_send")
    assert hosts.events() == []


def test_a_spawned_child_that_cannot_have_before_send_sends_nothing(hosts, collector):
    hosts.python(
        f"""
        import multiprocessing, tensortriage
        if __name__ == "__main__":
            tensortriage.init({collector.dsn!r}, consent=True, before_send=lambda event: None)
            multiprocessing.get_context("spawn").Process(target=int, args=("x",)).start()
        """
    )
    assert (len(hosts.events()), collector.requests) == (1, [])


@pytest.mark.posix
def test_only_this_user_can_read_the_home(init, hosts):
    init("http://key@127.0.0.1:9/1")
    tensortriage.capture_exception(ValueError())
    assert [path for path in hosts.home.rglob("*") if path.is_file() and os.stat(path).st_mode & 0o077] == []


@pytest.mark.parametrize("letter", ["x", "漢", "😀"])
def test_the_largest_event_fits(letter):
    frames = tuple(Frame(f"package/{letter * 80}{line}.py", f"step_{line}", line) for line in range(500))
    exceptions = tuple(ExceptionInfo("ValueError", f"Bad shape. {letter * 50_000}", frames) for _ in range(20))
    placements = tuple(Placement(device="cpu", names=(letter * 300,) * 12) for _ in range(16))
    event = analyze(
        Event(source="agent", exceptions=exceptions, evidence=Evidence(tensors=Tensors(placements=placements)))
    )
    fitted = fit(event)
    assert max(len(json.dumps(fitted.to_dict())), len(json.dumps(sentry_payload(fitted)))) <= MAX_EVENT_BYTES
    assert max(len(json.dumps(it, separators=(",", ":"))) for it in to_contexts(fitted).values()) <= 8192
    assert fitted.signature == event.signature
    assert fitted.exceptions[0].message.startswith("Bad shape.")
    assert fitted.exceptions[0].frames[-1].function == "step_499"


def field_names(hint, seen):
    if is_dataclass(hint) and hint not in seen:
        seen.add(hint)
        yield from ((hint.__name__, field.name) for field in fields(hint))
        hints = get_type_hints(hint).values()
    else:
        hints = get_args(hint)
    for inner in hints:
        yield from field_names(inner, seen)


def test_the_privacy_page_lists_every_field_and_no_other():
    rows = re.findall(r"^\| `([A-Z]\w+)` \| (.*?) \|", (ROOT / "docs" / "privacy.md").read_text(), re.MULTILINE)
    listed = {(record, name) for record, cell in rows for name in re.findall(r"`(\w+)`", cell)}
    assert listed == {*field_names(Event, set()), *field_names(UsageReport, set()), *field_names(Recovery, set())}


@pytest.mark.parametrize("environment", ["venv", "the venv"])
def test_only_the_packages_part_of_an_installed_files_path_leaves(hosts, tmp_path, environment):
    packages = tmp_path / "divorce" / environment / "lib" / "site-packages"
    (packages / "gadget").mkdir(parents=True)
    (packages / "gadget" / "__init__.py").touch()
    hosts.python(INIT, f"import sys\nsys.path.append({str(packages)!r})\nfrom gadget import new")
    event = hosts.only_event()
    assert event["exceptions"][0]["message"].startswith("cannot import name 'new' from 'gadget' (<path>")
    assert "divorce" not in json.dumps(event)
