"""LoRAs and checkpoints that change nothing, and NaN losses, in the real libraries. Healthy twins give no event."""

from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.torch

LABELS = [5, 6, 7]


@pytest.fixture
def parts(init, tmp_path, monkeypatch):
    from tests.support import script_parts

    monkeypatch.chdir(tmp_path)
    script_parts.torch.manual_seed(0)
    init()
    return script_parts


def causes(hosts):
    return [event["diagnoses"][0]["id"] for event in hosts.events()]


def with_peft(it, model):
    return it.peft.PeftModel.from_pretrained(model, it.saved(it.lora(), "adapter"))


def empty_adapter(it):
    it.lora().save_pretrained("adapter", state_dict={})
    it.peft.PeftModel.from_pretrained(it.llama(), "adapter")


def compiled_adapter(it):
    from safetensors.torch import load_file, save_file

    file = it.saved(it.lora(), "adapter") + "/adapter_model.safetensors"
    save_file({key.replace("layers", "_orig_mod.layers"): it.clone() for key, it in load_file(file).items()}, file)
    it.llama().load_adapter("adapter")


def in_pipeline(it, prefix):
    it.stable_diffusion().load_lora_weights(it.unet_lora(prefix))


def with_prefix(it, prefix):
    from safetensors.torch import load_file, save_file

    file = it.saved(it.llama(), "m") + "/model.safetensors"
    save_file({prefix + key: it.clone() for key, it in load_file(file).items()}, file, {"format": "pt"})
    it.transformers.AutoModelForCausalLM.from_pretrained("m")


def loaded_as(it, kind, model):
    kind.from_pretrained(it.saved(model, "m"))


CHECKPOINTS = {
    "whole": (lambda it: with_prefix(it, ""), None),
    "saved while compiled": (lambda it: with_prefix(it, "_orig_mod."), "checkpoint-key-mismatch/prefix"),
    "a new head": (lambda it: loaded_as(it, it.transformers.AutoModelForSequenceClassification, it.llama()), None),
    "another class": (lambda it: loaded_as(it, it.transformers.BertModel, it.llama()), "checkpoint-key-mismatch"),
    "a UNet": (lambda it: loaded_as(it, it.diffusers.UNet2DConditionModel, it.unet()), None),
    "a VAE as a UNet": (
        lambda it: loaded_as(it, it.diffusers.UNet2DConditionModel, it.vae()),
        "model-family-mismatch/wrong-role",
    ),
}


@pytest.mark.parametrize(("load", "cause"), CHECKPOINTS.values(), ids=CHECKPOINTS)
def test_a_checkpoint_is_an_event_only_if_it_filled_next_to_nothing(parts, hosts, load, cause):
    load(parts)
    assert causes(hosts) == [cause] * bool(cause)


ADAPTERS = {
    "peft": (lambda it: with_peft(it, it.llama()), None),
    "peft, other class": (lambda it: with_peft(it, it.llama("Model")), "other-names"),
    "peft, empty": (empty_adapter, "no-lora"),
    "transformers": (lambda it: it.llama().load_adapter(it.saved(it.lora(), "adapter")), None),
    "transformers, compiled": (compiled_adapter, "other-names"),
    "pipeline": (lambda it: in_pipeline(it, "unet"), None),
    "pipeline, other part": (lambda it: in_pipeline(it, "transformer"), "other-part"),
    "pipeline, saved by peft": (lambda it: in_pipeline(it, "base_model.model"), "no-prefix"),
    "model": (lambda it: it.unet().load_lora_adapter(it.unet_lora(), prefix="unet"), None),
    "model, default prefix": (lambda it: it.unet().load_lora_adapter(it.unet_lora()), "other-part"),
}


@pytest.mark.parametrize(("load", "cause"), ADAPTERS.values(), ids=ADAPTERS)
def test_an_adapter_is_an_event_only_if_it_changed_nothing(parts, hosts, capsys, load, cause):
    load(parts)
    assert causes(hosts) == ([f"adapter-not-applied/{cause}"] if cause else [])
    assert ("tensortriage: No error was raised" in capsys.readouterr().err) == bool(cause)


@pytest.mark.parametrize(("width", "is_patched"), [(2048, True), (768, True), (768, False)])
def test_a_lora_in_comfyui_counts_only_where_its_sizes_fit(parts, width, is_patched):
    from tensortriage.evidence.silent.adapters import report_if_unapplied
    from tensortriage.evidence.silent.comfy_lora import fit_of_lora

    torch, layer, reported = parts.torch, "lora_unet_input_blocks_4_1_transformer_blocks_0_attn2_to_k", []
    up, down = torch.ones(640, 1), torch.ones(1, width)
    lora = {f"{layer}.lora_up.weight": up, f"{layer}.lora_down.weight": down}
    adapter = type("LoRAAdapter", (), {})()
    adapter.weights = (up, down, None, None, None, None)
    model = torch.nn.ModuleDict({"to_k": torch.nn.Linear(2048, 640, device="meta")})
    given = SimpleNamespace(model=model, patches={})
    patched = SimpleNamespace(model=model, patches={"to_k.weight": [(1.0, adapter, 1.0, None, None)] * is_patched})
    fit = fit_of_lora(lora, (given, None), (patched, None))
    report_if_unapplied(lambda failure, values, adapter: reported.append(adapter), fit, lora, model)
    assert [(it.applied, it.misfits, it.family) for it in reported] == (
        [(0, is_patched, "SD 1.5")] if width == 768 else []
    )


def regress(it, label):
    it.trainer(it.bert("ForSequenceClassification", num_labels=1), it.rows(labels=label)).train()


LOSSES = {
    "healthy": (lambda it: it.trainer(it.llama(), it.rows(labels=LABELS)).train(), None),
    "no-labels": (lambda it: it.trainer(it.llama(), it.rows(labels=[-100] * 3)).train(), 1),
    "bad-data": (lambda it: regress(it, float("nan")), 1),
    "float16-weights": (
        lambda it: it.trainer(it.llama().half(), it.rows(labels=LABELS), {"optim": "adamw_torch"}).train(),
        2,
    ),
    "learning-rate": (lambda it: it.trainer(it.gpt2(), it.rows(labels=LABELS), {"learning_rate": 1e30}).train(), 2),
}


@pytest.mark.parametrize("cause", LOSSES)
def test_the_first_bad_loss_of_a_run_is_one_event(parts, hosts, cause):
    train, step = LOSSES[cause]
    train(parts)
    assert causes(hosts) == ([f"nan-loss/{cause}"] if step else [])
    assert [event["evidence"]["training"]["step"] for event in hosts.events()] == ([step] if step else [])


@pytest.mark.parametrize(("losses", "step"), [("1n1nn1", None), ("11n", None), ("1n1" + "n" * 9, 4), ("nn", 1)])
def test_a_step_that_a_scaler_skips_is_normal(parts, losses, step):
    from tensortriage.evidence.silent.losses import LossLog

    log, state = LossLog(), SimpleNamespace()
    scaled = SimpleNamespace(scaler=parts.torch.amp.GradScaler("cpu"))
    trainer = SimpleNamespace(state=state, accelerator=scaled, args=None, optimizer=None, model=parts.llama())
    for state.global_step, loss in enumerate(losses):
        log.add(trainer, parts.torch.tensor(1.0 if loss == "1" else float("nan")), {})
    failure = log.failure(trainer, has_ended=True)
    assert (failure and failure.step) == step
