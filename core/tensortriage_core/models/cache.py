"""The size of a language model's KV cache, from its config or its GGUF metadata."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tensortriage_core.evidence import CacheLayers
from tensortriage_core.knowledge import knowledge

MAX_LAYERS = 2000
MAX_CONTEXT = 2**31


class Attention:
    """The settings that shape a cache, by transformers' names. One that is no sensible number counts as absent."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._known = knowledge("model_caches")
        inner = config.get("text_config")
        config = inner if isinstance(inner, dict) else config
        self._config = {**self._known["defaults"].get(str(config.get("model_type")), {}), **config}

    @classmethod
    def of_gguf(cls, metadata: Mapping[str, Any]) -> "Attention":
        known, name = knowledge("model_caches"), str(metadata.get("general.architecture"))
        config = {own: metadata[f"{name}.{key}"] for key, own in known["gguf"].items() if f"{name}.{key}" in metadata}
        if "sliding_window_pattern" not in config and name not in known["gguf_windows"]:
            config.pop("sliding_window", None)  # llama.cpp heeds it only for some architectures.
        return cls({"sliding_window_pattern": known["gguf_windows"].get(name), **config})

    @property
    def max_context(self) -> int | None:
        return self._number("max_position_embeddings")

    def layers(self, value_bytes: int) -> list[CacheLayers] | None:
        """One entry for each layer. None if the model has no such cache, or one that these sums do not describe."""
        count = self._number("num_hidden_layers")
        if not count or count > MAX_LAYERS or any(map(self._config.get, self._known["other_caches"])):
            return None
        kinds = self._kinds(count)
        if kinds is None:
            return None
        own, layers = count - (self._number("num_kv_shared_layers") or 0), []
        for index, kind in enumerate(kinds):
            if (width := self._width(index)) is None:
                return None
            window = self._number("attention_chunk_size" if kind == "chunked" else "sliding_window")
            size = width * value_bytes if kind != "none" and index < own else 0
            layers.append(CacheLayers(count=1, position_bytes=size, window=None if kind == "full" else window))
        return layers

    def _number(self, name: str, layer: int | None = None) -> int | None:
        for alias in (name, *self._known["aliases"].get(name, ())):
            value = self._config.get(alias)
            if layer is not None and isinstance(value, list | tuple) and layer < len(value):
                value = value[layer]
            if type(value) is int and 0 <= value < MAX_CONTEXT:
                return value
        return None

    def _kinds(self, count: int) -> list[str] | None:
        stated, pattern = self._config.get("layer_types"), self._config.get("sliding_window_pattern")
        if isinstance(stated, list | tuple):
            kinds = [self._known["layer_types"].get(str(it)) for it in stated[:count]]
            return kinds if len(kinds) == count and all(kinds) else None
        if every := self._number("full_attention_interval"):
            return ["none" if (index + 1) % every else "full" for index in range(count)]
        is_hybrid = any(map(self._config.get, self._known["recurrent"]))
        if is_hybrid and not isinstance(self._config.get("num_key_value_heads"), list | tuple):
            return None
        if not self._number("sliding_window") or self._config.get("use_sliding_window") is False:
            return ["full"] * count
        if isinstance(pattern, list | tuple) and len(pattern) == count:
            return ["sliding" if it else "full" for it in pattern]
        if every := self._number("sliding_window_pattern"):
            return ["sliding" if (index + 1) % every else "full" for index in range(count)]
        first = self._number("max_window_layers") or 0
        return ["full" if index < first else "sliding" for index in range(count)]

    def _width(self, layer: int) -> int | None:
        """The values that one position adds to a layer's keys and values."""
        if rank := self._number("kv_lora_rank"):  # Latent attention keeps one compressed vector.
            return rank + (self._number("qk_rope_head_dim") or 0)
        heads, hidden = self._number("num_attention_heads", layer), self._number("hidden_size")
        shared = self._number("num_key_value_heads", layer)
        if self._config.get("multi_query") and not self._config.get("new_decoder_architecture"):
            shared = 1
        key = self._number("head_dim") or (hidden // heads if hidden and heads else None)
        if key is None or (groups := heads if shared is None else shared) is None:
            return None
        return groups * (key + (self._number("v_head_dim") or key))


def grouped(layers: Sequence[CacheLayers]) -> tuple[CacheLayers, ...]:
    kinds = Counter((it.position_bytes, it.window) for it in layers if it.position_bytes)
    return tuple(CacheLayers(count=n, position_bytes=size, window=window) for (size, window), n in kinds.items())


def cache_bytes(layers: Sequence[CacheLayers], context: int) -> int:
    return sum(it.count * it.position_bytes * min(context, it.window or context) for it in layers)


def longest_context(layers: Sequence[CacheLayers], room_bytes: int, limit: int | None = None) -> int:
    """The most tokens, up to `limit`, whose cache has room."""
    low, high = 0, limit or MAX_CONTEXT
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if cache_bytes(layers, middle) <= room_bytes else (low, middle - 1)
    return low
