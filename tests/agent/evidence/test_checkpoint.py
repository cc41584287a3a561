"""Files that will not open, and keys that do not match."""

import json
import os
import struct
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensortriage_core.models.header import read_header
from tests.support.models import language_model

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 4265146304\n"
UNET = "unet"
PAGE = b"\xef\xbb\xbf\n<!DOCTYPE html><html><body>Sign in</body></html>"


def write_sound(torch, path):
    import gguf
    from safetensors.torch import save_file

    if path.suffix == ".safetensors":
        save_file({"a.weight": torch.ones(64, 64)}, path)
    elif path.suffix == ".pt":
        torch.save({"a.weight": torch.ones(64, 64)}, path)
    else:
        writer, kind = gguf.GGUFWriter(path, "llama"), gguf.GGMLQuantizationType.Q4_0
        writer.add_token_list(["a", "b" * 300])
        writer.add_token_scores([0.5, 0.25])
        writer.add_tensor("a.weight", gguf.quants.quantize(torch.ones(64, 64).numpy(), kind), raw_dtype=kind)
        for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file):
            step()
        writer.close()


@pytest.mark.torch
@pytest.mark.parametrize("ending", [".safetensors", ".pt", ".gguf"])
@pytest.mark.parametrize("content", ["lfs-pointer", "html", "truncated", "empty", "zeros"])
def test_what_a_file_really_is(torch, event_of, tmp_path, ending, content):
    import gguf
    from safetensors.torch import load_file

    path = tmp_path / f"weights{ending}"
    write_sound(torch, path)
    sound = path.read_bytes()
    assert not read_header(str(path)).is_damaged
    damaged = {"lfs-pointer": POINTER, "html": PAGE, "truncated": sound[:-900], "empty": b"", "zeros": bytes(5000)}
    path.write_bytes(damaged[content])
    event = event_of({".safetensors": load_file, ".pt": torch.load, ".gguf": gguf.GGUFReader}[ending], path)
    checkpoint = event.evidence.checkpoint
    assert (checkpoint.file, checkpoint.content, checkpoint.size_bytes) == (path.name, content, len(damaged[content]))
    if content == "lfs-pointer":
        assert checkpoint.expected_bytes == 4265146304
        assert event.facets["cause"] == "checkpoint-corrupt/lfs-pointer"
    elif content == "truncated" and ending != ".pt":
        assert checkpoint.expected_bytes == len(sound)
    assert event.facets["cause"].startswith("checkpoint-corrupt")


@pytest.mark.torch
@pytest.mark.parametrize("style", ["literal", "join", "attribute"])
def test_a_path_that_is_in_no_variable_is_found(event_of, tmp_path, monkeypatch, style):
    from safetensors import safe_open

    monkeypatch.chdir(tmp_path)
    (tmp_path / "unet.safetensors").write_bytes(POINTER)
    load, argument = {
        "literal": (lambda _: safe_open("unet.safetensors", "pt"), None),
        "join": (lambda folder: safe_open(folder / f"{UNET}.safetensors", "pt"), tmp_path),
        "attribute": (lambda args: safe_open(args.weights, "pt"), SimpleNamespace(weights="./unet.safetensors")),
    }[style]
    assert event_of(load, argument).facets["cause"] == "checkpoint-corrupt/lfs-pointer"


@pytest.mark.parametrize("name", ["result.json", "result.safetensors"])
@pytest.mark.parametrize("work", [lambda file: json.dump(object(), file), lambda file: 1 / 0])
def test_a_file_that_was_being_written_is_not_damaged(event_of, tmp_path, name, work):
    def export(path):
        with open(path, "w") as file:
            work(file)

    assert event_of(export, tmp_path / name).diagnoses == ()


@pytest.mark.torch
def test_the_one_damaged_shard_is_found(event_of, tmp_path):
    from transformers import AutoModelForCausalLM

    language_model().save_pretrained(tmp_path, max_shard_size="10KB")
    shard = sorted(tmp_path.glob("*.safetensors"))[-2]
    shard.write_bytes(POINTER)
    evidence = event_of(AutoModelForCausalLM.from_pretrained, tmp_path).evidence
    assert (evidence.checkpoint.file, evidence.checkpoint.content) == (shard.name, "lfs-pointer")
    assert evidence.tensors.never_loaded == ()


@pytest.mark.torch
def test_missing_and_unexpected_keys(event_of):
    model = language_model("gpt2")
    saved = {name.replace("c_fc.weight", "up.weight"): value for name, value in model.state_dict().items()}
    event = event_of(model.load_state_dict, saved)
    checkpoint = event.evidence.checkpoint
    assert (checkpoint.missing, checkpoint.missing_count) == (("transformer.h.[0-3].mlp.c_fc.weight",), 4)
    assert checkpoint.unexpected == ("transformer.h.[0-3].mlp.up.weight",)
    assert event.facets["cause"].startswith("checkpoint-key-mismatch")


@pytest.mark.torch
def test_a_saved_tensor_of_another_shape(torch, event_of):
    model = language_model()
    event = event_of(model.load_state_dict, model.state_dict() | {"lm_head.weight": torch.ones(97, 32)})
    operands = [(it.name, it.shape) for it in event.evidence.tensors.operands]
    assert operands == [("lm_head.weight", (96, 32)), ("checkpoint", (97, 32))]
    assert event.facets["cause"].startswith("checkpoint-shape-mismatch")


@pytest.mark.torch
def test_a_key_that_the_checkpoint_lacks(torch, event_of):
    def convert(zork):
        return zork["blocks.0.attn.k_img.weight"]

    checkpoint = event_of(convert, {"blocks.0.attn.k.weight": torch.ones(1)}).evidence.checkpoint
    assert (checkpoint.key, checkpoint.nearest) == ("blocks.0.attn.k_img.weight", ("blocks.0.attn.k.weight",))


@pytest.mark.torch
def test_a_key_error_about_something_else_names_no_key(event_of):
    assert event_of(lambda model: {}["example.org"], language_model()).evidence.checkpoint is None


@pytest.mark.posix
def test_only_regular_files_are_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe.gguf")
    assert [read_header(str(tmp_path / name)) for name in ("pipe.gguf", ".", "absent.pt", "a\0.pt")] == [None] * 4


def safetensors_with(header):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "data_offsets"]), inner),
    max_leaves=6,
)
STARTS = st.sampled_from([b"", b"PK\x03\x04", b"GGUF\x03\0\0\0", b"GGUF" + struct.pack("<IQQQ", 3, 1, 1, 0)])


@given(data=st.builds(bytes.__add__, STARTS, st.binary(max_size=80)) | JSON.map(safetensors_with))
def test_any_bytes_have_a_header(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "any.bin"
    path.write_bytes(data)
    assert read_header(str(path)).size_bytes == len(data)
