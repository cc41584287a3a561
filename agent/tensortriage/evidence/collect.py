"""Runs every probe, each under its own guard."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from tensortriage.evidence.activity import Activity
from tensortriage.evidence.machine.system import read_hardware, read_software
from tensortriage.evidence.memory.allocator import read_allocator_state
from tensortriage.evidence.memory.timeline import Timeline
from tensortriage.evidence.model.cache import with_cache
from tensortriage.evidence.model.checkpoint import find_file, read_checkpoint
from tensortriage.evidence.model.description import read_model
from tensortriage.evidence.model.misuse import read_saved, with_identity
from tensortriage.evidence.model.operands import read_operands
from tensortriage.evidence.model.subject import find_subject
from tensortriage.evidence.model.tensors import read_tensors
from tensortriage.evidence.model.torch_objects import overrides_off
from tensortriage.evidence.progress import read_progress
from tensortriage.evidence.sampling.loop import read_sampling
from tensortriage.evidence.stack import Stack
from tensortriage.runtime.chains import chain_of, with_hidden_causes
from tensortriage.runtime.guard import guarded
from tensortriage_core.evidence import Evidence, Hardware, Memory, Sampling, Tensors

T = TypeVar("T")


def collect_evidence(
    error: BaseException | None,
    *,
    activity: Activity | None = None,
    timeline: Timeline | None = None,
    replay: bool = True,
) -> Evidence:
    """Read the process. It never raises, and what it returns is plain data.

    `replay` allows the search for the logits processor at fault.
    """
    activity = activity or Activity(None)
    failed: list[str] = []

    def probe(name: str, read: Callable[..., T], *arguments: object) -> T | None:
        with guarded(name, failed), overrides_off():
            return read(*arguments)
        return None

    memory = probe("memory.timeline", timeline.read) if timeline else None  # first, before we allocate anything
    stack = probe("frames", lambda: Stack(() if error is None else with_hidden_causes(chain_of(error)))) or Stack()
    hardware = probe("hardware", read_hardware, failed)
    if allocator := probe("memory.allocator", read_allocator_state, stack, hardware or Hardware()):
        memory = replace(memory or Memory(), allocator=allocator)
    subject = probe("subject", find_subject, stack, activity.module())
    census = subject.census if subject else None
    tensors = probe("tensors", read_tensors, stack, subject) if subject else None
    if operands := probe("tensors.operands", read_operands, stack, census):
        tensors = replace(tensors or Tensors(), operands=operands)
    file = probe("checkpoint.file", find_file, stack, activity.path)
    saved = probe("checkpoint.model", read_saved, stack, file)
    checkpoint = probe("checkpoint", read_checkpoint, stack, subject, file)
    checkpoint = probe("checkpoint.role", with_identity, checkpoint, stack, saved) or checkpoint
    model = probe("model", read_model, stack, subject, file, activity.describe_model())
    model = probe("model.cache", with_cache, model, stack, subject, saved) or model
    watched = probe("sampling.steps", activity.sampling) or Sampling()
    sampling = probe("sampling", read_sampling, stack, census, watched, replay, failed)
    if sampling == Sampling():
        sampling = None
    elif sampling and model and not sampling.dtype:
        sampling = replace(sampling, dtype=model.dtype)
    return Evidence(
        phase=activity.phase,
        hardware=hardware,
        software=probe("software", read_software),
        model=model,
        tensors=tensors,
        checkpoint=checkpoint,
        memory=memory,
        sampling=sampling,
        progress=probe("progress", read_progress, stack),
        failed_probes=tuple(failed),
    )
