"""What the model of a failure is, and whether it was used as something else or with parts of another family."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tensortriage.evidence.model.census import Census
from tensortriage.evidence.model.checkpoint import HEADER_S, WeightsFile, path_in, state_dicts
from tensortriage.evidence.model.parts import children
from tensortriage.evidence.model.torch_objects import Module, module_class, shape_of, tensor_class
from tensortriage.evidence.stack import Scope, Stack
from tensortriage.runtime.guard import Deadline
from tensortriage.runtime.objects import attributes, descends, entries, is_a
from tensortriage_core.evidence import Checkpoint
from tensortriage_core.knowledge import knowledge
from tensortriage_core.models.evidence import evidence_of, identified
from tensortriage_core.models.finding import model_at
from tensortriage_core.models.identity import DENOISERS, Identity, identify
from tensortriage_core.models.pairing import class_kind, is_about_shapes, odd_one
from tensortriage_core.models.places import serves
from tensortriage_core.models.saved import SavedModel

WALK_S = 0.3  # for all the parts of a pipeline

_PARTS = {"controlnet": ("controlnet",), "text-encoder": ("text_encoder", "text_encoder_2"), "vae": ("vae",)}
_class_name = type.__dict__["__name__"].__get__


def read_saved(stack: Stack, file: WeightsFile | None) -> SavedModel | None:
    """What the loader was given, or else the model that the file nearest to the failure belongs to."""
    given = next(filter(None, (_given_path(scope) for scope, _ in _loaders(stack))), file and file.path)
    found = model_at(given) if given else None
    return found.read(Deadline(HEADER_S).passed, known={file.path: file.header} if file else {}) if found else None


def with_identity(checkpoint: Checkpoint | None, stack: Stack, saved: SavedModel | None) -> Checkpoint | None:
    """A damaged file explains more than anything that is found here."""
    checkpoint = checkpoint or Checkpoint()
    is_damaged = bool(saved and any(it.is_damaged for it in saved.all_files.values()))
    if saved:
        whole = evidence_of(saved)
        if not saved.parts:  # The failure of a pipeline is about one of its parts.
            checkpoint = replace(identified(checkpoint, saved.identity), prefix=checkpoint.prefix or whole.prefix)
        if whole.absent_files and (str(whole.file) in stack.text or is_a(stack.errors[0], OSError)):
            return whole
    if is_damaged:
        return checkpoint
    found = _given_to_loader(checkpoint, stack, saved) or _loaded_into_model(checkpoint, stack)
    if found is None and is_about_shapes(stack.text):
        found = _odd_part(stack)
    return found or (None if checkpoint == Checkpoint() else checkpoint)


def _loaders(stack: Stack) -> Iterator[tuple[Scope, dict[str, Any]]]:
    """The frames of known loaders, the outermost first: a pipeline's loader calls others for its parts."""
    for scope in reversed(stack.scopes):
        if "load" in scope.function or scope.function.startswith(("from_", "__init__")):
            yield from ((scope, it) for it in _loaders_at(f"{scope.module}:{scope.function}:{_owner(scope)}"))


def _loaders_at(place: str) -> list[dict[str, Any]]:
    return [it for it in knowledge("model_hosts")["loaders"] if re.search(it["frame"], place)]


def loaded_as(checkpoint: Checkpoint, path: str, library: str, model: Module) -> Checkpoint:
    """With what the file is, and what was wanted if a library's `from_pretrained` made a model of another role."""
    found = model_at(path)
    identity = found.read(Deadline(HEADER_S).passed).identity if found else Identity()
    loaders = _loaders_at(f"{library}.:from_pretrained:{_class_name(type(model))}")
    wanted = next((it["role"] for it in loaders[:1] if not serves(identity, it["role"], it.get("also", ()))), None)
    return replace(identified(checkpoint, identity), file=os.path.basename(path), wanted_role=wanted)


def _owner(scope: Scope) -> str:
    first = scope.first_argument
    return str(_class_name(first if is_a(first, type) else type(first)))


def _given_path(scope: Scope) -> str | None:
    path = next(filter(None, map(path_in, list(scope.variables.values())[:3])), "")
    named = {**entries(scope.variables.get("kwargs")), **scope.variables}
    if os.path.isdir(path):
        path = os.path.join(path, *filter(None, (path_in(named.get(it)) for it in ("subfolder", "weight_name"))))
    return path if os.path.exists(path) else None


def _given_to_loader(checkpoint: Checkpoint, stack: Stack, saved: SavedModel | None) -> Checkpoint | None:
    scope, loader = next(_loaders(stack), (None, {}))
    if scope is None:
        return None
    if saved and saved.is_whole and _given_path(scope):
        identity = saved.identity
    else:
        tables = (entries(it) for it in list(scope.variables.values())[:3] if is_a(it, dict))
        identity = next((it for it in map(_identity_of, tables) if it.role), Identity())
    checkpoint, role = identified(checkpoint, identity), loader["role"]
    if not serves(identity, role, loader.get("also", ())):
        return replace(checkpoint, wanted_role=role)
    wanted = class_kind(_owner(scope), identity) if role in DENOISERS else None
    if role == "lora" and descends(scope.first_argument, "DiffusionPipeline"):
        base = _denoiser_of(scope.first_argument, Deadline(WALK_S))
        wanted = None if odd_one(base, role, [identity]) is None else base.kind
    return replace(checkpoint, wanted_role=role, wanted_kind=wanted) if wanted else None


def _loaded_into_model(checkpoint: Checkpoint, stack: Stack) -> Checkpoint | None:
    """torch's own `load_state_dict`, where the model itself says what was wanted."""
    scope = next((it for it in stack.scopes[:1] if it.function == "load_state_dict"), None)
    table = next(state_dicts([scope]), None) if scope and is_a(scope.first_argument, module_class()) else None
    if not scope or not table or any(loader["role"] == "lora" for _, loader in _loaders(stack)):
        return None  # diffusers takes a LoRA's layers out of the model again when they do not fit.
    own = _tensors_in(scope.first_argument, Deadline(WALK_S))
    given, wanted = _identity_of(table), _identity_of(own)
    if not given.role:
        return None
    checkpoint = identified(checkpoint, given) if given.role != checkpoint.role else checkpoint
    if wanted.role in (None, "lora") or checkpoint.prefix or any("lora" in name for name in own):
        return checkpoint
    if wanted.is_sure and own.keys().isdisjoint(table) and not serves(given, str(wanted.role)):
        return replace(checkpoint, wanted_role=wanted.role)
    are_denoisers = wanted.role in DENOISERS and given.role in DENOISERS
    if are_denoisers and wanted.family and given.family not in (None, wanted.family):
        return replace(checkpoint, wanted_role=wanted.role, wanted_kind=wanted.kind)
    return checkpoint


def _odd_part(stack: Stack) -> Checkpoint | None:
    """diffusers puts a pipeline together from any parts, and fails at the first step."""
    owners = (it.first_argument for it in stack.scopes)
    pipeline = next((it for it in owners if descends(it, "DiffusionPipeline")), None)
    if pipeline is None:
        return None
    deadline = Deadline(WALK_S)
    base = _denoiser_of(pipeline, deadline)
    if wanted := class_kind(_class_name(type(pipeline)), base):
        return identified(Checkpoint(wanted_role="diffusion-model", wanted_kind=wanted), base)
    for role, names in _PARTS.items() if base.kind else ():
        held = [it for it in map(attributes(pipeline).get, names) if is_a(it, module_class())]
        held = [part for it in held for part in (children(children(it).get("nets")).values() or [it])]
        parts = [_identity_of(_tensors_in(it, deadline)) for it in held]
        if (odd := odd_one(base, role, parts)) is not None:
            return identified(Checkpoint(wanted_role=role, wanted_kind=base.kind), parts[odd])
    return None


def _denoiser_of(pipeline: object, deadline: Deadline) -> Identity:
    held = (it for it in map(attributes(pipeline).get, ("unet", "transformer")) if is_a(it, module_class()))
    return next((_identity_of(_tensors_in(it, deadline)) for it in held), Identity())


def _tensors_in(module: Module, deadline: Deadline) -> dict[str, Any]:
    census = Census(module, deadline)
    return {entry.name: entry.tensor for entry in census.entries} if census.complete else {}


def _identity_of(tensors: Mapping[str, Any]) -> Identity:
    """A layer that peft has wrapped keeps its weight one step further down."""
    tensor = tensor_class()
    is_wrapped = any(".base_layer." in name for name in tensors)
    kept = {name: it for name, it in tensors.items() if is_a(it, tensor) and not (is_wrapped and ".lora_" in name)}
    return identify({name.replace(".base_layer.", "."): shape_of(it) for name, it in kept.items()})
