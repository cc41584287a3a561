"""`loading()` and `generating()`, and the usage counts that they keep."""

import asyncio
import contextlib
import inspect
import logging
import os
import sys
import threading

import pytest

import tensortriage
from tensortriage import capture_exception, generating, loading


def facets_now():
    return capture_exception(ValueError(os.urandom(8).hex())).facets


def test_before_init_they_do_nothing(hosts):
    with loading("model"), generating(settings={"temperature": 1}):
        assert loading("model")(lambda: 5)() == 5
    assert not hosts.home.exists()


def test_their_facts_follow_an_error_that_has_left_the_block(init):
    init()
    with pytest.raises(KeyError) as raised, loading(model="/models/Llama-7B-AWQ", loader="awq"):
        raise KeyError("weight")
    wrapper = RuntimeError("could not load")
    wrapper.__cause__ = raised.value
    facets = capture_exception(wrapper).facets
    assert facets.items() >= {"phase": "load", "model": "Llama-7B-AWQ", "format": "awq", "loader": "awq"}.items()
    assert "model" not in facets_now()


def test_only_known_settings_are_kept(init):
    init()
    with generating(settings={"temperature": 0.5, "prompt": "private words"}):
        assert capture_exception(ValueError()).evidence.sampling.settings == {"temperature": 0.5}


def test_they_nest_and_inherit(init):
    init()
    with loading("outer-model", loader="awq"):
        with generating():
            assert facets_now().items() >= {"phase": "generate", "model": "outer-model", "loader": "awq"}.items()
        assert facets_now()["phase"] == "load"


def test_they_belong_to_one_thread(init):
    seen = []
    init()
    with loading("mine"):
        thread = threading.Thread(target=lambda: seen.append(facets_now()))
        thread.start()
        thread.join()
    assert "model" not in seen[0]


def test_they_belong_to_one_task(init):
    async def request(name):
        @loading(name)
        async def load():
            await asyncio.sleep(0.01)
            return facets_now()["model"]

        assert inspect.iscoroutinefunction(load)
        return await load()

    async def main():
        return await asyncio.gather(request("first"), request("second"))

    init()
    assert asyncio.run(main()) == ["first", "second"]


def test_a_decorated_generator_is_inside_only_while_it_runs(init):
    @generating("streamed")
    def stream():
        received = yield facets_now().get("model")
        try:
            yield received
        except KeyError:
            return "recovered"

    init()
    steps = stream()
    assert inspect.isgeneratorfunction(stream)
    assert next(steps) == "streamed"
    assert "model" not in facets_now()
    assert steps.send("sent") == "sent"
    with pytest.raises(StopIteration, match="recovered"):
        steps.throw(KeyError())


def test_a_decorated_async_generator(init):
    @generating("streamed")
    async def stream():
        yield facets_now().get("model")
        raise ValueError("failed")

    async def main():
        steps = stream()
        assert (await anext(steps), facets_now().get("model")) == ("streamed", None)
        with pytest.raises(ValueError, match="failed") as raised:
            await anext(steps)
        return capture_exception(raised.value)

    init()
    event = asyncio.run(main())
    assert event.facets["model"] == "streamed"
    assert [frame.function for frame in event.exceptions[0].frames] == ["main", "stream"]


def work():
    for _ in range(3):
        with loading("a-GPTQ", loader="exllama"), loading():
            pass
    with contextlib.suppress(ValueError), loading("a-GPTQ", loader="exllama"):
        raise ValueError
    with generating("b.Q4_K_M.gguf"):
        try:
            raise ValueError("swallowed")
        except ValueError:
            logging.exception("failed")
    with contextlib.suppress(KeyboardInterrupt), generating("b.Q4_K_M.gguf"):
        raise KeyboardInterrupt
    tensortriage.flush(30)


def usage_of(collector):
    return [payload for kind, payload in collector.items if kind == "tensortriage_usage"]


def test_usage_counts_successes_and_failures_by_format_loader_and_release(init, collector):
    init(collector.dsn, "ui", "1.0", consent=True, usage=True)
    work()
    tensortriage.flush(30)
    [report] = usage_of(collector)
    shared = {"app": "ui", "release": "1.0"}
    assert [{name: value for name, value in row.items() if name != "gpu"} for row in report["counts"]] == [
        {"phase": "load", "format": "gptq", "loader": "exllama", "succeeded": 3, "failed": 1, **shared},
        {"phase": "generate", "format": "gguf", "succeeded": 0, "failed": 1, **shared},
    ]
    assert report["install"] == collector.events[0]["user"]["id"]


@pytest.mark.parametrize(
    ("options", "environment", "counted"),
    [
        ({"consent": True}, {}, False),
        ({"usage": True}, {}, False),
        ({"consent": True}, {"TENSORTRIAGE_USAGE": "1"}, True),
        ({"consent": True, "usage": True}, {"TENSORTRIAGE_USAGE": "0"}, False),
        ({"usage": True}, {"TENSORTRIAGE_CONSENT": "1", "DO_NOT_TRACK": "1"}, False),
    ],
)
def test_usage_needs_a_yes_of_its_own(init, collector, monkeypatch, options, environment, counted):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    init(collector.dsn, **options)
    work()
    assert bool(usage_of(collector)) is counted


def test_a_runs_usage_and_its_crash_have_one_format(init, collector, tmp_path):
    init(collector.dsn, consent=True, usage=True, quiet=True)
    folder, loader = tmp_path / "plain", {}
    folder.mkdir()
    (folder / "model.safetensors").touch()
    exec(compile("def load(): raise ValueError('no')", "/venv/site-packages/awq/models/base.py", "exec"), loader)
    for model in "org/unsuffixed", str(folder):
        with loading(model):
            pass
        try:
            with loading(model), loading():
                loader["load"]() if model.startswith("org") else 1 / 0
        except (ValueError, ZeroDivisionError) as error:
            capture_exception(error)
    tensortriage.flush(30)
    assert [event["tags"]["format"] for event in collector.events] == ["awq", "safetensors"]
    rows = usage_of(collector)[0]["counts"]
    assert [(row["format"], row["succeeded"], row["failed"]) for row in rows] == [("awq", 1, 1), ("safetensors", 1, 1)]


@pytest.mark.posix
def test_a_load_that_kills_the_process_is_counted_as_failed(hosts, collector):
    hosts.run(
        """
        import os, tensortriage
        with tensortriage.loading("a-GPTQ"):
            os.kill(os.getpid(), 9)
        """,
        flags=["--dsn", collector.dsn],
        env={"TENSORTRIAGE_USAGE": "1"},
    )
    [row] = usage_of(collector)[0]["counts"]
    assert (row["format"], row["succeeded"], row["failed"]) == ("gptq", 0, 1)


@pytest.mark.parametrize("call", ["os.execv('/no/such/program', ['x'])", "generating()(lambda: 1 / 0)()"])
def test_no_wrapper_shows_in_a_traceback(call, hosts):
    source = f"import os\nfrom tensortriage import generating, init\ninit(quiet=True)\n{call}"
    frames = [line for line in hosts.python(source).stderr.splitlines() if line.startswith("  File")]
    assert frames
    assert sum("wrappers.py" in line or "patches.py" in line for line in frames) == (sys.version_info < (3, 11))
