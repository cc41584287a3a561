"""A model's name, architecture, format and size, from its config, its tensors and its file."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tensortriage.evidence.model.census import Census
from tensortriage.evidence.model.checkpoint import WeightsFile
from tensortriage.evidence.model.parts import breadth_first
from tensortriage.evidence.model.subject import Subject
from tensortriage.evidence.model.torch_objects import Module, dtype_of, tensor_class
from tensortriage.evidence.stack import Stack
from tensortriage.runtime.objects import (
    CONFIG_CLASSES,
    attributes,
    descends,
    entries,
    is_a,
    items,
    lineage,
    members,
    plain_entries,
)
from tensortriage_core.evidence import Model
from tensortriage_core.formats import UNQUANTIZED, format_of, model_name, quantization_of

_LIBRARIES = ("transformers.models.", "diffusers.models.", "transformers_modules.")
_FORMAT_BY_CLASS = {
    "Params4bit": "bitsandbytes",
    "Int8Params": "bitsandbytes",
    "GGUFParameter": "gguf",
    "GGMLTensor": "gguf",
}
_ANY_MODELS_FILE = re.compile(
    r"((diffusion_)?pytorch_|adapter_)?(model|consolidated)[-.].*|.*\.(json|model)|[0-9a-f]{40,}"
)
_FORMAT_BY_CONTENT = {"gguf": "gguf", "safetensors": "safetensors", "zip": "pytorch", "pickle": "pytorch"}


@lru_cache(maxsize=64)  # Every `generating()` block describes its model afresh.
def describe_name(path_or_id: str) -> Model:
    model_format, quant = format_of(name := model_name(path_or_id) or "")
    return Model(name=name or None, format=model_format, quant=quant)


def describe_module(root: Module) -> Model:
    """What the config says, without a walk. A wrapper is described by the model that it wraps."""
    near = breadth_first(root, 12)
    module = next((module for module in near if config_of(module)), root)
    from_library = [kind for kind in lineage(module) if kind.__module__.startswith(_LIBRARIES)]
    own_class = from_library[0] if from_library and "Mixin" not in from_library[0].__name__ else type(module)
    weights = (it for part in near for it in members(attributes(part).get("_parameters")) if is_a(it, tensor_class()))
    dtype = next((it for it in map(dtype_of, weights) if "float" in it), None)
    quantized = _quantization(attributes(attributes(module).get("hf_quantizer")).get("quantization_config"))
    return combined(quantized, Model(architecture=own_class.__name__, dtype=dtype), _from_config(config_of(module)))


def config_of(module: Module) -> dict[str, Any]:
    found = map(attributes(module).get, ("config", "_internal_dict"))
    return next((entries(config) for config in found if descends(config, *CONFIG_CLASSES)), {})


def read_model(stack: Stack, subject: Subject | None, file: WeightsFile | None, declared: Model | None) -> Model | None:
    """The host's word for the name and the loader, and what was measured for the rest."""
    declared = declared or Model()
    parts = [Model(name=declared.name, loader=declared.loader)]
    values = [value for scope in stack.scopes for value in scope.values]
    if subject and not subject.under_construction:
        parts += [_from_census(subject.census), describe_module(subject.census.root)]
    else:
        parts += [_from_config(entries(value)) for value in values if descends(value, *CONFIG_CLASSES)][-1:]
    parts += [_quantization(value) for value in values if descends(value, "QuantizationConfigMixin")][:1]
    if file:
        header, named = file.header, describe_name(file.name)
        if _ANY_MODELS_FILE.fullmatch(file.name):
            named = replace(named, name=None)
        content_format = _FORMAT_BY_CONTENT.get(header.content or "")
        quant = header.layout.dtype if header.content == "gguf" and header.layout.dtype != "F32" else None
        parts += [named, Model(architecture=header.architecture, format=content_format, quant=quant)]
    model = combined(*parts, declared)
    return None if model == Model() else model


@lru_cache(maxsize=64)
def combined(*parts: Model) -> Model:
    """Each field from the first part that knows it. A quantized format outranks the container that holds it."""
    model = Model(**{name: it for part in reversed(parts) for name in Model.__slots__ if (it := getattr(part, name))})
    model_format = next((part.format for part in parts if part.format not in (None, *UNQUANTIZED)), model.format)
    quant = next((part.quant for part in parts if part.quant and part.format == model_format), None)
    return replace(model, format=model_format, quant=quant)


def _from_config(config: dict[str, Any]) -> Model:
    path = config.get("_name_or_path")
    classes = [name for name in (*items(config.get("architectures")), config.get("_class_name")) if type(name) is str]
    return combined(
        _quantization(config.get("quantization_config")),
        Model(architecture=classes[0] if classes else None),
        describe_name(path) if type(path) is str and path else Model(),
    )


def _quantization(config: object) -> Model:
    method = entries(config).get("quant_method")
    method = attributes(method).get("_value_", method)  # it may be an enum
    settings = {name.lstrip("_"): value for name, value in plain_entries(config).items()}
    model_format, quant = quantization_of(settings | {"quant_method": method})
    return Model(format=model_format, quant=quant)


def _from_census(census: Census) -> Model:
    dtypes, parameters = Counter[str](), sum(entry.elements for entry in census.entries if entry.is_parameter)
    for kind, size in census.sizes.items():
        dtypes[kind.dtype] += size
    formats = [_FORMAT_BY_CLASS[kind.tensor_class] for kind in census.sizes if kind.tensor_class in _FORMAT_BY_CLASS]
    formats += ["fp8" for dtype in dtypes if dtype.startswith("float8")]
    packed = sum(size for dtype, size in dtypes.items() if "int" in dtype) > dtypes.total() / 10
    return Model(
        format=formats[0] if formats else None,
        dtype=next((dtype for dtype, _ in dtypes.most_common() if "float" in dtype), None),
        parameters=parameters if census.complete and not packed else None,  # packed weights hide their number
        size_bytes=dtypes.total() if census.complete else None,
    )
