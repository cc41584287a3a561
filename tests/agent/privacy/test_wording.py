"""The program's own words stay, however it puts them together, and so does the cause that they show."""

import importlib
import json
import logging
import os
import sys
import traceback
import warnings
from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated, Literal

import jinja2
import pydantic
import pytest
import werkzeug.exceptions

from tensortriage.privacy.public_event import public_event
from tensortriage.settings import settings_from
from tensortriage_core.analysis import analyze
from tensortriage_core.event import Diagnosis, Event, ExceptionInfo
from tensortriage_core.fixes import builtin_catalogue
from tensortriage_core.fixes.examples import event_for
from tensortriage_core.wire import to_contexts, with_contexts
from tests.support.hosts import INIT

KEPT = {}
NO_VOICE = "No voice is set"
TOO_LONG = "The reply to {!r} has {} parts"
MESSAGES = {"busy": "The voice for %s is busy"}


def gives(message):
    def register(function):
        KEPT[function.__name__] = function, message
        return function

    return register


class VoiceError(Exception):
    def __init__(self, text):
        super().__init__(f"No voice can say {text!r} aloud")


class QuotaError(Exception):
    template = "Over the quota of {} with {}"

    def __str__(self):
        return self.template.format(*self.args)


class NotedError(ValueError):
    def add_note(self, note):  # Python 3.10 has none.
        self.__notes__ = [note]


class ResampleFilter:
    def apply(self, rate, channels):
        pass


def require(condition, message):
    if not condition:
        raise ValueError(message)


def describe(text):
    return f"Nothing rhymes with {text}"


@gives("Cannot say '<text>' at 22050 Hz")
def percent(text):
    raise ValueError("Cannot say %r at %d Hz" % (text, 22050))  # noqa: UP031


@gives("Cannot say <text> today")
def concatenation(text):
    raise ValueError("Cannot say " + text + " today")


@gives("Cannot say <text>. Try another voice.")
def built_just_before(text):
    complaint = f"Cannot say {text}."
    complaint += " Try another voice."
    raise ValueError(complaint)


@gives("Cannot say <text>. Pass strict=False to go on.")
def with_a_hint(text):
    hint = "Pass strict=False to go on."
    msg = f"Cannot say {text}. {hint}"
    raise ValueError(msg)


@gives("Bad voice <text>; no rate")
def from_a_list(text):
    errors = [f"Bad voice {text}"]
    errors.append("no rate")
    raise ValueError("; ".join(errors))


@gives("Too slow for <text>")
def one_of_two(text):
    raise ValueError(f"Too slow for {text}" if text else "Nothing to say")


@gives("No voice is set")
def constant(text):
    raise ValueError(NO_VOICE)


@gives("The reply to '<text>' has 3 parts")
def template(text):
    raise ValueError(TOO_LONG.format(text, 3))


@gives("The voice for <text> is busy")
def table_of_templates(text):
    raise ValueError(MESSAGES["busy"] % text)


@gives("Nothing rhymes with <text>")
def made_by_a_function(text):
    raise ValueError(describe(text))


@gives("No voice can say '<text>' aloud")
def own_constructor(text):
    raise VoiceError(text)


@gives("Over the quota of 5 with <text>")
def own_str(text):
    raise QuotaError(5, text)


@gives("Need a shorter text than <text>")
def helper(text):
    require(len(text) < 3, f"Need a shorter text than {text}")


@gives("Speech failed: No voice can say '<text>' aloud")
def quoted_error(text):
    try:
        own_constructor(text)
    except VoiceError as error:
        raise RuntimeError(f"Speech failed: {error}") from None


@gives("无法处理<text>，请重试")
def in_chinese(text):
    raise ValueError(f"无法处理{text}，请重试")


@gives("Expected shape (1, 4, 64, 64) in torch.float16 on cuda:0, 1.5 GiB, torch 2.7.1+cu126")
def values(text):
    shape, dtype, device, size, version = (1, 4, 64, 64), "torch.float16", "cuda:0", "1.5 GiB", "2.7.1+cu126"
    raise ValueError(f"Expected shape {shape} in {dtype} on {device}, {size}, torch {version}")


@gives("Missing model.layers.0.mlp.down_proj.qweight in <path>.gguf")
def tensor_name(text):
    key = "model.layers.0.mlp.down_proj.qweight"
    raise LookupError(f"Missing {key} in {os.path.abspath(text)}.gguf")


@gives("Unknown qwen9 with rope_theta")
def config_key(text):
    config = json.loads('{"model_type": "qwen9", "rope_theta": 1, "hidden_act": "silu"}')
    raise ValueError(f"Unknown {config['model_type']} with {list(config)[1]}")


@gives("division by zero")
def in_two_words(text):
    return 1 / 0


@gives("No module named 'sageattention'")
def missing_module(text):
    import sageattention.core  # noqa: F401


@gives("No module named 'sageattention'")
def missing_optional_module(text):
    for name in ("json", "sageattention"):
        importlib.import_module(name)


@gives("'ResampleFilter' object has no attribute 'shape'")
def missing_attribute(text):
    return ResampleFilter().shape


@gives("module 'json' has no attribute 'parse'")
def missing_attribute_of_a_module(text, library=json):
    return library.parse


@gives("'types.SimpleNamespace' object has no attribute 'vae'")
def missing_attribute_by_name(text):
    return getattr(SimpleNamespace(), "vae")  # noqa: B009


@gives("ResampleFilter.apply() missing 2 required positional arguments: 'rate' and 'channels'")
def missing_arguments(text):
    ResampleFilter().apply()


@gives("ResampleFilter.apply() got an unexpected keyword argument 'proxies'")
def unexpected_argument(text):
    ResampleFilter().apply(proxies=text)


@gives("'type'")
def missing_key(text):
    return {}["type"]


@gives("invalid literal for int() with base 10: '<text>'")
def cpythons_own(text):
    int(text)


@gives("unsupported operand type(s) for +: 'NoneType' and 'str'")
def cpythons_types(text):
    return None + text


@gives("[Errno 2] No such file or directory: '<path>.wav'")
def the_systems(text):
    os.stat(f"{text}.wav")


@gives("unknown encoding: <text>")
def two_words_before_a_value(text):
    "".encode(text)


@gives("Expected a str, got list")
def name_of_a_type(text):
    kind = list.__name__
    raise TypeError(f"Expected a str, got {kind}")


@gives("Cannot say <text>")
def warning_made_an_error(text):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.warn(f"Cannot say {text}", stacklevel=1)


@gives("400 Bad Request: No voice is called <text>")
def aborted(text):
    werkzeug.exceptions.abort(400, f"No voice is called {text}")


@gives("No voice is called <text>")
def through_a_future(text):
    (future := Future()).set_exception(LookupError(f"No voice is called {text}"))
    future.result()


@gives("No voice is set while saying <text>")
def reworded(text):
    try:
        constant(text)
    except ValueError as error:
        error.args = (f"{error} while saying {text}",)
        raise


@gives("'The voice <text> is gone'")
def sentence_for_a_key(text):
    raise KeyError(f"The voice {text} is gone")


@gives("cannot import name 'parse' from 'json' (<path>.py)")
def missing_name(text):
    from json import parse  # noqa: F401


@gives("'<text>' is undefined")
def undefined_in_a_template(text):
    jinja2.Template("{{ %s.name }}" % text.split()[1]).render()  # noqa: UP031


@gives("No filter named '<text>'.")
def filter_of_a_template(text):
    jinja2.Template("{{ 1 | %s }}" % text.split()[1])  # noqa: UP031


@gives("division by zero")
def cpythons_own_in_a_template(text):
    jinja2.Template("{{ 1 / 0 }}").render()


@gives("Roles must alternate near <text>")
def raised_by_a_chat_template(text):
    def raise_exception(message):
        raise jinja2.TemplateError(message)

    chat_template = "{{ raise_exception('Roles must alternate near ' + text) }}"
    jinja2.Template(chat_template).render(raise_exception=raise_exception, text=text)


@pytest.mark.parametrize("name", KEPT)
def test_the_wording_of_a_live_error(event_of, name):
    fail, message = KEPT[name]
    assert event_of(fail, "my divorce").exceptions[-1].message == message


@pytest.mark.parametrize(
    "name", ["percent", "built_just_before", "template", "helper", "missing_module", "cpythons_own"]
)
def test_the_wording_of_a_traceback_that_is_only_text(init, hosts, name):
    fail, message = KEPT[name]
    try:
        fail("my divorce")
    except (ValueError, ImportError):
        kept = traceback.format_exc()
    init()
    logging.Logger("own").error(kept)
    [exception] = hosts.only_event()["exceptions"]
    assert (exception["message"], exception["frames"][1]["function"]) == (message, name)


def test_the_wording_of_a_note(event_of):
    def annotate(text):
        try:
            raise NotedError(NO_VOICE)
        except ValueError as error:
            error.add_note(f"while saying {text}")
            raise

    assert event_of(annotate, "my divorce").exceptions[0].message == "No voice is set\nwhile saying <text>"


def test_the_wording_of_a_pydantic_validator(event_of):
    class Request(pydantic.BaseModel):
        voice: Annotated[str, pydantic.AfterValidator(concatenation)]

    message = event_of(lambda text: Request(voice=text), "my divorce").exceptions[0].message
    assert message.startswith("1 validation error for Request\nvoice\n  Value error, Cannot say <text> today [type=")


def test_the_choices_of_a_pydantic_field(event_of):
    message = event_of(pydantic.TypeAdapter(Literal["low", "high"]).validate_python, "my divorce").exceptions[0].message
    assert "Input should be 'low' or 'high' [type=literal_error, input_value=<text>," in message


def test_a_template_from_another_module(hosts):
    hosts.script("BUSY = 'The voice for {} is busy'", name="wording.py")
    hosts.python(INIT, "from wording import BUSY\nraise ValueError(BUSY.format(input()))", input="my divorce")
    assert hosts.only_event()["exceptions"][0]["message"] == "The voice for <text> is busy"


def test_the_words_of_the_os_in_any_language(event_of, monkeypatch):
    def relay(message):
        raise RuntimeError(message)

    monkeypatch.setattr(os, "strerror", lambda number: "设备上没有空间" if number == 28 else "")
    monkeypatch.setattr("tensortriage_core.allow_list.known._system_errors", list)
    event = event_of(relay, "[Errno 28] 设备上没有空间: 'my divorce'")
    assert event.exceptions[0].message == "[Errno 28] 设备上没有空间: '<text>'"


@pytest.mark.parametrize(
    ("line", "public"),
    [
        ("Indexing.cu:1289: indexSelect: block: [4,0,0], thread: [32,0,0] Assertion `srcIndex < size` failed.", None),
        ("ggml-cuda.cu:88: GGML_ASSERT(ne00 % 2 == 0) failed", None),
        ("CUDA error: an illegal memory access was encountered", None),
        ("llama_model_load: error loading model: missing tensor 'blk.0.attn_q.weight'", None),
        ("llama_tokenize: failed to open my divorce", "llama_tokenize: failed to open <text>"),
        ("notes.cpp:12: Assertion `I want a divorce` failed.", "<text>"),
    ],
)
def test_a_native_line(line, public):
    raw = Event(source="agent", exceptions=(ExceptionInfo("NativeCrash", "Aborted"),), native_lines=(line,))
    event = public_event(raw, analyze(raw), (), builtin_catalogue(), settings_from({}))
    assert (event.exceptions, event.native_lines) == (raw.exceptions, (public or line,))


SPEAK = "def speak(text):\n    assert len(text) < 3, f'Cannot say {text}'\n"


@pytest.mark.parametrize("program", [f"{SPEAK}speak(input())", f"exec({SPEAK!r}); speak(input())"])
def test_the_wording_of_code_without_a_file(hosts, program):
    hosts.cli("run", "--", sys.executable, "-c", program, input="my divorce")
    [exception] = hosts.only_event()["exceptions"]
    assert (exception["message"], exception["frames"][-1]["function"]) == ("Cannot say <text>", "speak")


@pytest.mark.torch
def test_the_wording_of_torchs_native_code_and_checks(event_of, monkeypatch):
    import torch

    monkeypatch.setattr("tensortriage.privacy.allow_list.SEARCH_S", 60)
    monkeypatch.setattr("tensortriage.privacy.allow_list.WORK_S", 60)

    def check(text):
        torch._check(False, lambda: f"No room for {text}")

    assert event_of(check, "my divorce").exceptions[0].message == "No room for <text>"
    assert event_of(torch.nn.Embedding(2, 2), torch.tensor([9])).exceptions[0].message == "index out of range in self"
    assert event_of(torch.stack, [torch.zeros(2), torch.zeros(3)]).exceptions[0].message == (
        "stack expects each tensor to be equal size, but got [2] at entry 0 and [3] at entry 1"
    )


def test_a_cause_in_hidden_words_is_kept_without_its_quotes(event_of, exported):
    def load(name):
        raise ImportError(f"No module named {name!r}")

    event = event_of(load, "divorce")
    assert "divorce" in str(event.diagnoses[0])
    public = Event.from_dict(event.to_dict()).diagnoses[0]
    assert (public.id, "<text>" in str(public)) == ("missing-package", True)
    assert "divorce" not in exported(event)


def examples(fixes):
    for fix in fixes:
        yield from fix.matches
        yield from examples(fix.cause)


def test_the_collector_finds_each_cause_again_in_the_public_event():
    """No code stands behind the catalogue's examples, so nothing vouches for their frames, names and files."""
    catalogue = builtin_catalogue()
    for example in examples(catalogue.fixes):
        raw = event_for(example)
        public = public_event(raw, local := analyze(raw), (), catalogue, settings_from({}))
        cause = local.diagnoses[0].id
        assert public.diagnoses[0].id == cause
        exception = replace(raw.exceptions[0], message=public.exceptions[0].message)
        stored = analyze(with_contexts(replace(public, exceptions=(exception,)), to_contexts(public)))
        assert (stored.facets.get("cause"), analyze(stored)) == (cause, stored), exception.message


@pytest.mark.parametrize(
    ("message", "stated", "cause"),
    [
        ("No module named 'comfy.<text>'", "broken-install/own-module", "broken-install/own-module"),
        ("No module named 'yaml'", "broken-install/own-module", "missing-package"),
        ("<text>", "invented", None),
    ],
)
def test_a_senders_cause_counts_only_where_words_are_hidden_and_its_advice_never_does(message, stated, cause):
    bare = Event(source="agent", exceptions=(ExceptionInfo("ModuleNotFoundError", message),))
    sent = replace(bare, diagnoses=(Diagnosis(stated, "certain", "Run PLANTED.", steps=("Run PLANTED.",)),))
    stored = analyze(with_contexts(bare, to_contexts(sent)))
    assert stored.facets.get("cause") == cause
    assert "PLANTED" not in json.dumps(stored.to_dict())
