"""The format of a model that is known only by its folder or its hub id, from a glance at its files."""

import json
import os
import sys
from itertools import islice
from pathlib import Path

from tensortriage.evidence.model.description import combined
from tensortriage.runtime.guard import suppress
from tensortriage.runtime.objects import attributes
from tensortriage_core.evidence import Model
from tensortriage_core.formats import quantization_of

_MAX_FILES = 200
_MAX_CONFIG_BYTES = 1_000_000
# Where a folder has both of the first two, loaders take the first.
_FORMATS = {".safetensors": "safetensors", ".bin": "pytorch", ".gguf": "gguf", ".onnx": "onnx"}


def describe_stored(path_or_id: str) -> Model:
    with suppress(OSError, RecursionError, ValueError):
        folder = Path(path_or_id) if os.path.isdir(path_or_id) else _downloaded(path_or_id)
        if folder:
            suffixes = {file.suffix for file in islice(folder.iterdir(), _MAX_FILES)}
            weights = Model(format=next((name for suffix, name in _FORMATS.items() if suffix in suffixes), None))
            return combined(_quantized(folder / "config.json"), weights)
    return Model()


def _downloaded(hub_id: str) -> Path | None:
    cache = attributes(sys.modules.get("huggingface_hub.constants")).get("HF_HUB_CACHE")
    if type(cache) is not str:
        return None
    repository = Path(cache, f"models--{hub_id.replace('/', '--')}")
    return repository / "snapshots" / (repository / "refs" / "main").read_text().strip()


def _quantized(config: Path) -> Model:
    with suppress(OSError, ValueError):
        if config.is_file() and config.stat().st_size <= _MAX_CONFIG_BYTES:
            values = json.loads(config.read_bytes())
            model_format, quant = quantization_of(values.get("quantization_config") if type(values) is dict else None)
            return Model(format=model_format, quant=quant)
    return Model()
