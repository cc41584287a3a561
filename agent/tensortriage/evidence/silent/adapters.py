"""How much of a LoRA reached a model."""

import re
from collections.abc import Callable, Iterable, Iterator

from tensortriage.evidence.model.parts import children
from tensortriage.evidence.model.torch_objects import Module
from tensortriage.runtime.objects import attributes
from tensortriage_core.event import ADAPTER_NOT_APPLIED, ExceptionInfo
from tensortriage_core.evidence import AdapterFit

MIN_APPLIED_SHARE = 0.1
MAX_MISFIT_SHARE = 0.05

# What follows a layer's name in the keys of kohya, LyCORIS, peft and diffusers.
_FACTOR = re.compile(r"[._](?:lora[._](?:up|down|[AB]\b|embedding_[AB]|linear_layer)|(?:lokr|hada)_w|oft_blocks|diff$)")
_OF_TEXT_ENCODER = re.compile(r"lora_te\d?_|lora_prior_te_|text_encoder|te\d?[._]")


def layers_in(keys: Iterable[object]) -> set[str]:
    """The layers that an adapter's keys are for."""
    return {key[: found.start()] for key in keys if type(key) is str and (found := _FACTOR.search(key))}


def is_of_text_encoder(layer: str) -> bool:
    return bool(_OF_TEXT_ENCODER.match(layer))


def parameter_names(module: Module, prefix: str = "") -> Iterator[str]:
    yield from (prefix + name for name in attributes(module).get("_parameters", ()))
    for name, child in children(module).items():
        yield from parameter_names(child, f"{prefix}{name}.")


def report_if_unapplied(capture: Callable[..., object], fit: AdapterFit | None, **values: object) -> None:
    """`capture` is the client's, for silent failures."""
    if fit is None:
        return
    layers = fit.layers or 0
    if fit.applied <= MIN_APPLIED_SHARE * layers or (fit.misfits or 0) > MAX_MISFIT_SHARE * layers:
        failure = ExceptionInfo(ADAPTER_NOT_APPLIED, "A LoRA was loaded, but its layers do not match the model's.")
        capture(failure, values=values, adapter=fit)
