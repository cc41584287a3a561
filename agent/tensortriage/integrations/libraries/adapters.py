"""peft, transformers and diffusers load a LoRA that matches nothing with a warning at most."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextvars import ContextVar
from functools import partial
from types import ModuleType
from typing import Any

from tensortriage.agent import Agent
from tensortriage.runtime.call_scope import CallScope
from tensortriage.runtime.guard import guarded
from tensortriage.runtime.objects import attributes, entries, is_a
from tensortriage.runtime.patches import Patches
from tensortriage.runtime.threads import running_frames

_PARTS = ("unet", "transformer", "text_encoder", "text_encoder_2", "base_model")

_outermost: ContextVar[_DiffusersLoad | None] = ContextVar("tensortriage_lora", default=None)


def watch_peft(agent: Agent, patches: Patches, peft: ModuleType) -> None:
    def loaded(result: Any, model: Any, state: Any = None, adapter_name: str = "default", *_: Any, **__: Any) -> None:
        if not _is_called_by("diffusers"):
            _judge_peft(agent, model, adapter_name, result)

    for holder in (peft, sys.modules["peft.peft_model"]):  # Each has imported the function by its name.
        patches.observe_result(holder, "set_peft_model_state_dict", loaded)


def watch_transformers(agent: Agent, patches: Patches, module: ModuleType) -> None:
    def loaded(result: Any, model: Any, source: Any = None, adapter_name: Any = None, *_: Any, **__: Any) -> None:
        if result is not None and not _is_called_by("diffusers"):  # Before version 5, peft does the loading.
            _judge_peft(agent, model, adapter_name or "default", result)

    patches.observe_result(module.PeftAdapterMixin, "load_adapter", loaded)


def watch_diffusers(agent: Agent, patches: Patches, module: ModuleType) -> None:
    for owner in list(vars(module).values()):
        for name in ("load_lora_weights", "load_lora_adapter"):
            if is_a(owner, type) and owner.__module__ == module.__name__ and name in vars(owner):
                patches.surround(owner, name, partial(_DiffusersLoad, agent, name == "load_lora_weights"))


def _is_called_by(package: str) -> bool:
    return any(str(it.f_globals.get("__name__")).startswith(f"{package}.loaders.") for it in running_frames()[:4])


def _judge_peft(agent: Agent, model: Any, adapter_name: str, result: Any) -> None:
    """`result` has the missing and the unexpected keys of a `load_state_dict`."""
    from tensortriage.evidence.model.parts import named_parameters
    from tensortriage.evidence.silent.adapters import layers_in, report_if_unapplied
    from tensortriage_core.evidence import AdapterFit

    own = layers_in(name for name, _ in named_parameters(model) if f".{adapter_name}." in f"{name}.")
    empty = layers_in(name for name in result.missing_keys if f".{adapter_name}." in f"{name}.")
    unplaced = layers_in(result.unexpected_keys)
    if own:  # Prompt tuning and the like have no such layers.
        fit = AdapterFit(loader="peft", layers=len(own - empty) + len(unplaced), applied=len(own - empty))
        in_file, in_model = (min(names, default="").removeprefix("base_model.model.") for names in (unplaced, own))
        report_if_unapplied(agent.client.capture_silent, fit, in_file=in_file, in_model=in_model)


class _DiffusersLoad(CallScope):
    """A pipeline's load, or a model's. The pipeline offers the converted keys to each of its models in turn."""

    def __init__(self, agent: Agent, is_pipeline: bool, /, *args: Any, **kwargs: Any) -> None:
        self._agent, self._is_pipeline, self._args, self._kwargs = agent, is_pipeline, args, kwargs
        self._before: set[str] | None = None
        self.keys: Iterable[str] = ()

    def open(self) -> None:
        with guarded("diffusers"):
            source = next(iter(self._args[1:2]), self._kwargs.get("pretrained_model_name_or_path_or_dict"))
            self.keys = list(entries(source)) if is_a(source, dict) else []
            if outer := _outermost.get():
                outer.keys = self.keys or outer.keys
            elif not self._kwargs.get("hotswap") and (self._is_pipeline or not _is_called_by("diffusers")):
                self._before = self._adapter_weights()
                _outermost.set(self)

    def close(self, error: BaseException | None) -> None:
        if self._before is not None:
            _outermost.set(None)
            with guarded("diffusers"):
                if error is None:
                    self._judge(self._adapter_weights() - self._before)

    def _adapter_weights(self) -> set[str]:
        from tensortriage.evidence.model.parts import named_parameters
        from tensortriage.evidence.model.torch_objects import module_class

        parts = attributes(self._args[0]) if self._is_pipeline else {"": self._args[0]}
        models = {name: part for name, part in parts.items() if is_a(part, module_class())}
        return {f"{prefix}.{name}" for prefix, model in models.items() for name, _ in named_parameters(model)}

    def _judge(self, added: set[str]) -> None:
        from tensortriage.evidence.silent.adapters import is_of_text_encoder, layers_in, report_if_unapplied
        from tensortriage_core.evidence import AdapterFit

        layers, applied = layers_in(self.keys), layers_in(added)
        if of_model := {layer for layer in layers if not is_of_text_encoder(layer)}:
            layers, applied = of_model, {layer for layer in applied if not is_of_text_encoder(layer)}
        prefix = min(layers, default="").partition(".")[0]
        fit = AdapterFit(
            loader="diffusers",
            layers=len(layers) or None,
            applied=len(applied),
            prefix=prefix if prefix in _PARTS else None,
        )
        held = attributes(self._args[0]) if self._is_pipeline else {}
        wanted = next((it for it in _PARTS if held.get(it) is not None), self._kwargs.get("prefix", "transformer"))
        values = {"in_file": min(layers, default=""), "wanted_prefix": wanted, "is_pipeline": self._is_pipeline}
        report_if_unapplied(self._agent.client.capture_silent, fit, **values)
