"""How much of a LoRA reached ComfyUI's models. It only logs the keys that it cannot place or fit."""

import math
from typing import Any

from tensortriage.evidence.model.parts import children
from tensortriage.evidence.model.torch_objects import shape_of, tensor_class
from tensortriage.evidence.silent.adapters import is_of_text_encoder, layers_in
from tensortriage.runtime.objects import attributes, descends, entries, is_a, items
from tensortriage_core.evidence import AdapterFit


def fit_of_lora(lora: object, given: tuple[Any, Any], patched: tuple[Any, Any]) -> AdapterFit | None:
    """`given` and `patched` are a model and a CLIP. The text encoder counts only if the LoRA has nothing else.

    Families share text encoders, so an SD 1.5 LoRA patches SDXL's and still does next to nothing.
    """
    layers = layers_in(entries(lora))
    of_model = {layer for layer in layers if not is_of_text_encoder(layer)}
    is_for_text_encoder = bool(layers) and not of_model
    if not entries(lora):  # A plug-in that picks blocks has picked none.
        return None
    if given[0] is None and not is_for_text_encoder:  # The node was asked for the text encoder's part alone.
        return None
    before, after = (attributes(it[1]).get("patcher") if is_for_text_encoder else it[0] for it in (given, patched))
    earlier = entries(attributes(before).get("patches"))
    added = [
        (key, patch)
        for key, patches in entries(attributes(after).get("patches")).items()
        for patch in patches[len(earlier.get(key, ())) :]
    ]
    misfits = sum(not _fits(attributes(after).get("model"), key, patch) for key, patch in added)
    return AdapterFit(
        loader="comfyui",
        layers=len(of_model or layers),
        applied=len(added) - misfits,
        misfits=misfits,
        is_for_text_encoder=is_for_text_encoder,
    )


def _fits(model: Any, key: str, patch: Any) -> bool:
    """Only a plain LoRA of a whole linear layer is measured: by the layer's sizes, as a quantized weight has others."""
    _, adapter, _, offset, *_ = patch
    up, down, *rest = items(attributes(adapter).get("weights")) or (None, None)
    for name in key.split(".")[:-1]:
        model = children(model).get(name)
    sizes = [attributes(model).get(name) for name in ("out_features", "in_features")]
    is_plain = descends(adapter, "LoRAAdapter") and is_a(up, tensor_class()) and all(it is None for it in rest[1::2])
    if offset is not None or not is_plain or None in sizes:
        return True
    return [shape_of(up)[0], math.prod(shape_of(down)[1:])] == sizes
