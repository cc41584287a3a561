"""Holds the sums of `check` against what transformers allocates.

python -m benchmarks.model_files.sums [MODEL_TYPE...]

Each type, or else every causal one that transformers names, is built from its default config on the meta device, at
full size, and run there.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from tensortriage.evidence.model_check import check_here
from tests.support.model_files import write_safetensors

LONGEST = 6000  # beyond the usual sliding windows


def errors(model, folder, context):
    """Of the weights and of the cache, as shares. The second is None where `check` gives no figure."""
    with torch.no_grad():
        ids = torch.ones(1, context, dtype=torch.long, device=model.device)
        layers = model(ids, use_cache=True).past_key_values.layers
    held = (getattr(layer, name, None) for layer in layers for name in ("keys", "values"))
    cache = sum(it.nbytes for it in held if it is not None)
    weights = sum(it.nbytes for it in model.parameters())
    fit = next(check_here([folder], context=context)).memory
    return fit.weights_bytes / weights - 1, None if fit.kv_cache_bytes is None else fit.kv_cache_bytes / max(
        cache, 1
    ) - 1


def on_meta(model_type, folder):
    with torch.device("meta"):
        config = transformers.AutoConfig.for_model(model_type)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    model.config.save_pretrained(folder)
    saved = {name: it.shape for name, it in model.named_parameters()}
    write_safetensors(folder / "model.safetensors", saved, "BF16")
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", LONGEST)
    return errors(model, folder, min(LONGEST, limit - 2))


def compare(model_types):
    outcomes = Counter()
    for model_type in model_types:
        with tempfile.TemporaryDirectory() as folder:
            try:
                weights, cache = on_meta(model_type, Path(folder))
            except Exception:  # noqa: BLE001 - Many models cannot run without data, or have no such cache.
                outcomes["does not run on meta"] += 1
                continue
        outcome = "no figure" if cache is None else "within 2%" if max(abs(weights), abs(cache)) <= 0.02 else "off"
        outcomes[outcome] += 1
        print(model_type, outcome, f"{weights:+.2%}", cache and f"{cache:+.2%}", flush=True)
    print(dict(outcomes))


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    compare(sys.argv[1:] or MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
