"""A model as it lies on the disk: one file, a set of shards, a folder with a config, or a pipeline of such folders."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tensortriage_core.formats import format_of, quantization_of
from tensortriage_core.knowledge import knowledge
from tensortriage_core.models.contents import MAX_HEADER_BYTES, Header, Layout
from tensortriage_core.models.identity import Identity

_CONTAINERS = {"gguf": "gguf", "safetensors": "safetensors", "zip": "pytorch", "pickle": "pytorch", "ggml": "ggml"}
_TYPE_NAME = re.compile(r"[a-z][\w.-]{0,39}", re.ASCII)
_GENERATES = re.compile(r"CausalLM|LMHead|ConditionalGeneration")
_UNPACKED = ("safetensors", "pytorch", "gguf", "fp8", "int8")


@dataclass(frozen=True, eq=False)
class SavedModel:
    path: str
    files: Mapping[str, Header] = field(default_factory=dict)  # by path, the absent ones too
    config: Mapping[str, Any] = field(default_factory=dict)
    parts: Mapping[str, "SavedModel"] = field(default_factory=dict)  # of a pipeline

    @cached_property
    def layout(self) -> Layout:
        layouts = [header.layout for header in self.files.values()]
        if len(layouts) == 1:
            return layouts[0]
        return Layout({name: tensor for layout in layouts for name, tensor in layout.tensors.items()})

    @property
    def metadata(self) -> Mapping[str, Any]:
        """Of a split GGUF, only the first file has it all."""
        return next((header.metadata for header in self.files.values()), {})

    @property
    def all_files(self) -> dict[str, Header]:
        return {path: it for model in (self, *self.parts.values()) for path, it in model.files.items()}

    @property
    def is_whole(self) -> bool:
        return all(it.content != "absent" and it.layout.tensors for it in self.all_files.values())

    @cached_property
    def identity(self) -> Identity:
        """The tensors say what it is. A config or the metadata adds the type of a language model."""
        if self.parts:
            denoisers = (it.identity for it in self.parts.values() if it.identity.role == "diffusion-model")
            return Identity("checkpoint", next(denoisers, Identity()).kind, ("vae", "text-encoder"))
        found = self.layout.identity
        if "peft_type" in self.config or self.metadata.get("general.type") == "adapter":
            return Identity("lora", (found.kind if found.role == "lora" else None) or self._stated_type)
        is_in_doubt = not (found.role and found.is_sure and self.is_whole)
        if found.role == "language-model" or self.generates or (is_in_doubt and self._says_language_model):
            return Identity("language-model", found.kind, stated=self._stated_type)
        if is_in_doubt and (kind := knowledge("model_formats")["gguf_denoisers"].get(self._stated_type)):
            return Identity("diffusion-model", kind)
        return found

    @property
    def generates(self) -> bool:
        """Whether the config names a class that generates text."""
        return bool(_GENERATES.search(str(self.config.get("architectures"))))

    @property
    def _stated_type(self) -> str | None:
        name = self.config.get("model_type") or self.metadata.get("general.architecture")
        if type(name) is not str or not _TYPE_NAME.fullmatch(name):
            return None
        return name if self.config else str(knowledge("model_formats")["gguf_architectures"].get(name, name))

    @property
    def _says_language_model(self) -> bool:
        if self.metadata:
            return f"{self.metadata.get('general.architecture')}.block_count" in self.metadata
        return "vocab_size" in self.config or "text_config" in self.config

    @cached_property
    def format(self) -> tuple[str | None, str | None]:
        """As users call it, and the finer name of the quantization."""
        if self.parts:
            return max(self.parts.values(), key=lambda it: it.layout.size_bytes).format
        container = next(filter(None, map(_container, self.files.items())), None)
        known, layout = knowledge("model_formats"), self.layout
        if container == "gguf":
            stated = known["gguf_file_types"].get(str(self.metadata.get("general.file_type")))
            return container, stated or (layout.dtype if layout.dtype not in ("F32", "F16", "BF16") else None)
        if (stated := quantization_of(self.config.get("quantization_config")))[0]:
            return stated
        for mark in known["quantizers"]:
            has_ending = "ending" not in mark or layout.has_ending(mark["ending"])
            if has_ending and mark.get("dtype", layout.dtype) == layout.dtype:
                return mark["format"], mark.get("quant")
        return container, None

    @property
    def is_packed(self) -> bool:
        """Whether one stored value holds several weights, which hides their number."""
        return self.format[0] not in _UNPACKED


def _container(file: tuple[str, Header]) -> str | None:
    path, header = file
    if header.content in ("truncated", "overlong") or (header.content is None and path.lower().endswith(".onnx")):
        return format_of(os.path.splitext(path)[1])[0]
    return _CONTAINERS.get(header.content or "")


def read_json(path: str) -> dict[str, Any] | None:
    """None unless this is a regular file that holds one object."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            found = json.loads(file.read(MAX_HEADER_BYTES))
    except (OSError, ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None
