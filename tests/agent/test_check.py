"""`tensortriage check`, on files that the libraries wrote and on headers of real size."""

import json
import pickle
import random
import shutil

import pytest
from click.testing import CliRunner

from tensortriage.cli import main
from tensortriage_core.checking.problems import Machine
from tensortriage_core.checking.reports import check_models
from tests.support.model_files import FEW, SDXL, SDXL_UP, lora_of, shapes_of, write_gguf, write_safetensors
from tests.support.models import language_model

LLAMA = {"model_type": "llama", "vocab_size": 64, "num_hidden_layers": 4, "num_attention_heads": 8}
LLAMA |= {"num_key_value_heads": 2, "hidden_size": 1024, "max_position_embeddings": 100_000}
GGUF = {"block_count": 4, "embedding_length": 1024, "attention.head_count": 8, "attention.head_count_kv": 2}


def check(*arguments, status=0):
    result = CliRunner().invoke(main, ["check", "--json", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return [json.loads(line) for line in result.output.splitlines()]


def problems(report):
    return [it["id"] for it in report["problems"]]


def write_llama(folder, **config):
    layers = {f"model.layers.{index}.self_attn.q_proj.weight": (1024, 1024) for index in range(4)}
    write_safetensors(folder / "model.safetensors", {"model.embed_tokens.weight": (1024, 1024), **layers})
    (folder / "config.json").write_text(json.dumps(LLAMA | config))
    return folder


@pytest.mark.torch
def test_a_real_unet_and_its_loras_are_known_in_each_naming(tmp_path):
    from diffusers import UNet2DConditionModel

    settings = SDXL | {"transformer_layers_per_block": 1, "up_block_types": SDXL_UP}
    shapes = shapes_of(lambda: UNet2DConditionModel(**settings))
    write_safetensors(tmp_path / "a.safetensors", shapes)
    for naming in ("kohya", "peft", "diffusers"):
        write_safetensors(tmp_path / f"{naming}.safetensors", lora_of(shapes, naming))
    assert [(it["role"], it["family"]) for it in check(tmp_path)] == [
        ("diffusion-model", "sdxl"),
        *[("lora", "sdxl")] * 3,
    ]


@pytest.mark.torch
@pytest.mark.parametrize("kind", ["llama", "gpt2", "moe"])
def test_the_sums_are_what_transformers_allocates(tmp_path, kind):
    import torch

    model = language_model(kind)
    model.save_pretrained(tmp_path, max_shard_size="20KB")
    cache = model(torch.ones(1, 40, dtype=torch.long)).past_key_values
    [report] = check(tmp_path, "--context", 40)
    assert (report["role"], report["family"]) == ("language-model", model.config.model_type)
    assert report["parameters"] == model.num_parameters()
    assert report["memory"]["weights_bytes"] == sum(it.nbytes for it in model.parameters())
    assert report["memory"]["kv_cache_bytes"] == sum(it.keys.nbytes + it.values.nbytes for it in cache.layers)


@pytest.mark.torch
@pytest.mark.parametrize("is_zip", [True, False])
def test_what_torch_saved_is_read_without_unpickling(tmp_path, is_zip):
    import torch

    class Trap:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    weights = {name: torch.zeros(shape) for name, shape in FEW["vae"].items()}
    torch.save({"state_dict": weights, "hook": Trap()}, tmp_path / "a.ckpt", _use_new_zipfile_serialization=is_zip)
    [report] = check(tmp_path)
    assert (report["role"], report["format"], report["parameters"]) == ("vae", "pytorch", 512 * 36 + 128 * 27)
    assert not (tmp_path / "ran").exists()


@pytest.mark.torch
def test_a_gguf_gives_its_family_quant_and_cache(tmp_path):
    path = write_gguf(tmp_path / "a.gguf", "qwen3moe", GGUF, {"token_embd.weight": (64, 1024)})
    [report] = check(path, "--context", 1000)
    assert (report["family"], report["format"], report["quant"]) == ("qwen3_moe", "gguf", "Q8_0")
    assert report["memory"]["kv_cache_bytes"] == 4 * 1000 * 2 * (2 * 128) * 2


def test_a_model_that_does_not_fit_is_told_the_context_and_the_layers_that_would(tmp_path):
    [report] = check(write_llama(tmp_path), "--context", 2048, "--vram", 14 / 1024)
    fit = report["memory"]  # The weights take 10 MiB, and each layer's cache 1 KiB a token.
    assert (fit["fits"], fit["max_context"], fit["gpu_layers"]) == (False, 1024, 3)
    assert check(tmp_path, "--context", 1024, "--vram", 14 / 1024)[0]["memory"]["fits"]
    text = CliRunner().invoke(main, ["check", str(tmp_path), "--context", "2048", "--vram", str(14 / 1024)]).output
    assert all(words in " ".join(text.split()) for words in ("1,024 tokens", "3 of its 4 layers", "leave out"))


@pytest.mark.parametrize(
    ("config", "kept"),
    [
        ({"sliding_window": 100}, 400),
        ({"sliding_window": 100, "use_sliding_window": False}, 4000),
        ({"sliding_window": 100, "model_type": "gemma2"}, 2200),
        ({"layer_types": ["linear_attention"] * 3 + ["full_attention"]}, 1000),
        ({"layer_types": ["unheard_of"] * 4}, None),
        ({"num_hidden_layers": "many"}, None),
    ],
)
def test_each_layer_keeps_only_the_tokens_that_it_attends_to(tmp_path, config, kept):
    [report] = check(write_llama(tmp_path, **config), "--context", 1000)
    assert report["memory"]["kv_cache_bytes"] == (kept and kept * 1024)


@pytest.mark.parametrize(
    ("place", "kind", "belongs"),
    [
        ("models/checkpoints/anime", "sd15-lora", "models/loras"),
        ("models/unet", "vae", "models/vae"),
        ("models/Stable-diffusion", "sd15-lora", "models/Lora"),
        ("models/Stable-diffusion", "vae", None),
        ("models/clip", "t5-xxl", None),
        ("runs/checkpoints", "sd15-lora", None),
    ],
)
def test_a_file_in_the_wrong_folder_is_told_the_right_one(tmp_path, place, kind, belongs):
    write_safetensors(tmp_path / place / "a.safetensors", FEW[kind])
    [report] = check(tmp_path, status=int(bool(belongs)))
    assert [belongs in it["steps"][0] for it in report["problems"]] == [True] * bool(belongs)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-1], "/truncated"),
        (lambda data: data + b"more", "/overlong"),
        (lambda data: b"", "/empty"),
        (lambda data: b'{"error": "Unauthorized"}', "/server-error"),
        (lambda data: '{"error": "Unauthorized"}'.encode("utf-16"), "/server-error"),
        (lambda data: b"Invalid username or password.", "/server-error"),
        (lambda data: b"\0\5\x16\7\0\2" + bytes(90), "/mac-metadata"),
        (lambda data: b"<!doctype html>", "/html-page"),
        (lambda data: pickle.dumps({}), "/wrong-format"),
        (lambda data: bytes(range(1, 200)), ""),
    ],
)
def test_a_damaged_file_is_a_problem(tmp_path, spoil, cause):
    path = write_safetensors(tmp_path / "a.safetensors", FEW["vae"])
    path.write_bytes(spoil(path.read_bytes()))
    assert problems(*check(path, status=1)) == [f"checkpoint-corrupt{cause}"]


def test_a_file_that_is_just_short_is_told_how_much_it_lacks(tmp_path):
    file = write_llama(tmp_path) / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])
    [report] = check(tmp_path, status=1)
    assert "It lacks 100 bytes" in " ".join(report["problems"][0]["because"])


def test_shards_are_one_model_and_a_missing_one_is_named(tmp_path):
    for number in (1, 3):
        write_safetensors(tmp_path / f"big-0000{number}-of-00003.safetensors", {f"{number}": (2,)})
    [report] = check(tmp_path, status=1)
    assert problems(report) == ["missing-weights-file/shard"]
    assert "big-00002-of-00003" in report["problems"][0]["because"][0]
    assert report["memory"]["weights_bytes"] is None


def test_a_pipeline_is_one_model_and_copies_that_no_loader_opens_do_not_count(tmp_path):
    parts = {"unet": "sdxl", "vae": "vae"}
    (tmp_path / "model_index.json").write_text(json.dumps({it: ["diffusers", "Model"] for it in parts}))
    for part, kind in parts.items():
        write_safetensors(tmp_path / part / "diffusion_pytorch_model.safetensors", FEW[kind])
        (tmp_path / part / "diffusion_pytorch_model.bin").write_text("version https://git-lfs.github.com/spec/v1")
        (tmp_path / part / "config.json").write_text("{}")
    assert [(it["role"], it["family"]) for it in check(tmp_path)] == [("checkpoint", "sdxl")]
    shutil.rmtree(tmp_path / "vae")
    assert problems(*check(tmp_path, status=1)) == ["missing-weights-file/shard"]


def test_a_wrappers_prefix_and_a_broken_config_are_problems(tmp_path):
    write_safetensors(write_llama(tmp_path) / "model.safetensors", {"_orig_mod.lm_head.weight": (2, 2)})
    assert problems(*check(tmp_path, status=1)) == ["checkpoint-key-mismatch/prefix"]
    (write_llama(tmp_path) / "config.json").write_text('{"model_type": "llama",}')
    assert problems(*check(tmp_path, status=1)) == ["checkpoint-corrupt/config"]


def test_an_adapter_that_was_saved_while_compiled_is_a_problem(tmp_path):
    write_safetensors(tmp_path / "adapter_model.safetensors", {"base_model.model._orig_mod.q.lora_A.weight": (2, 4)})
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    assert problems(*check(tmp_path, status=1)) == ["checkpoint-key-mismatch/prefix"]


@pytest.mark.parametrize("context", [1000, 1001])
def test_a_context_past_the_models_own_is_told(tmp_path, context):
    write_llama(tmp_path, max_position_embeddings=1000)
    text = CliRunner().invoke(main, ["check", str(tmp_path), "--context", str(context), "--vram", "8"]).output
    assert ("made for only 1,000 tokens" in " ".join(text.split())) == (context > 1000)


@pytest.mark.posix
def test_a_dead_link_is_told_as_one(tmp_path):
    (tmp_path / "m.safetensors").symlink_to(tmp_path / "gone")
    [report] = check(tmp_path, status=1)
    assert "is a link to a file that is not there" in report["problems"][0]["summary"]


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        (Machine(), []),
        (Machine(packages={"torch": "2"}), ["missing-package/for-format"]),
        (Machine(packages={"torch": "2", "vllm": "1"}, capability=6.1), ["no-kernel-image"]),
        (Machine(packages={"torch": "2", "vllm": "1"}, capability=8.6), []),
    ],
)
def test_a_format_needs_its_package_and_its_card(tmp_path, machine, expected):
    write_llama(tmp_path, quantization_config={"quant_method": "awq", "bits": 4})
    [report] = check_models([str(tmp_path)], machine)
    assert (report.format, report.parameters, [it.id for it in report.problems]) == ("awq", None, expected)


def test_an_adapter_has_the_family_of_its_base(tmp_path):
    config = {"peft_type": "LORA", "base_model_name_or_path": str(write_llama(tmp_path / "base"))}
    write_safetensors(tmp_path / "tuned/adapter_model.safetensors", lora_of({"self_attn.q.weight": (4, 4)}, "peft"))
    (tmp_path / "tuned/adapter_config.json").write_text(json.dumps(config))
    assert [(it["role"], it["family"]) for it in check(tmp_path / "tuned")] == [("lora", "llama")]


@pytest.mark.posix
def test_a_loop_of_links_ends_and_an_empty_or_absent_path_is_told(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [problems(it) for it in check(tmp_path, tmp_path / "absent", status=1)] == [["missing-weights-file"]] * 2


@pytest.mark.torch
def test_no_change_of_a_few_bytes_makes_it_raise(tmp_path):
    import torch

    weights = {"decoder.conv_in.weight": torch.zeros(2, 4, 1, 1)}
    torch.save(weights, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    torch.save(weights, tmp_path / "new.pt")
    write_gguf(tmp_path / "a.gguf", "llama", GGUF, {"token_embd.weight": (1, 32)})
    write_safetensors(tmp_path / "a.safetensors", {"decoder.conv_in.weight": (2, 4, 1, 1)})
    chance = random.Random(1)
    for path in list(tmp_path.iterdir()):
        sound = path.read_bytes()
        for _ in range(300):
            data = bytearray(sound)
            for _ in range(chance.randint(1, 4)):
                data[chance.randrange(len(data))] = chance.choice([0, 255, *b'09-"[', chance.randrange(256)])
            path.write_bytes(data)
            [report] = check_models([str(path)], Machine(free_vram_bytes=1000))
            assert json.loads(json.dumps(report.to_dict()))["size_bytes"] == len(data)
