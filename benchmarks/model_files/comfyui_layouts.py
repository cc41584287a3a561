"""Prints the tensors of ComfyUI's own model classes as JSON. It is run by ComfyUI's Python, in ComfyUI's folder."""

import json
import sys
from importlib import import_module

import torch

sys.path.insert(0, "")
import_module("comfy.cli_args").args.cpu = True

BUILD = {"dtype": torch.float16, "device": "meta", "operations": import_module("comfy.ops").disable_weight_init}
UNET = {"image_size": 32, "in_channels": 4, "model_channels": 320, "use_spatial_transformer": True, "legacy": False}
SD15 = UNET | {"num_res_blocks": [2] * 4, "channel_mult": [1, 2, 4, 4], "context_dim": 768, "num_heads": 8}
SD15 |= {"transformer_depth_middle": 1}
SD2 = SD15 | {"context_dim": 1024, "use_linear_in_transformer": True}
SDXL = UNET | {"num_res_blocks": [2] * 3, "channel_mult": [1, 2, 4], "context_dim": 2048, "num_head_channels": 64}
SDXL |= {"num_classes": "sequential", "adm_in_channels": 2816, "use_linear_in_transformer": True}
SDXL |= {"transformer_depth_middle": 10}
DIT = {"in_channels": 16, "out_channels": 16, "vec_in_dim": 768, "context_in_dim": 4096, "hidden_size": 3072}
DIT |= {"mlp_ratio": 4.0, "num_heads": 24, "axes_dim": [16, 56, 56], "theta": 10000, "qkv_bias": True}
DIT |= {"guidance_embed": True}
FLUX = DIT | {"depth": 19, "depth_single_blocks": 38, "patch_size": 2, "txt_ids_dims": []}
HUNYUAN = DIT | {"depth": 20, "depth_single_blocks": 40, "patch_size": [1, 2, 2], "byt5": False, "meanflow": False}
HUNYUAN |= {"use_cond_type_embedding": False, "vision_in_dim": None, "meanflow_sum": False}
SD3 = {"input_size": None, "in_channels": 16, "depth": 24, "adm_in_channels": 2048, "num_patches": 36864}
SD3 |= {"pos_embed_max_size": 192}
VAE = {"double_z": True, "resolution": 256, "in_channels": 3, "out_ch": 3, "ch": 128, "ch_mult": [1, 2, 4, 4]}
VAE |= {"num_res_blocks": 2, "attn_resolutions": []}


def shapes(place, **settings):
    module, name = place.split(":")
    with torch.device("meta"):
        model = getattr(import_module(f"comfy.{module}"), name)(**settings)
    return {key: tuple(tensor.shape) for key, tensor in model.state_dict().items()}


def unets():
    for family, settings in {"sd15": SD15, "sd2": SD2, "sdxl": SDXL}.items():
        down = [0, 0, 2, 2, 10, 10] if family == "sdxl" else [1] * 6 + [0] * 2
        up = [0] * 3 + [2] * 3 + [10] * 3 if family == "sdxl" else [1] * 9 + [0] * 3
        both = settings | BUILD | {"transformer_depth": down, "transformer_depth_output": up}
        unet = shapes("ldm.modules.diffusionmodules.openaimodel:UNetModel", out_channels=4, **both)
        yield f"diffusion-model {family}", unet
        yield f"controlnet {family}", shapes("cldm.cldm:ControlNet", hint_channels=3, **both)


def others():
    for family, place, settings in [
        ("sd3", "ldm.modules.diffusionmodules.mmdit:MMDiT", SD3),
        ("flux", "ldm.flux.model:Flux", FLUX),
        ("hunyuan-video", "ldm.hunyuan_video.model:HunyuanVideo", HUNYUAN),
        ("wan", "ldm.wan.model:WanModel", {"dim": 1536, "ffn_dim": 8960, "num_heads": 12, "num_layers": 30}),
        ("qwen-image", "ldm.qwen_image.model:QwenImageTransformer2DModel", {}),
        ("ltx", "ldm.lightricks.model:LTXVModel", {}),
    ]:
        yield f"diffusion-model {family}", shapes(place, **settings, **BUILD)
    for channels in (4, 16):
        settings = {"embed_dim": channels, "ddconfig": VAE | {"z_channels": channels}}
        yield f"vae None {channels}", shapes("ldm.models.autoencoder:AutoencoderKL", **settings)
    yield "vae wan", shapes("ldm.wan.vae:WanVAE", dim=96, z_dim=16, temperal_downsample=[False, True, True])
    yield "vae ltx", shapes("ldm.lightricks.vae.causal_video_autoencoder:VideoVAE")
    for family, place, config in [
        ("clip-l", "clip_model:CLIPTextModel", "sd1_clip_config"),
        ("clip-g", "clip_model:CLIPTextModel", "clip_config_bigg"),
        ("t5", "text_encoders.t5:T5", "text_encoders/t5_config_xxl"),
        ("umt5", "text_encoders.t5:T5", "text_encoders/umt5_config_xxl"),
    ]:
        with open(f"comfy/{config}.json", encoding="utf-8") as file:
            yield f"text-encoder {family}", shapes(place, config_dict=json.load(file), **BUILD)


print(json.dumps(dict([*unets(), *others()])))
