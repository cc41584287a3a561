"""The size of the KV cache, for a failure that is about memory."""

from dataclasses import replace
from typing import Any

from tensortriage.evidence.model.description import config_of
from tensortriage.evidence.model.parts import breadth_first
from tensortriage.evidence.model.subject import Subject
from tensortriage.evidence.stack import Stack
from tensortriage.runtime.objects import descends, entries, items, plain_entries
from tensortriage_core.evidence import Model
from tensortriage_core.models.cache import Attention, grouped
from tensortriage_core.models.saved import SavedModel
from tensortriage_core.models.sizing import VALUE_BYTES, Size, size_of

_ABOUT_MEMORY = ("out of memory", "Allocation on device", "llama_context", "load model from file")


def with_cache(model: Model | None, stack: Stack, subject: Subject | None, saved: SavedModel | None) -> Model | None:
    """By the language model in memory, or else by its files. None if there is nothing to add."""
    if not any(words in stack.text for words in _ABOUT_MEMORY):
        return None
    model, near = model or Model(), breadth_first(subject.census.root, 12) if subject else []
    if configs := [config_of(it) for it in near if descends(it, "GenerationMixin")]:
        attention = Attention(_plain_config(configs[0]))
        size = Size(None, None, attention.layers(VALUE_BYTES.get(model.dtype or "", 2)), attention.max_context)
    else:
        size = size_of(saved) if saved else Size()
    if not size.cache:
        return None
    weights = size.weights_bytes or model.size_bytes
    return replace(model, size_bytes=weights, cache=grouped(size.cache), max_context=size.max_context)


def _plain_config(config: dict[str, Any]) -> dict[str, Any]:
    config = entries(config.get("text_config")) or config
    lists = {name: [it for it in items(value) if type(it) in (str, int, bool)] for name, value in config.items()}
    return {name: it for name, it in lists.items() if it} | plain_entries(config)
