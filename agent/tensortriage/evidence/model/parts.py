"""Finds modules: those that other objects hold, and the parts of a model that run at each step."""

from collections.abc import Iterable, Iterator
from itertools import islice
from types import FunctionType, ModuleType, NoneType
from typing import Any

from tensortriage.evidence.model.torch_objects import Module, Tensor, module_class, tensor_class
from tensortriage.runtime.objects import attributes, descends, is_a, members, unique

MAX_WALKED = 200_000  # modules of one model
MAX_SEARCHED = 1500  # objects looked at, in search of modules that the frames hold indirectly

_HOLD_NO_MODEL = (str, int, float, NoneType, type, ModuleType, FunctionType)


def modules_within(values: Iterable[Any], searched: dict[int, list[Module]] | None = None) -> list[Module]:
    """Modules among the values or up to two steps inside them, as in `self.pipe.unet` or `self.models["base"]`."""
    return list(unique(_search(values, 2, {} if searched is None else searched)))


def _search(values: Iterable[Any], depth: int, searched: dict[int, list[Module]]) -> list[Module]:
    module, skipped, found = module_class(), (tensor_class(), *_HOLD_NO_MODEL), []
    for value in values:
        if is_a(value, module):
            found.append(value)
        elif depth and not is_a(value, skipped):
            if len(searched) < MAX_SEARCHED and (depth == 2 or id(value) not in searched):
                searched[id(value)] = _search(members(value), depth - 1, searched)
            found += searched.get(id(value), ())
    return found


def children(module: Module) -> dict[str, Module]:
    found = attributes(module).get("_modules")
    return {name: child for name, child in found.items() if child is not None} if isinstance(found, dict) else {}


def breadth_first(root: Module, limit: int) -> list[Module]:
    """The `limit` modules nearest to the root, itself included."""
    found = [root]
    for module in found:
        if len(found) >= limit:
            break
        found += islice(children(module).values(), limit - len(found))
    return found


def is_denoiser(module: Module) -> bool:
    name = type(module).__name__
    return ("UNet" in name or "Transformer" in name) and descends(module, "ModelMixin")


def step_modules(models: list[Module]) -> list[Module]:
    """The modules that are called once a step. `generate` on a wrapper calls the wrapped model directly."""
    inner: list[Module] = []
    for model in models:
        inner += [it for it in breadth_first(model, 12) if descends(it, "GenerationMixin") or is_denoiser(it)][:1]
    if denoisers := list(filter(is_denoiser, inner)):  # a pipeline's text encoder may be a language model
        return denoisers + [model for model in models if is_denoiser(children(model).get("_orig_mod"))]  # if compiled
    return inner + models if len(models) == 1 or not inner else inner


def vae_decoders(models: list[Module]) -> list[Module]:
    parts = (children(model).get("decoder") for model in models if "Autoencoder" in type(model).__name__)
    return [part for part in parts if part is not None]


def named_modules(module: Module) -> Iterator[tuple[str, Module]]:
    """In torch's order, without running the model's own methods."""
    waiting = [("", module)] if is_a(module, module_class()) else []
    for _ in range(MAX_WALKED):
        if not waiting:
            return
        path, module = waiting.pop()
        yield path, module
        waiting += reversed([(f"{path}.{name}".lstrip("."), child) for name, child in children(module).items()])


def named_parameters(model: Module) -> list[tuple[str, Tensor]]:
    found: dict[int, tuple[str, Tensor]] = {}
    for path, module in named_modules(model):
        for name, weight in attributes(module).get("_parameters", {}).items():
            if weight is not None:
                found.setdefault(id(weight), (f"{path}.{name}".lstrip("."), weight))
    return list(found.values())
