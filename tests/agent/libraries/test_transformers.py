"""transformers gets phases and counts with no edit in the host, and behaves as it does without the agent."""

import copy
import gc
import inspect
import json
import pickle
import secrets
import sys
import threading
import weakref

import pytest

import tensortriage
from tests.support.models import generate, language_model, spoil

pytestmark = pytest.mark.torch

LOAD, GENERATE = ("load", "transformers"), ("generate", "transformers")


def entry_points():
    import transformers

    loaders = (transformers.PreTrainedModel, transformers.AutoModelForCausalLM)
    functions = [owner.from_pretrained.__func__ for owner in loaders]
    return [*functions, transformers.GenerationMixin.generate, transformers.Pipeline.__call__]


def test_a_load_and_a_generation_count_once_each(saved, counts):
    import transformers

    generate(transformers.AutoModelForCausalLM.from_pretrained(saved))
    assert counts() == {LOAD: (1, 0), GENERATE: (1, 0)}


def test_a_pipeline_counts_once_a_call_and_a_classifier_does_not_generate(saved, counts):
    import transformers

    write = transformers.pipeline("text-generation", str(saved), device="cpu")
    write(["w1", "w2", "w3"], max_new_tokens=2)
    assert counts() == {LOAD: (1, 0), GENERATE: (1, 0)}
    list(write((text for text in ("w1", "w2")), max_new_tokens=2))
    transformers.pipeline("text-classification", str(saved), device="cpu")("w1")
    assert counts() == {LOAD: (2, 0), GENERATE: (3, 0)}


def test_a_failed_load_names_its_model_even_before_any_weights_are_read(tmp_path, counts):
    import transformers

    (folder := tmp_path / "Mistral-7B-GPTQ").mkdir()
    (folder / "config.json").write_text('{"model_type": "from_the_future"}')
    with pytest.raises(ValueError, match="from_the_future") as raised:
        transformers.AutoModelForCausalLM.from_pretrained(pretrained_model_name_or_path=folder)
    event = tensortriage.capture_exception(raised.value)
    assert event.evidence.phase == "load"
    assert event.facets.items() >= {"model": "Mistral-7B-GPTQ", "format": "gptq"}.items()
    assert counts() == {LOAD: (0, 1)}


def test_greedy_nan_is_reported_with_its_settings_and_no_prompt(counts, hosts):
    model, prompt = language_model(), secrets.token_hex()
    model.generation_config.repetition_penalty, model.generation_config.note = 1.25, prompt
    spoil(model.model.layers[2].mlp)
    generate(model, do_sample=False)
    event = hosts.only_event()
    assert (event["facets"]["cause"], event["facets"]["loader"]) == ("nan-probabilities/model", "transformers")
    settings = {"do_sample": False, "max_new_len": 6, "repetition_penalty": 1.25}
    assert event["evidence"]["sampling"]["settings"].items() >= settings.items()
    assert prompt not in json.dumps(event)
    assert counts() == {GENERATE: (0, 1)}


def test_the_hosts_own_blocks_are_the_ones_that_count_even_across_threads(saved, counts):
    import transformers

    with tensortriage.loading(saved, loader="mine"):
        model = transformers.AutoModelForCausalLM.from_pretrained(saved)
    with tensortriage.generating(model, loader="mine"):
        generate(model)
        thread = threading.Thread(target=generate, args=[model])
        thread.start()
        thread.join()
    assert counts() == {("load", "mine"): (1, 0), ("generate", "mine"): (1, 0)}


@pytest.mark.parametrize("how", ["argument", "variable", "later call", "shutdown"])
def test_it_can_be_turned_off(how, init, monkeypatch):
    before = entry_points()
    if how == "variable":
        monkeypatch.setenv("TENSORTRIAGE_LIBRARIES", "0")
    init(libraries=how != "argument")
    if how in ("later call", "shutdown"):
        assert not set(entry_points()) & set(before)
        init(libraries=False) if how == "later call" else tensortriage.shutdown()
    assert entry_points() == before


def test_signatures_results_copies_and_lifetimes_are_unchanged(init):
    import torch

    def seen():
        torch.manual_seed(1)
        described = [(inspect.signature(it), it.__doc__, it.__qualname__, it.__module__) for it in entry_points()]
        return described, generate(model).tolist(), len(pickle.dumps(model)), sorted(vars(model))

    model = language_model()
    before = seen()
    init()
    assert seen() == before
    for method in (model.generate, type(model).from_pretrained, type(model).generate):
        assert pickle.loads(pickle.dumps(method)).__name__ == method.__name__
    generate(copy.deepcopy(model))
    alive = weakref.ref(model)
    model = method = None
    gc.collect()
    assert alive() is None


def test_imported_after_init_it_prints_the_same_warnings_and_traceback(hosts):
    script = hosts.script("""
        import sys, warnings, tensortriage
        tensortriage.init(quiet=True)
        assert "torch" not in sys.modules and "transformers" not in sys.modules
        import torch, transformers

        class Warns(transformers.GPT2LMHeadModel):
            def _validate_model_kwargs(self, *arguments):
                for level in range(2, 9):
                    warnings.warn(f"level {level}", stacklevel=level)
                raise ValueError("no")

        Warns(transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1)).generate(torch.tensor([[1]]), max_new_tokens=1)
    """)
    watched, plain = (hosts.call([sys.executable, script], {"TENSORTRIAGE_DISABLE": off}).stderr for off in "01")
    if sys.version_info < (3, 11):
        watched = "".join(line for line in watched.splitlines(True) if "decorating.py" not in line)
    assert "level 8" in plain
    assert watched == plain
    assert hosts.only_event()["evidence"]["phase"] == "generate"
