"""Checks model files against this machine."""

import os
from collections.abc import Callable, Iterable, Iterator

from tensortriage.evidence.machine import nvml
from tensortriage.evidence.machine.system import read_software
from tensortriage_core.checking.problems import Machine
from tensortriage_core.checking.reports import Report, check_models


def check_here(
    paths: Iterable[str | os.PathLike[str]],
    *,
    context: int | None = None,
    vram_bytes: int | None = None,
    on_found: Callable[[int], object] = int,
) -> Iterator[Report]:
    """A report for each model at or under these paths. `vram_bytes` stands for the freest NVIDIA card's free memory."""
    return check_models([os.fspath(it) for it in paths], _this_machine(vram_bytes), context, on_found)


def _this_machine(vram_bytes: int | None) -> Machine:
    visible = [handle for index, handle in nvml.cards() if index is not None]
    cards = [(memory.free, handle) for handle in visible if (memory := nvml.memory(handle))]
    free, handle = max(cards, key=lambda card: card[0], default=(None, None))
    capability = nvml.ask("DeviceGetCudaComputeCapability", handle) if cards else None
    return Machine(
        free_vram_bytes=free if vram_bytes is None else vram_bytes,
        capability=capability and capability[0] + capability[1] / 10,
        packages=read_software().packages,
    )
