"""Keeps the losses of one run of transformers' Trainer, without waiting for the device."""

import math
from dataclasses import replace
from typing import Any

from tensortriage.evidence.model.parts import breadth_first
from tensortriage.evidence.model.torch_objects import Tensor, dtype_of, overrides_off, tensor_class, torch_library
from tensortriage.evidence.sampling.step_log import StepLog
from tensortriage.runtime.objects import attributes, entries, is_a, members
from tensortriage_core.evidence import Training

IGNORED_LABEL = -100
MAX_SKIPPED = 8  # steps in a row. A gradient scaler skips a bad one, and the next is usually sound.
MAX_MODULES = 2000


class LossLog:
    def __init__(self) -> None:
        self._log = StepLog()
        self._first_bad: Training | None = None  # since the last finite loss
        self._last_loss: float | None = None
        self._bad_steps = 0

    def add(self, trainer: Any, loss: Tensor, batch: object) -> None:
        if not is_a(loss, tensor_class()) or loss.numel() != 1 or loss.device.type in ("xla", "meta"):
            return  # Reading a lazy tensor would run its graph.
        torch, inputs = torch_library(), entries(attributes(batch).get("data", batch))
        with overrides_off():
            labels: Any = inputs.get("labels")
            loss = loss.detach().reshape(()).float()
            has_labels = torch.ones_like(loss)
            if is_a(labels, tensor_class()) and labels.device == loss.device:
                has_labels = (labels != IGNORED_LABEL).any().float()
            step = Training(step=trainer.state.global_step + 1)
            if loss.is_cpu and not math.isfinite(loss.item()):
                floats = [it for it in inputs.values() if is_a(it, tensor_class()) and it.is_floating_point()]
                step = replace(step, finite_inputs=not any(it.isnan().any() for it in floats))
            self._log.add(step, torch.stack((loss, has_labels)))

    def failure(self, trainer: Any, *, has_ended: bool = False) -> Training | None:
        """The first bad step, once it is known that no scaler will get over it."""
        is_scaled = attributes(attributes(trainer).get("accelerator")).get("scaler") is not None
        with overrides_off():
            readings = self._log.arrived(wait=has_ended)
        for step, (loss, has_labels) in readings:
            if not math.isfinite(loss):
                self._first_bad = self._first_bad or replace(step, last_loss=self._last_loss, has_labels=has_labels > 0)
                self._bad_steps = step.step - self._first_bad.step + 1
            elif is_scaled or not self._first_bad:
                self._first_bad, self._last_loss, self._bad_steps = None, float(f"{loss:.4g}"), 0
        never_learnt = has_ended and self._last_loss is None
        if self._first_bad and (not is_scaled or self._bad_steps > MAX_SKIPPED or never_learnt):
            return _with_settings(self._first_bad, trainer)
        return None


def _with_settings(training: Training, trainer: Any) -> Training:
    settings, modules = attributes(trainer.args), breadth_first(trainer.model, MAX_MODULES)
    weights = (it for module in modules for it in members(attributes(module).get("_parameters")) if it is not None)
    with overrides_off():
        dtype = next((dtype_of(it) for it in weights if it.requires_grad), None)
    mixed = "float16" if settings.get("fp16") else "bfloat16" if settings.get("bf16") else None
    groups = attributes(attributes(trainer.optimizer).get("optimizer", trainer.optimizer)).get("param_groups")
    rate = entries(groups[0]).get("initial_lr") if groups else None  # An optimizer of the script's own has its own.
    rate = rate if type(rate) in (int, float) else settings.get("learning_rate")
    return replace(training, dtype=dtype, mixed_precision=mixed, learning_rate=rate and float(rate))
