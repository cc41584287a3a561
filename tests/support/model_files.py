"""Model files with the tensors of real architectures, at full size. Their data is a hole, so they take no disk."""

import json
import struct
from math import prod

WIDTHS = {"F32": 4, "F16": 2, "BF16": 2, "I64": 8, "I32": 4, "U8": 1, "F8_E4M3": 1}

SDXL = {
    "block_out_channels": (320, 640, 1280),
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
    "transformer_layers_per_block": (1, 2, 10),
    "attention_head_dim": (5, 10, 20),
    "cross_attention_dim": 2048,
    "use_linear_projection": True,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 256,
    "projection_class_embeddings_input_dim": 2816,
}
SDXL_UP = ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D")
VAE = {
    "block_out_channels": (128, 256, 512, 512),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 2,
}
# The least that each of these is known by
FEW = {
    "vae": {"decoder.conv_in.weight": (512, 4, 3, 3), "encoder.conv_in.weight": (128, 3, 3, 3)},
    "sdxl": {"input_blocks.4.1.transformer_blocks.0.attn2.to_k.weight": (640, 2048)},
    "sd15": {"input_blocks.1.1.transformer_blocks.0.attn2.to_k.weight": (320, 768)},
    "sd15-lora": {"lora_unet_down_blocks_0_attentions_0_transformer_blocks_0_attn2_to_k.lora_down.weight": (4, 768)},
    "clip-l": {"text_model.embeddings.token_embedding.weight": (49408, 768)},
    "t5-xxl": {"shared.weight": (32128, 4096)},
}


def write_safetensors(path, shapes, dtype="F16", metadata=None):
    table, end = {"__metadata__": metadata} if metadata else {}, 0
    for name, shape in shapes.items():
        size = prod(shape) * WIDTHS[dtype]
        table[name], end = {"dtype": dtype, "shape": list(shape), "data_offsets": [end, end + size]}, end + size
    text = json.dumps(table, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
    return path


def write_gguf(path, architecture, settings, shapes, words=3):
    """Through llama.cpp's own writer, with every tensor as Q8_0."""
    import gguf
    import numpy

    writer = gguf.GGUFWriter(path, architecture)
    for key, value in settings.items():
        writer.add_uint32(f"{architecture}.{key}", value)
    writer.add_token_list([f"word{number}" for number in range(words)])
    sizes = [prod(shape) // 32 * 34 for shape in shapes.values()]
    for (name, shape), size in zip(shapes.items(), sizes, strict=True):
        writer.add_tensor_info(name, shape, numpy.dtype("float32"), size, gguf.GGMLQuantizationType.Q8_0)
    for step in (writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_ti_data_to_file):
        step()
    writer.close()
    with path.open("r+b") as file:
        file.truncate(sum(-(-size // 32) * 32 for size in (path.stat().st_size, *sizes)))
    return path


def shapes_of(build):
    import torch

    with torch.device("meta"):
        return {name: tuple(tensor.shape) for name, tensor in build().state_dict().items()}


def lora_of(shapes, naming, rank=8):
    """For each attention layer's projections, as kohya, peft or ComfyUI's trainers name them."""
    lora = {}
    for name, shape in shapes.items():
        if len(shape) == 2 and "attn" in name and name.endswith(".weight"):
            module = name.removesuffix(".weight")
            start, down, up = {
                "kohya": (f"lora_unet_{module.replace('.', '_')}", "lora_down", "lora_up"),
                "peft": (f"base_model.model.{module}", "lora_A", "lora_B"),
                "diffusers": (f"transformer.{module}", "lora_A", "lora_B"),
            }[naming]
            lora |= {f"{start}.{down}.weight": (rank, shape[1]), f"{start}.{up}.weight": (shape[0], rank)}
    return lora
