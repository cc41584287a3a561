"""Finding the odd file in a ComfyUI workflow. benchmarks/model_files/comfyui_walk.py does so in the real one."""

import sys
from types import ModuleType

import pytest

from tensortriage.integrations.hosts.comfyui_models import with_odd_file, with_whereabouts
from tensortriage_core.analysis import analyze
from tensortriage_core.event import UNLISTED_MODEL, Event, ExceptionInfo
from tensortriage_core.evidence import Evidence, Software
from tests.support.model_files import FEW, write_safetensors

FOLDERS = {"diffusion_models": ("sdxl", "sd15", "vae"), "text_encoders": ("clip-l", "t5-xxl"), "loras": ("sd15-lora",)}
SHAPES = "mat1 and mat2 shapes cannot be multiplied (77x4096 and 768x320)"


@pytest.fixture(autouse=True)
def folder_paths(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "folder_paths", module := ModuleType("folder_paths"))
    module.folder_names_and_paths = {it: ([tmp_path / it], set()) for it in (*FOLDERS, "vae")}
    for folder, kinds in FOLDERS.items():
        for kind in kinds:
            write_safetensors(tmp_path / folder / f"{kind}.safetensors", FEW[kind])


def event_of(error):
    return Event(source="agent", exceptions=(error,), evidence=Evidence(software=Software(app="ComfyUI")))


def blamed(message, model="sd15", encoder="clip-l", failed="sampler"):
    graph = {
        "unet": {"class_type": "UNETLoader", "inputs": {"unet_name": f"{model}.safetensors"}},
        "clip": {"class_type": "CLIPLoader", "inputs": {"clip_name": f"{encoder}.safetensors"}},
        "lora": {"class_type": "LoraLoader", "inputs": {"model": ["unet", 0], "lora_name": "sd15-lora.safetensors"}},
        "text": {"class_type": "CLIPTextEncode", "inputs": {"clip": ["clip", 0], "conditioning": ["text", 0]}},
        "sampler": {"class_type": "KSampler", "inputs": {"model": ["lora", 0], "positive": ["text", 0]}},
    }
    event = analyze(with_odd_file(event_of(ExceptionInfo("RuntimeError", message)), graph[failed], graph.get))
    return event.evidence.checkpoint and (event.evidence.checkpoint.file, " ".join(event.diagnoses[0].steps))


def test_the_odd_file_is_named_with_what_belongs_there():
    assert "`models/vae`" in blamed("Could not detect model type", model="vae", failed="unet")[1]
    file, steps = blamed(SHAPES, encoder="t5-xxl")
    assert (file, "the text encoder CLIP-L" in steps) == ("t5-xxl.safetensors", True)
    assert blamed(SHAPES, model="sdxl")[0] == "clip-l.safetensors"  # It lacks CLIP-G, and a LoRA raises nothing.


def test_no_file_is_blamed_if_all_suit_or_the_error_is_of_another_kind():
    assert (blamed(SHAPES), blamed("The disk is full.", encoder="t5-xxl")) == (None, None)


@pytest.mark.parametrize(
    ("name", "node", "cause"),
    [
        ("vae.safetensors", "VAELoader", "missing-weights-file/wrong-folder"),
        ("old\\SDXL.safetensors", "UNETLoader", "missing-weights-file/other-name"),
        ("sd15-lora.safetensors", "VAELoader", "model-family-mismatch/wrong-role"),
        ("absent.safetensors", "VAELoader", "missing-weights-file/not-in-list"),
    ],
)
def test_a_file_that_is_not_in_the_list_is_looked_for(name, node, cause):
    assert analyze(with_whereabouts(name, node, event_of(UNLISTED_MODEL))).facets["cause"] == cause


def test_what_was_typed_into_an_unknown_node_is_not_kept():
    assert "secret" not in str(with_whereabouts("a secret.pt", "Custom", event_of(UNLISTED_MODEL)))
