"""Names a model's format as its users do, from a quantization method, a file name or a model name."""

import re
from functools import cache, lru_cache

from tensortriage_core.knowledge import knowledge
from tensortriage_core.lazy import lazy_pattern

UNQUANTIZED = ("safetensors", "pytorch")
_MAX_NAME = 300
_WEIGHTS_FILE = lazy_pattern(r"\.(?:safetensors|gguf|bin|ckpt|pth?|onnx)$")


def format_of(text: str) -> tuple[str | None, str | None]:
    """The format and the finer quant name: `llama-2-7b.Q4_K_M.gguf` gives `("gguf", "Q4_K_M")`."""
    return _format_of(text[-_MAX_NAME:])


@lru_cache(maxsize=1024)
def _format_of(text: str) -> tuple[str | None, str | None]:
    if not text:
        return None, None
    words = re.sub(r"[\\/.\s-]+", "_", text.strip().lower())
    for name, cue, quant in _formats():
        if cue.search(words):
            found = quant.search(words) if quant else None
            if found is None:
                return name, None
            return name, found[0].upper() if name == "gguf" else found[0]
    return None, None


def quantization_of(settings: object) -> tuple[str | None, str | None]:
    """The format and the finer name that a `quantization_config` states."""
    if not isinstance(settings, dict) or type(method := settings.get("quant_method")) is not str:
        return None, None
    if settings.get("load_in_4bit"):
        detail = settings.get("bnb_4bit_quant_type", "4bit")
    elif settings.get("load_in_8bit"):
        detail = "int8"
    else:
        detail = f"{settings['bits']}bit" if "bits" in settings else settings.get("fmt", "")
    model_format, quant = format_of(f"{method} {detail}")
    return model_format or method[:40], quant


def model_name(path_or_id: str) -> str | None:
    """A hub id as it is, or the part of a path that names the model. The folders above it stay private."""
    text = path_or_id.strip()[-_MAX_NAME:]
    if cached := re.search(r"models--([\w.-]+?)--([\w.-]+)(?=[\\/]|$)", text):
        file = re.split(r"[\\/]", text)[-1]
        return file if file.endswith(".gguf") else f"{cached[1]}/{cached[2]}"
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", text) and not _WEIGHTS_FILE.search(text) and not text.startswith("model"):
        return text
    names = [name for name in re.split(r"[\\/]", text) if name.strip(".~")]
    return names[-1] if names else None


def plain_name(name: str) -> str:
    """What a model's names have in common in all its formats: `llama-2-7b.Q4_K_M.gguf` gives `llama_2_7b`."""
    words = re.sub(r"[.\s-]+", "_", _WEIGHTS_FILE.sub("", name.rpartition("/")[2].lower()))
    for _, cue, quant in _formats():
        words = cue.sub("", quant.sub("", words) if quant else words)
    return "_".join(it for it in words.split("_") if it and it not in knowledge("formats")["precision_words"])


@cache
def _formats() -> list[tuple[str, re.Pattern[str], re.Pattern[str] | None]]:
    def whole_words(pattern: str) -> re.Pattern[str]:
        return lazy_pattern(f"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])")

    return [
        (entry["name"], whole_words(entry["cue"]), whole_words(entry["quant"]) if "quant" in entry else None)
        for entry in knowledge("formats")["formats"]
    ]
