"""Whether a checkpoint filled the model that it was loaded into."""

from collections.abc import Callable, Collection, Iterable

from tensortriage.evidence.model.checkpoint import key_differences, path_in
from tensortriage.evidence.model.misuse import loaded_as
from tensortriage.evidence.model.parts import named_parameters
from tensortriage.evidence.model.torch_objects import Module, module_class
from tensortriage.runtime.objects import is_a, items
from tensortriage_core.event import WEIGHTS_NOT_LOADED, ExceptionInfo
from tensortriage_core.models.header import WEIGHTS_ENDINGS

MIN_LOADED_SHARE = 0.1

_MESSAGE = "A model's weights were not initialized from the checkpoint, whose keys name almost none of them."


def report_if_unloaded(
    capture: Callable[..., object],
    library: str,
    arguments: Iterable[object],
    missing: Collection[str],
    unexpected: Collection[str],
) -> None:
    """`capture` is the client's, for silent failures. The loader's `arguments` hold the model and its files."""
    values = [item for it in arguments for item in (it, *items(it)[:1])]
    model: Module = next((it for it in values if is_a(it, module_class())), None)
    names = {name for name, _ in named_parameters(model)}
    if names and len(names.difference(missing)) <= MIN_LOADED_SHARE * len(names):
        checkpoint = key_differences(sorted(missing), sorted(unexpected))
        if path := next((it for it in map(path_in, values) if it.endswith(WEIGHTS_ENDINGS)), None):
            checkpoint = loaded_as(checkpoint, path, library, model)
        capture(ExceptionInfo(WEIGHTS_NOT_LOADED, _MESSAGE), checkpoint=checkpoint)
