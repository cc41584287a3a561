"""The memory that a saved model takes once it is loaded, and how much of it a card holds."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import NamedTuple

from tensortriage_core.evidence import CacheLayers
from tensortriage_core.formats import UNQUANTIZED
from tensortriage_core.models.cache import Attention, cache_bytes, longest_context
from tensortriage_core.models.contents import Layout, Stored
from tensortriage_core.models.saved import SavedModel

DEFAULT_CONTEXT = 8192

VALUE_BYTES = {"float32": 4, "float16": 2, "bfloat16": 2, "F32": 4, "F16": 2, "BF16": 2}
_LAYER = re.compile(r"(?:^|\.)(?:layers|h|blk|blocks)\.([0-9]{1,4})\.")
# Masks that old files hold, and the layers for drafting several tokens at once.
_NEVER_LOADED = re.compile(r"\.(?:attn|attention)\.(?:masked_)?bias$|^mtp\.")


@dataclass(frozen=True, slots=True)
class Fit:
    """An estimate. It leaves out activations, the CUDA context and a recurrent layer's state."""

    weights_bytes: int | None = None
    kv_cache_bytes: int | None = None
    context: int | None = None  # the tokens that the cache is counted for
    available_bytes: int | None = None
    fits: bool | None = None
    max_context: int | None = None  # the most tokens that fit beside all the weights
    gpu_layers: int | None = None  # the most layers that fit at this context, if not all do
    layers: int | None = None
    trained_context: int | None = None  # the most tokens that the model was made for


class Size(NamedTuple):
    weights_bytes: int | None = None
    parameters: int | None = None
    cache: list[CacheLayers] | None = None  # one entry for each layer
    max_context: int | None = None


def size_of(model: SavedModel) -> Size:
    if not model.is_whole:
        return Size()
    if model.parts:
        sizes = [size_of(part) for part in model.parts.values()]
        counts = [it.parameters or 0 for it in sizes]
        return Size(sum(it.weights_bytes or 0 for it in sizes), sum(counts) if all(counts) else None)
    is_language = model.identity.role == "language-model"
    layout = Layout(_loaded_tensors(model)) if is_language else model.layout
    size = Size(layout.size_bytes, None if model.is_packed else layout.elements.total())
    if not is_language or (model.config.get("architectures") and not model.generates):
        return size
    attention = Attention.of_gguf(model.metadata) if model.metadata else Attention(model.config)
    value_bytes = 2 if model.metadata else _stated_value_bytes(model) or VALUE_BYTES.get(layout.dtype or "", 2)
    return size._replace(cache=attention.layers(value_bytes), max_context=attention.max_context)


def _stated_value_bytes(model: SavedModel) -> int | None:
    return VALUE_BYTES.get(str(model.config.get("dtype") or model.config.get("torch_dtype")))


def _loaded_tensors(model: SavedModel) -> dict[str, Stored]:
    """transformers converts the weights to the config's dtype, and keeps a tied head once."""
    tensors = {name: it for name, it in model.layout.tensors.items() if not _NEVER_LOADED.search(name)}
    head = tensors.get("lm_head.weight")
    if head and model.config.get("tie_word_embeddings") and list(tensors.values()).count(head) > 1:
        del tensors["lm_head.weight"]
    if (value_bytes := _stated_value_bytes(model)) and model.format[0] in UNQUANTIZED:
        for name, it in tensors.items():
            if it.size_bytes and VALUE_BYTES.get(it.dtype, value_bytes) != value_bytes:
                tensors[name] = it._replace(size_bytes=prod(it.shape) * value_bytes)
    return tensors


def fit_of(model: SavedModel, size: Size, context: int | None, available_bytes: int | None) -> Fit:
    weights, cache = size.weights_bytes, size.cache
    if weights is None:
        return Fit(available_bytes=available_bytes)
    if cache is None:
        fits = None if available_bytes is None else weights <= available_bytes
        if fits and model.identity.role == "language-model":
            fits = None  # That depends on a cache whose size is unknown.
        return Fit(weights, available_bytes=available_bytes, fits=fits)
    context = context or min(DEFAULT_CONTEXT, size.max_context or DEFAULT_CONTEXT)
    needed = cache_bytes(cache, context)
    if available_bytes is None:
        return Fit(weights, needed, context, layers=len(cache), trained_context=size.max_context)
    fits = weights + needed <= available_bytes
    longest = longest_context(cache, available_bytes - weights, max(size.max_context or 0, context * fits) or None)
    layers = None if fits else _layers_within(model, cache, context, available_bytes)
    return Fit(weights, needed, context, available_bytes, fits, longest, layers, len(cache), size.max_context)


def _layers_within(model: SavedModel, cache: list[CacheLayers], context: int, available_bytes: int) -> int:
    """What lies outside the layers is counted first. llama.cpp leaves the input embedding in RAM."""
    sizes = Counter[int | None]()
    for name, tensor in _loaded_tensors(model).items():
        if name != "token_embd.weight":
            sizes[int(found[1]) if (found := _LAYER.search(name)) else None] += tensor.size_bytes
    costs = (sizes[index] + cache_bytes([layer], context) for index, layer in enumerate(cache))
    return sum(sizes[None] + total <= available_bytes for total in accumulate(sorted(costs, reverse=True)))
