"""The wrong model in a real loader, and parts of different families in a real pipeline."""

import pytest

from tests.support.model_files import FEW, write_safetensors
from tests.support.models import language_model

pytestmark = pytest.mark.torch

SMALL = {"block_out_channels": (8,), "down_block_types": ("CrossAttnDownBlock2D",), "layers_per_block": 1}
SMALL |= {"norm_num_groups": 4, "attention_head_dim": 2}


def unet(width):
    from diffusers import UNet2DConditionModel

    return UNet2DConditionModel(cross_attention_dim=width, up_block_types=("CrossAttnUpBlock2D",), **SMALL)


def vae(channels=4):
    from diffusers import AutoencoderKL

    return AutoencoderKL(block_out_channels=(8,), latent_channels=channels, norm_num_groups=4)


def pipeline(width=768, control_width=768, channels=4):
    from diffusers import ControlNetModel, DDIMScheduler, StableDiffusionControlNetPipeline

    controlnet = ControlNetModel(cross_attention_dim=control_width, conditioning_embedding_out_channels=(4,), **SMALL)
    absent = dict.fromkeys(("text_encoder", "tokenizer", "safety_checker", "feature_extractor"))
    scheduler = DDIMScheduler(steps_offset=1, clip_sample=False)
    parts = {"vae": vae(channels), "unet": unet(width), "controlnet": controlnet, "scheduler": scheduler}
    return StableDiffusionControlNetPipeline(**parts, **absent, requires_safety_checker=False)


def draw(torch, pipe, width=768):
    settings = {"num_inference_steps": 1, "guidance_scale": 1, "height": 8, "width": 8}
    return pipe(prompt_embeds=torch.ones(1, 4, width), image=torch.ones(1, 3, 8, 8), **settings)


def told(event):
    best = event.diagnoses[0]
    return best.id, " ".join((best.summary, *best.because, *best.steps))


def test_a_vae_given_as_a_unet(event_of, tmp_path):
    from diffusers import UNet2DConditionModel

    unet(768).save_config(tmp_path / "config")
    path = write_safetensors(tmp_path / "mine.safetensors", FEW["vae"])
    event = event_of(lambda: UNet2DConditionModel.from_single_file(str(path), config=str(tmp_path / "config")))
    cause, text = told(event)
    assert (cause, event.evidence.checkpoint.role) == ("model-family-mismatch/wrong-role", "vae")
    assert "is a VAE for SD 1.5, SD 2 or SDXL, and the loader wants a diffusion model" in text
    assert "AutoencoderKL" in text


@pytest.mark.parametrize(
    ("given", "cause"),
    [("sd15-lora", "model-family-mismatch/wrong-role"), ("sdxl", "unknown-architecture/no-checkpoint")],
)
def test_a_file_that_forge_does_not_recognize(event_of, tmp_path, given, cause):
    loader = {"__name__": "backend.loader"}
    exec("def forge_loader(sd): raise ValueError('Failed to recognize model type!')", loader)
    path = write_safetensors(tmp_path / "mine.safetensors", FEW[given])
    found, text = told(event_of(loader["forge_loader"], str(path)))
    assert found == cause
    assert "transformers" not in text


def test_a_vaes_folder_given_as_a_language_model(event_of, tmp_path):
    from transformers import AutoModelForCausalLM

    vae().save_pretrained(tmp_path)
    assert "wants a language model" in told(event_of(AutoModelForCausalLM.from_pretrained, tmp_path))[1]


@pytest.mark.parametrize(("given", "cause"), [(vae, "wrong-role"), (lambda: unet(2048), "other-class")])
def test_another_models_state_dict(event_of, given, cause):
    assert told(event_of(unet(768).load_state_dict, given().state_dict()))[0] == f"model-family-mismatch/{cause}"


@pytest.mark.parametrize(
    ("parts", "cause", "words"),
    [
        ({"control_width": 2048}, "odd-part", "a ControlNet for SDXL"),
        ({"channels": 16}, "odd-part", "a VAE for Flux or SD 3"),
        ({"width": 2048}, "other-class", "(SDXL), and it was loaded as one of SD 1.5"),
    ],
)
def test_the_odd_part_of_a_pipeline_is_named_at_the_first_step(torch, event_of, parts, cause, words):
    found, text = told(event_of(draw, torch, pipeline(**parts)))
    assert (found, words in text) == (f"model-family-mismatch/{cause}", True)


def test_parts_that_belong_together_are_not_blamed_for_a_shape_error(torch, event_of):
    assert event_of(draw, torch, pipeline(), 100).evidence.checkpoint is None


@pytest.mark.parametrize("prefix", ["_orig_mod.", "module.", "module._orig_mod.", "model."])
def test_a_wrappers_prefix_is_named(event_of, prefix):
    model = language_model("gpt2")
    cause, text = told(event_of(model.load_state_dict, {prefix + name: it for name, it in model.state_dict().items()}))
    assert (cause, f'k.replace("{prefix}", "", 1)' in text) == ("checkpoint-key-mismatch/prefix", True)


def test_a_wrapped_model_is_told_to_load_into_the_inner_one(torch, event_of):
    model = language_model("gpt2")
    assert "inner model" in told(event_of(torch.nn.DataParallel(model).load_state_dict, model.state_dict()))[1]


def test_a_missing_shard_is_named(event_of, tmp_path):
    from transformers import AutoModelForCausalLM

    language_model().save_pretrained(tmp_path, max_shard_size="30KB")
    (shard := sorted(tmp_path.glob("*.safetensors"))[1]).unlink()
    event = event_of(AutoModelForCausalLM.from_pretrained, tmp_path)
    assert told(event)[0] == "missing-weights-file/shard"
    assert (event.evidence.checkpoint.file, event.evidence.checkpoint.family) == (shard.name, "llama")


def test_running_out_of_memory_says_what_context_the_card_holds(torch, event_of):
    def run_out(*_):
        raise torch.OutOfMemoryError(
            "CUDA out of memory. Tried to allocate 256.00 KiB (GPU 0; 1.00 MiB total capacity; 900.00 KiB already "
            "allocated; 0 bytes free; 900.00 KiB reserved in total by PyTorch)"
        )

    model = language_model()
    model.lm_head.register_forward_hook(run_out)
    room = 2**20 - sum(it.nbytes for it in model.parameters())  # Each token takes 1 KiB.
    text = told(event_of(model, torch.ones(1, 4, dtype=torch.long)))[1]
    assert f"1 MiB holds this model up to {room // 1024 // 10 * 10} tokens" in text
