"""Keeps the range of each step's logits or latents while a host generates."""

import math
import weakref
from collections import deque
from dataclasses import replace
from itertools import islice
from typing import Any

from tensortriage.evidence.model.census import Census
from tensortriage.evidence.model.parts import step_modules, vae_decoders
from tensortriage.evidence.model.torch_objects import Module, Tensor, dtype_of, overrides_off, torch_library
from tensortriage.evidence.sampling.bad_layer import SCAN_S, KvCache, find_cache, first_bad_layer, layer_before
from tensortriage.evidence.sampling.logits import last_position
from tensortriage.evidence.sampling.module_calls import listen, stop_listening
from tensortriage.evidence.sampling.step_log import WIDTH, StepLog
from tensortriage.evidence.sampling.values import fault_of, is_readable, rounded, stats_of, worst_row
from tensortriage.runtime.guard import Deadline
from tensortriage.runtime.objects import attributes, descends, items, unique
from tensortriage.runtime.threads import RLock
from tensortriage_core.event import SILENT_NAN, ExceptionInfo
from tensortriage_core.evidence import Sampling, StepRange

MAX_STEPS = 32

_DECODED = "decoded"


class StepWatcher:
    """Watches the models from now until `stop`. It keeps none alive."""

    def __init__(self, models: list[Module]) -> None:
        self._decoder_failed = False  # a VAE made NaN of finite latents
        self._sampling, self._log = Sampling(), StepLog()
        self._steps = deque[tuple[int, float, float]](maxlen=MAX_STEPS)
        self._count = 0
        self._last: weakref.ref[Tensor] | None = None
        self._inspected = self._given_up = False
        self._lock, self._torch = RLock(), torch_library()
        decoders = vae_decoders(models)
        self._decoders = set(map(id, decoders))
        for module in unique(step_modules(models) + decoders):
            listen(module, self._note)

    @property
    def steps(self) -> int:
        return self._count

    def stop(self) -> None:
        stop_listening(self._note)
        with self._lock, overrides_off():
            self._collect(wait=True)

    def read(self) -> Sampling:
        with self._lock, overrides_off():
            self._collect(wait=True)
            steps = tuple(StepRange(step=step, min=rounded(low), max=rounded(high)) for step, low, high in self._steps)
            return replace(self._sampling, steps=steps, step=self._count - 1 if self._count else None)

    def silent_failure(self) -> ExceptionInfo | None:
        """The failure, if the model produced NaN before `stop`."""
        if self._sampling.first_bad_step is not None:
            what = f"The model produced NaN or infinite {self._sampling.values}"
        elif self._decoder_failed:
            what = "The VAE produced NaN from finite latents"
        else:
            return None
        return ExceptionInfo(SILENT_NAN, f"{what}, and generation carried on.")

    def _note(self, module: Module, output: object) -> None:
        # The forward pass leaves the CPU's caches cold, so each call on this path costs some microseconds a step.
        native = self._torch._C
        if self._given_up or native._get_tracing_state() or native._len_torch_dispatch_stack():
            return  # Our operations would end up in a trace, an export or a count of operations.
        with self._lock, native.DisableTorchFunction():
            tensor = _main_tensor(output, self._torch)
            if tensor is None or (self._last and self._last() is tensor):  # a wrapper passed it on
                return
            self._last = weakref.ref(tensor)
            try:
                self._record(module, output, tensor.detach() if tensor.requires_grad else tensor)
            except RuntimeError:
                self._given_up = True
                if tensor.is_cpu and is_readable(tensor) and not native._are_functorch_transforms_active():
                    raise  # Otherwise it is inside `vmap`, or the device has failed and the host will hear so itself.

    def _record(self, module: Module, output: object, tensor: Tensor) -> None:
        torch, on_cpu = self._torch, tensor.is_cpu
        if not on_cpu and (tensor.is_meta or (tensor.is_cuda and torch.cuda.is_current_stream_capturing())):
            return
        if id(module) in self._decoders:
            self._log.add(_DECODED, torch.stack(torch.aminmax(tensor)))
            self._collect()
            return
        if not self._count:
            is_latents = tensor.dim() > 3 or descends(module, "ModelMixin")
            self._sampling = Sampling(values="latents" if is_latents else "logits", dtype=dtype_of(tensor))
        has_positions = len(shape := tensor.shape) > 2 and shape[-2] > 1 and self._sampling.values == "logits"
        values = last_position(tensor) if has_positions else tensor
        lowest, highest = values.aminmax()
        if on_cpu:
            self._add_step(self._count, lowest.tolist(), highest.tolist())  # cheaper than `item`
        else:
            self._log.add(self._count, torch.stack((lowest, highest)))
            if not self._count and tensor.is_cuda:
                self._record_cache(find_cache([output]))
            self._collect()
        self._count += 1
        if self._sampling.first_bad_step is not None and not self._inspected:
            self._inspected = True
            self._inspect(module, output, values)

    def _record_cache(self, cache: KvCache) -> None:
        """NaN often comes from the pass over the prompt, and the assert that follows would hide the layer."""
        torch, tensors = self._torch, [tensor.detach() for layer in cache for tensor in layer]
        if len(tensors) <= WIDTH and len({(tensor.device, tensor.dtype) for tensor in tensors}) == 1:
            self._log.add([len(layer) for layer in cache], torch.stack(torch._foreach_norm(tensors, math.inf)))

    def _collect(self, *, wait: bool = False) -> None:
        for label, numbers in self._log.arrived(wait=wait):
            if type(label) is int:
                self._add_step(label, *numbers)
            elif label == _DECODED:
                self._decoder_failed |= self._sampling.first_bad_step is None and not math.isfinite(sum(numbers))
            elif self._sampling.first_bad_step is not None:
                peaks = iter(numbers)
                layer = layer_before(math.isfinite(sum(islice(peaks, size))) for size in label)
                self._sampling = replace(self._sampling, first_bad_layer=None if layer == -1 else layer)

    def _add_step(self, step: int, lowest: float, highest: float) -> None:
        self._steps.append((step, lowest, highest))
        # A model may mask some of its own logits with -inf.
        is_bad = not math.isfinite(highest + lowest if self._sampling.values == "latents" else highest)
        if is_bad and self._sampling.first_bad_step is None:
            self._sampling = replace(self._sampling, first_bad_step=step)

    def _inspect(self, module: Module, output: object, values: Tensor) -> None:
        """The costly statistics, once, while the tensors are there: generation may end without an error."""
        if self._sampling.values == "latents":
            self._sampling = replace(self._sampling, raw=stats_of(values, entropy=False))
        elif fault_of(row := worst_row(values)):
            layer = first_bad_layer([output], Census(module, Deadline(SCAN_S)), row)
            self._collect(wait=True)
            self._sampling = replace(self._sampling, raw=stats_of(row, entropy=True), first_bad_layer=layer)


def _main_tensor(output: Any, torch: Any) -> Tensor | None:
    """The logits or the prediction in whatever a forward pass returns."""
    candidates: Any = (output,)
    if issubclass(kind := type(output), (tuple, list)):
        candidates = items(output)
    elif kind is not torch.Tensor:
        fields = output if issubclass(kind, dict) else attributes(output)
        candidates = dict.get(fields, "logits"), dict.get(fields, "sample")
    for found in candidates:
        # A tuple may begin with the loss, which is a single number.
        if type(found) is torch.Tensor and found.is_floating_point() and found.numel() > 1:
            return found
    return None
