import json
import signal

import pytest

from tests.support.hosts import CLI


@pytest.fixture
def textgen(stand_in, cli, bare_python):
    host = stand_in("textgen-4.9")
    assert "--extensions tensortriage" in cli("install", "textgen", host.folder)
    host.serve = lambda *steps, env=None: host.call([bare_python, "server.py", json.dumps(steps)], env=env)
    return host


def reply(context="Hello", **settings):
    return {"context": context, "temperature": 0.7, **settings}


def test_a_failed_load_names_the_host_the_model_and_the_loader(textgen):
    textgen.serve("tiny-cut")
    wanted = {"app": "text-generation-webui", "release": "4.9", "phase": "load", "loader": "transformers"}
    assert textgen.only_event()["facets"].items() >= (wanted | {"model": "tiny-cut"}).items()


def test_a_failure_before_any_loader_runs_names_the_model_that_was_asked_for(textgen):
    textgen.serve("tiny", "unknown-Q2_K.gguf")
    assert textgen.only_event()["facets"].items() >= {"phase": "load", "quant": "Q2_K"}.items()


def test_a_streamed_failure_has_its_requests_settings_and_counts_as_failed(textgen, prompt, counting, counts):
    textgen.serve("tiny", reply(), reply(prompt, temperature=1e-45), env=counting)
    event = textgen.only_event()
    assert event["facets"].items() >= {"phase": "generate", "model": "tiny", "format": "safetensors"}.items()
    assert event["evidence"]["sampling"]["settings"] == {"temperature": 1e-45}
    assert counts() == {"load": (1, 0), "generate": (1, 1)}
    assert prompt not in textgen.written()


def test_healthy_use_and_the_stop_button_give_no_event(textgen):
    done = textgen.serve("tiny", reply(), reply(stop=True))
    assert (textgen.events(), done.stderr) == ([], "")


def test_llama_servers_reason_joins_the_event_and_still_reaches_the_console(textgen):
    done = textgen.serve("new.gguf")
    event = textgen.only_event()
    assert "unknown model architecture: 'qwen9'" in event["native_lines"][0]
    assert event["evidence"]["death"] == {"exit_code": 1}
    assert event["facets"]["loader"] == "llama.cpp"
    assert done.stderr.count("llama_model_load: error loading model") >= 1
    assert "__del__" not in done.stderr  # That advice is for llama-cpp-python.


@pytest.mark.posix
def test_a_llama_server_that_crashed_between_replies_is_named_with_its_model(textgen):
    textgen.serve("tiny.gguf", reply(signal=signal.SIGSEGV))
    assert (
        textgen.only_event()["facets"].items() >= {"cause": "native-crash/llama-server", "model": "tiny.gguf"}.items()
    )


@pytest.mark.posix
def test_a_llama_server_that_dies_is_one_event_however_many_requests_follow(textgen, prompt):
    done = textgen.serve("tiny.gguf", reply(prompt), reply(prompt), reply(prompt))
    event = textgen.only_event()
    assert event["evidence"]["death"] == {"signal": "SIGKILL"}
    assert "GGML_ASSERT" in event["native_lines"][0]
    assert prompt in done.stderr
    assert prompt not in textgen.written()


def test_each_new_llama_server_can_fail_anew(textgen):
    textgen.serve("tiny.gguf", reply(), "tiny.gguf", reply())
    assert len(textgen.events()) == 2


def test_a_failure_at_start_up_needs_run(textgen, bare_python):
    command = [bare_python, "server.py", "--model", "tiny-cut", "[]"]
    textgen.call(command)
    assert not textgen.events()
    textgen.call([*CLI, "run", "--", *command])
    wanted = {"app": "text-generation-webui", "phase": "load", "model": "tiny-cut"}
    assert textgen.only_event()["facets"].items() >= wanted.items()
