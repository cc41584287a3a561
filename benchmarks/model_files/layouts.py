"""The tensors of real model classes at full size, each under "ROLE FAMILY" and any further words."""

import json
import subprocess
from pathlib import Path

from tests.support.model_files import SDXL, SDXL_UP, VAE, lora_of, shapes_of

SD3 = {"num_layers": 24, "num_attention_heads": 24, "caption_projection_dim": 1536, "pos_embed_max_size": 192}
CLIP = {"clip-l": (768, 12), "clip-h": (1024, 16), "clip-g": (1280, 20)}
DIFFUSERS = {
    "diffusion-model sd15": ("UNet2DConditionModel", {"cross_attention_dim": 768}),
    "diffusion-model sd2": ("UNet2DConditionModel", {"cross_attention_dim": 1024, "use_linear_projection": True}),
    "diffusion-model sdxl": ("UNet2DConditionModel", SDXL | {"up_block_types": SDXL_UP}),
    "diffusion-model sd3": ("SD3Transformer2DModel", SD3),
    "diffusion-model flux": ("FluxTransformer2DModel", {}),
    "diffusion-model flux2": ("Flux2Transformer2DModel", {}),
    "diffusion-model wan": ("WanTransformer3DModel", {}),
    "diffusion-model hunyuan-video": ("HunyuanVideoTransformer3DModel", {}),
    "diffusion-model qwen-image": ("QwenImageTransformer2DModel", {}),
    "diffusion-model ltx": ("LTXVideoTransformer3DModel", {}),
    "diffusion-model ltx2": ("LTX2VideoTransformer3DModel", {}),
    "controlnet sd15": ("ControlNetModel", {"cross_attention_dim": 768}),
    "controlnet sdxl": ("ControlNetModel", SDXL),
    "controlnet sd3": ("SD3ControlNetModel", SD3),
    "controlnet flux": ("FluxControlNetModel", {"num_layers": 5, "num_single_layers": 0}),
    "controlnet qwen-image": ("QwenImageControlNetModel", {"num_layers": 5}),
    "vae None": ("AutoencoderKL", VAE),
    "vae wan": ("AutoencoderKLWan", {}),
    "vae hunyuan-video": ("AutoencoderKLHunyuanVideo", {}),
    "vae ltx": ("AutoencoderKLLTXVideo", {}),
    "vae flux2": ("AutoencoderKLFlux2", {}),
}


def of_diffusers():
    import diffusers
    import transformers

    found = {
        label: shapes_of(lambda name=name, settings=settings: getattr(diffusers, name)(**settings))
        for label, (name, settings) in DIFFUSERS.items()
    }
    for family, (width, heads) in CLIP.items():
        config = transformers.CLIPTextConfig(hidden_size=width, num_attention_heads=heads)
        found[f"text-encoder {family}"] = shapes_of(lambda config=config: transformers.CLIPTextModel(config))
    found["text-encoder t5"] = shapes_of(lambda: transformers.T5EncoderModel(transformers.T5Config(d_model=4096)))
    found["clip-vision None"] = shapes_of(lambda: transformers.CLIPVisionModel(transformers.CLIPVisionConfig()))
    return found


def of_comfyui(folder, python):
    script = Path(__file__).with_name("comfyui_layouts.py").absolute()
    printed = subprocess.run([python, script], cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed.splitlines()[-1])


def with_loras(layouts):
    denoisers = {label.split()[1]: it for label, it in layouts.items() if label.startswith("diffusion-model")}
    namings = ("kohya", "peft", "diffusers")
    return layouts | {f"lora {family} {it}": lora_of(denoisers[family], it) for family in denoisers for it in namings}
