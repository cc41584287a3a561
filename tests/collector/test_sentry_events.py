import json
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensortriage_collector.protocols.envelope import read_envelope
from tensortriage_collector.protocols.event_ids import canonical_id
from tensortriage_collector.protocols.sentry_event import read_event, read_time
from tensortriage_collector.protocols.sentry_json import parse_event
from tensortriage_collector.store import codec
from tensortriage_core.analysis import analyze
from tensortriage_core.event import Event, Frame
from tensortriage_core.logs import read_log
from tensortriage_core.payload import sentry_payload
from tests.support.envelopes import envelope, sentry_event
from tests.support.paths import FOUNDING_LOGS

TRACEBACK = """Traceback (most recent call last):
  File "/srv/site-packages/awq/models/base.py", line 3, in load
KeyError: 'qweight'"""


def kept(**fields):
    return analyze(read_event(fields))


@pytest.mark.parametrize("log", sorted(FOUNDING_LOGS.glob("*.txt")), ids=lambda path: path.stem)
def test_the_agents_event_comes_out_as_it_went_in(log):
    sent = analyze(Event.from_dict(read_log(log.read_bytes())[0].to_dict() | {"source": "agent", "install": "a1"}))
    assert kept(**json.loads(json.dumps(sentry_payload(sent)))).to_dict() == sent.to_dict()


@pytest.mark.parametrize(("tag", "owner"), [("owner", None), ("tensortriage.owner", "peft")])
def test_a_hosts_own_owner_tag_is_not_taken_for_the_facet(tag, owner):
    assert kept(**sentry_event(), tags={tag: "peft"}).facets.get("owner") == owner


def test_tags_and_standard_contexts_become_facets_and_evidence():
    event = kept(
        **sentry_event(),
        release="my-ui@1.4.0",
        environment="production",
        tags=[["format", "AWQ"], ["customer", "Acme"], ["cause", "made/up"], ["sampler.top_p", "0.9"], "odd"],
        modules={"torch": "2.4.0+cu121", "flash_attn": "2.6.3", "acme-private": "1"},
        contexts={
            "gpu": {"name": "NVIDIA GeForce RTX 3050 Laptop GPU", "memory_size": 6144, "driver_version": "551.23"},
            "os": {"name": "Ubuntu", "version": "22.04"},
            "runtime": {"name": "CPython", "version": "3.11.7"},
            "device": {"name": "Ada's laptop", "arch": "x86_64"},
            "trace": {"data": {"gen_ai.request.model": "Qwen2.5-7B", "gen_ai.request.temperature": "nan"}},
        },
    )
    expected = {
        "gpu_vendor": "NVIDIA",
        "vram": "6 GB",
        "driver": "551.23",
        "format": "awq",
        "model": "Qwen2.5-7B",
        "os": "Linux",
        "app": "my-ui",
        "release": "my-ui@1.4.0",
        "environment": "production",
        "python": "3.11",
        "torch": "2.4.0",
    }
    assert event.facets.items() >= expected.items()
    assert event.facets["gpu"].startswith("RTX 3050")
    assert event.evidence.software.packages == {"torch": "2.4.0+cu121", "flash-attn": "2.6.3"}
    assert event.to_dict()["evidence"]["sampling"]["settings"] == {"temperature": "nan", "top_p": 0.9}
    assert not any(word in json.dumps(event.to_dict()) for word in ("Acme", "acme", "Ada", "made/up"))


@pytest.mark.parametrize(
    ("fields", "kind", "message"),
    [
        ({"message": "Stuck"}, "Message", "Stuck"),
        ({"message": {"formatted": "Stuck"}}, "Message", "Stuck"),
        ({"logentry": "Stuck", "exception": {"values": []}}, "Message", "Stuck"),
        ({"logentry": {"message": "No to %s", "params": ["hi"], "formatted": "No to hi"}}, "Message", "No to %s"),
        ({"logentry": {"message": "%s", "formatted": f"It failed:\n{TRACEBACK}"}}, "KeyError", "'qweight'"),
        ({"exception": {"type": "json.decoder.JSONDecodeError"}}, "JSONDecodeError", ""),
        ({"exception": [{"value": 404}]}, "Error", "404"),
        ({}, "Message", ""),
    ],
)
def test_every_form_of_message_and_exception(fields, kind, message):
    (exception,) = kept(**fields).exceptions
    assert (exception.type, exception.message) == (kind, message)


def test_a_message_takes_the_stack_of_its_thread():
    threads = [{"stacktrace": {"frames": [{"function": name}]}, "current": name == "poll"} for name in ("idle", "poll")]
    assert kept(message="Stuck", threads={"values": threads}).exceptions[0].frames == (Frame("", "poll"),)


def test_an_exception_group_leads_to_the_cause_of_its_first_member():
    def node(kind, id, **mechanism):
        return {"type": kind, "mechanism": {"exception_id": id, **mechanism}}

    values = [
        node("Second", 3, parent_id=0, source="exceptions[1]"),
        node("Cause", 2, parent_id=1, source="__cause__"),
        node("First", 1, parent_id=0, source="exceptions[0]"),
        node("ExceptionGroup", 0, is_exception_group=True),
    ]
    assert [exception.type for exception in kept(exception=values).exceptions] == ["Cause", "First", "ExceptionGroup"]


def test_a_long_stack_keeps_both_ends():
    frames = [{"filename": "a.py", "function": f"f{depth}"} for depth in range(5000)]
    stack = kept(exception=[{"type": "RecursionError", "stacktrace": {"frames": frames}}]).exceptions[0].frames
    assert (len(stack), stack[0].function, stack[-1].function) == (100, "f0", "f4999")


def test_a_scripts_address_loses_its_host_and_query():
    frames = [{"abs_path": "https://acme.example/assets/app.js?session=abc", "function": "run"}]
    assert (
        kept(exception=[{"type": "Error", "stacktrace": {"frames": frames}}]).exceptions[0].frames[0].path
        == "assets/app.js"
    )


def test_a_custom_fingerprint_decides_the_group():
    first, second = (kept(**sentry_event(name, name), fingerprint=["queue", 7]) for name in "ab")
    assert first.signature.keys == second.signature.keys != kept(**sentry_event("a", "a")).signature.keys


def test_every_spelling_of_an_id_is_one_id():
    assert canonical_id("9EC79C33-EC99-42AB-8353-589FCB2E04DC") == "9ec79c33ec9942ab8353589fcb2e04dc"
    assert read_event({"event_id": "my own \udcff"}).id == canonical_id("my own \udcff") != canonical_id("other")
    assert read_envelope(envelope({"message": "Hi"}, event_id="a" * 32)).events[0].id == "a" * 32


@pytest.mark.parametrize("sent", ["2026-01-02T03:04:05.5Z", "2026-01-02T05:04:05.500000000+02:00", 1767323045.5])
def test_times(sent):
    assert read_time(sent) == datetime(2026, 1, 2, 3, 4, 5, 500_000, timezone.utc)


def test_a_wrong_clock_is_corrected_by_when_the_envelope_was_sent():
    data = envelope({"timestamp": "2011-01-01T10:00:00Z"}, sent_at="2011-01-01T12:00:00Z")
    time = read_envelope(data).events[0].time
    age = datetime.now(timezone.utc) - time
    assert timedelta(hours=2) <= age < timedelta(hours=2, minutes=1)


def anything(*keys):
    scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5)
    scalars |= st.sampled_from([10**400, "\udcff\x00"])
    return st.recursive(
        scalars, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(keys), inner), max_leaves=12
    )


@given(
    st.dictionaries(
        st.sampled_from(
            ["exception", "contexts", "tags", "modules", "timestamp", "logentry", "fingerprint", "threads"]
        ),
        anything(
            *("values", "type", "value", "stacktrace", "frames", "lineno", "mechanism", "is_exception_group", "name"),
            *("gpu", "memory_size", "sampler", "temperature", "tensortriage", "count", "message", "torch", "vram"),
        ),
    )
)
def test_any_object_is_an_event_that_can_be_stored(payload):
    stored = json.dumps(kept(**payload).to_dict(), allow_nan=False, ensure_ascii=False).encode()
    assert b"\\u0000" not in stored


_FIGURES = st.sampled_from([0, 7, -1.5, 2**63, 10**400, True, None, "nan", "7", float("nan")]) | st.integers(0, 9)
_CARDS = st.lists(st.fixed_dictionaries({"index": st.integers(0, 3)}, optional={"used_mib": _FIGURES}), max_size=18)
_SAMPLES = st.fixed_dictionaries({"time_s": st.integers(-9, 0)}, optional={"rss_mib": _FIGURES, "gpus": _CARDS})
_FRAMES = st.lists(st.dictionaries(st.sampled_from(["filename", "function", "lineno", "vars"]), _FIGURES), max_size=2)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(timeline=st.lists(_SAMPLES, max_size=2) | _FIGURES, frames=_FRAMES)
def test_parsing_only_what_is_read_gives_the_same_event_which_is_stored_whole(timeline, frames):
    exception = {"values": [{"type": "KeyError", "stacktrace": {"frames": frames}}]}
    contexts = {"tensortriage": {"schema": 1}, "tensortriage_memory": {"timeline": timeline}}
    data = json.dumps(sentry_event(exception=exception, contexts=contexts, timestamp=1.7e9)).encode()
    event = analyze(read_event(parse_event(data)))
    assert event == analyze(read_event(json.loads(data)))
    stored = codec.encode(event)
    assert codec._decode(stored.body, codec.pack(stored.stack), codec.pack(stored.packages)) == event
