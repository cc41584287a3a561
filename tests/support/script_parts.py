"""Tiny models, tokenizers, pipelines and trainers of the real libraries, as a script would have them."""

import json
from contextlib import contextmanager
from pathlib import Path

import diffusers
import peft
import PIL.Image
import tokenizers
import torch
import transformers

WORDS = ["[UNK]", "[EOS]", "[MASK]", *(f"w{number}" for number in range(61))]
SIZES = {"vocab_size": 64, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def tokenizer(**special):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({it: at for at, it in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"eos_token": "[EOS]", "pad_token": "[UNK]"} | special
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special)


def ids(length=4, rows=1, value=5):
    return torch.full((rows, length), value)


def bert(head="Model", **changes):
    config = transformers.BertConfig(**SIZES | {"max_position_embeddings": 32} | changes)
    return getattr(transformers, f"Bert{head}")(config)


def roberta():
    return transformers.RobertaModel(transformers.RobertaConfig(max_position_embeddings=34, **SIZES))


def llama(head="ForCausalLM", **changes):
    return getattr(transformers, f"Llama{head}")(transformers.LlamaConfig(**SIZES | {"eos_token_id": None} | changes))


def gpt2(head="LMHeadModel", **changes):
    sizes = {"vocab_size": 64, "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 32}
    config = transformers.GPT2Config(bos_token_id=1, eos_token_id=None, **sizes | changes)
    return getattr(transformers, f"GPT2{head}")(config)


def t5():
    sizes = {"vocab_size": 64, "d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1, "num_heads": 2}
    return transformers.T5ForConditionalGeneration(transformers.T5Config(decoder_start_token_id=0, **sizes))


def vit():
    return transformers.ViTModel(transformers.ViTConfig(image_size=16, patch_size=8, **SIZES))


def clip_text():
    return transformers.CLIPTextModel(transformers.CLIPTextConfig(bos_token_id=0, eos_token_id=1, **SIZES))


def lora(model=None, **options):
    return peft.get_peft_model(model or llama(), peft.LoraConfig(**{"r": 2, "target_modules": ["q_proj"]} | options))


def saved(thing, folder):
    thing.save_pretrained(folder)
    return folder


def with_tokenizer(model, folder):
    return saved(tokenizer(), saved(model, folder))


def rows(count=4, **columns):
    return [{"input_ids": [5, 6, 7], **columns} for _ in range(count)]


def trainer(model, data, arguments=(), **options):
    quiet = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "use_cpu": True}
    chosen = quiet | {"max_steps": 2, "per_device_train_batch_size": 2} | dict(arguments)
    return transformers.Trainer(model, transformers.TrainingArguments("out", **chosen), train_dataset=data, **options)


def unet(**changes):
    blocks = {"down_block_types": ("CrossAttnDownBlock2D",), "up_block_types": ("CrossAttnUpBlock2D",)}
    sizes = {"block_out_channels": (8,), "layers_per_block": 1, "norm_num_groups": 4, "attention_head_dim": 2}
    return diffusers.UNet2DConditionModel(sample_size=8, **{"cross_attention_dim": 16} | blocks | sizes | changes)


def vae():
    return diffusers.AutoencoderKL(block_out_channels=(8,), norm_num_groups=4)


def stable_diffusion(kind="Pipeline", **parts):
    Path("vocab.json").write_text(json.dumps({"<|startoftext|>": 0, "<|endoftext|>": 1, "a</w>": 2}))
    Path("merges.txt").write_text("#version: 0.2\n")
    usual = {
        "vae": vae(),
        "unet": unet(),
        "text_encoder": clip_text(),
        "tokenizer": transformers.CLIPTokenizer("vocab.json", "merges.txt", model_max_length=77),
        "scheduler": diffusers.DDIMScheduler(steps_offset=1, clip_sample=False),
    }
    unused = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
    pipeline = getattr(diffusers, f"StableDiffusion{kind}")(**usual | unused | parts)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def draw(pipeline=None, prompt="a", **options):
    return (pipeline or stable_diffusion())(prompt, **{"num_inference_steps": 2, "output_type": "np"} | options)


def unet_lora(prefix="unet", layer="mid_block.attentions.0.transformer_blocks.0.attn2.to_k", width=16):
    return {
        f"{prefix}.{layer}.lora_A.weight": torch.ones(2, width),
        f"{prefix}.{layer}.lora_B.weight": torch.ones(8, 2),
    }


def picture():
    return PIL.Image.new("RGB", (16, 16))


@contextmanager
def one_rank():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()
